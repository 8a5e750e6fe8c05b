"""What a sweep's file means, and what is said of one that is wrong."""

from pathlib import Path

import pytest

from xdl import UsageError
from xdl_evaluation import run_sweep


def listed(zoo, text, *keys):
    rows = run_sweep(zoo.write(text), dry_run=True)["rows"]
    assert not zoo.table.exists()
    return [tuple(row[key] for key in keys) for row in rows]


def test_models_socs_and_options_multiply_in_the_files_order(zoo):
    text = "devices: [j721s2, cpu]\noptions: {tensor_bits: [16, 8]}\nmodels: ['*.onnx', a.onnx]"
    assert listed(zoo, text, "model", "device", "options") == [
        (model, *target)
        for model in ("a.onnx", "b.onnx")
        for target in (("AM68A", "tensor_bits=16"), ("AM68A", "tensor_bits=8"), (None, None))
    ]


def test_values_stay_as_they_are_typed(zoo):
    text = """
        device: AM68A
        sdk: 11.0
        options: {rewrites: no, deny_list:layer_name: [[conv1, 010], ~]}
        model: a.onnx
    """
    assert [options for (options,) in listed(zoo, text, "options")] == [
        "deny_list:layer_name=conv1,010 rewrites=no sdk=11.0",
        "rewrites=no sdk=11.0",
    ]


def test_a_model_amends_what_all_share(zoo):
    text = r"""
        devices: AM68A
        data: .\data.npz
        options: [{tensor_bits: 16}, {}]
        models:
          - &first {model: a.onnx, mean: [1, 2, 3], reverse-channels: No, options: {tensor_bits: 8}}
          - {<<: *first, model: b.onnx, data: null, options: null, shape: {image: [1, 1, 8, 8]}}
    """
    assert [command for (command,) in listed(zoo, text, "command")] == [
        "xdl eval a.onnx --data=data.npz --mean=1,2,3 --no-reverse-channels --threads=1 "
        "--device=AM68A --option=tensor_bits=8",
        "xdl check b.onnx --shape=image=1,1,8,8 --device=AM68A",
    ]


def test_tis_configs_give_the_model_and_the_soc(zoo):
    for name in "ab":
        text = f"session: {{model_path: {name}.onnx, target_device: TDA4VM}}"
        (zoo.folder / f"{name}_config.yaml").write_text(text)
    assert listed(zoo, "models:\n- config: '*_config.yaml'", "device", "command") == [
        ("TDA4VM", f"xdl check {name}.onnx --config={name}_config.yaml") for name in "ab"
    ]


def test_all_is_every_installed_soc(zoo):
    assert {("TDA4VM",), ("AM69A",)} < set(listed(zoo, "socs: all\nmodel: a.onnx", "device"))


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("devcies: AM68A", 2, "Did you mean 'devices'"),
        ("devices:\n- AM68A\n- TDA4VMM", 4, "Did you mean 'TDA4VM'"),
        ("device: AM68A\noptions:\n  tensor_bit: 8", 4, "Did you mean 'tensor_bits'"),
        ("device: AM68A\noptions:\n  tensor_bits:\n  - 8\n  - 7", 6, "cannot be '7'"),
        ("options: {tensor_bits: 8}", 2, "Name some 'devices'"),
        ("device: AM68A\nsdk: 11.20", 3, "11.20"),
        ("limit: 1\nlimit: 2", 3, "repeats 'limit' of line 2"),
        ("device: AM68A\ndevices: AM69A", 3, "repeats 'device'"),
        ("data: date.npz", 2, "Did you mean 'data.npz'"),
        ("recipe: torchvison", 2, "torchvision"),
        ("limit: 0", 2, "from 1 up"),
        ("limit: [1, 2]", 2, "one value"),
        ("timeout: 1:30", 2, "90s"),
        ("devices: []", 2, "empty list"),
        ("reverse_channels: maybe", 2, "true or false"),
        ("data: *.npz", 2, "single quotes"),
        ("options: &loop {<<: *loop}", 2, "should hold keys"),
        ("options:\n\ttensor_bits: 8", 3, "Indent with spaces"),
    ],
)
def test_an_error_has_its_line_and_comes_before_any_job(zoo, text, line, said):
    with pytest.raises(UsageError, match=f"line {line}: .*{said}"):
        run_sweep(zoo.write(f"models: a.onnx\n{text}\n"), plugins=[zoo.plugin])
    assert not zoo.started()


def test_a_pattern_must_match(zoo):
    with pytest.raises(UsageError, match="line 3: Nothing matches"):
        run_sweep(zoo.write("models:\n- a.onnx\n- zoo/*.tflite"))


def test_the_example_is_valid(tmp_path):
    example = Path(__file__).parents[3] / "examples" / "sweep" / "digits.yaml"
    assert len(run_sweep(example, output=tmp_path / "a.csv", dry_run=True)["rows"]) == 6
