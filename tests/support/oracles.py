"""Runtimes that we did not write, and the tolerance that xdl is held to against them."""

import numpy as np


def onnxruntime_session(model, threads=1):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Without this its 8-bit kernels saturate on AVX2.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def onnxruntime_runner(model):
    session = onnxruntime_session(model)
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(None, feed), strict=True))


def litert_interpreter(model, reference=True):
    """LiteRT's plain reference kernels define the integer results. They lack a few operators."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    others = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    kernels = OpResolverType.BUILTIN_REF if reference else others
    interpreter = Interpreter(str(model), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    return interpreter


def litert_runner(model, reference=True):
    """It keeps its state from run to run. A tensor without a name is called as xdl calls it."""
    interpreter = litert_interpreter(model, reference)

    def name(detail):
        return detail["name"] or f"tensor_{detail['index']}"

    def run(feed):
        inputs = interpreter.get_input_details()
        if any(np.shape(feed[name(detail)]) != tuple(detail["shape"]) for detail in inputs):
            for detail in inputs:
                interpreter.resize_tensor_input(detail["index"], np.shape(feed[name(detail)]))
            interpreter.allocate_tensors()
        for detail in inputs:
            interpreter.set_tensor(detail["index"], feed[name(detail)])
        interpreter.invoke()
        details = interpreter.get_output_details()
        return {name(detail): interpreter.get_tensor(detail["index"]) for detail in details}

    return run


def oracle_runner(model):
    return litert_runner(model) if str(model).endswith(".tflite") else onnxruntime_runner(model)


def random_feed(inputs, seed=0):
    generator = np.random.default_rng(seed)
    feed = {}
    for value in inputs:
        if value.dtype.kind == "f":
            feed[value.name] = generator.standard_normal(value.shape).astype(value.dtype)
        else:
            limits = np.iinfo(value.dtype)
            low, high = max(limits.min, -128), min(limits.max, 255)
            feed[value.name] = generator.integers(low, high, value.shape, value.dtype, True)
    return feed


def assert_agrees(actual, expected):
    """The same names, order, shapes and types. Integers are equal, and floats within tolerance."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        result = actual[name]
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), name
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(result, wanted, err_msg=name)
            continue
        finite = wanted[np.isfinite(wanted)]
        tolerance = 1e-4 * (float(np.ptp(finite)) if finite.size else 0) + 1e-6
        np.testing.assert_allclose(result, wanted, rtol=0, atol=tolerance, err_msg=name)
