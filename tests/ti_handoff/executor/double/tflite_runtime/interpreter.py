"""TI's build of the TFLite runtime, as far as its documentation shows it."""

import tidl_double


def load_delegate(library, options):
    compiler = f"{options['tidl_tools_path']}/tidl_model_import_tflite.so"
    assert library in (compiler, "libtidl_tfl_delegate.so")
    return options, library == compiler


class Interpreter:
    def __init__(self, *, model_path, experimental_delegates):
        from ai_edge_litert import interpreter as stock

        plain = stock.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self._stock = stock.Interpreter(model_path, experimental_op_resolver_type=plain)
        names = {each["index"]: each["name"] for each in self._stock.get_tensor_details()}
        operators = self._stock._get_ops_details()
        nodes = [(names[each["outputs"][0]], each["op_name"]) for each in operators]
        self._tidl = tidl_double.Tidl(nodes, *experimental_delegates[0])

    def __getattr__(self, name):
        assert name in ("allocate_tensors", "get_input_details", "get_output_details", "set_tensor")
        return getattr(self._stock, name)

    def invoke(self):
        self._stock.invoke()
        indices = [each["index"] for each in self.get_output_details()]
        results = self._tidl.ran([self._stock.get_tensor(index) for index in indices])
        self._results = dict(zip(indices, results, strict=True))

    def get_tensor(self, index):
        return self._results[index]

    def get_TI_benchmark_data(self):  # noqa: N802
        return self._tidl.counters()
