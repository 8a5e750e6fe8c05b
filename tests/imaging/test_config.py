"""TI's param.yaml, and how it, recipes, flags and bundles rank on the command line."""

import shutil
from pathlib import Path

import pytest
import yaml

import xdl
from tests.support.onnx_models import OnnxBuilder
from xdl_imaging import Preprocessing, read_config

DETECTOR = """
task_type: detection
preprocess:
  resize: 640
  crop: !!python/tuple [640, 640]
  backend: cv2
  interpolation: null
  resize_with_pad: [true, corner]
  pad_color: [114, 114, 114]
  reverse_channels: true
  add_flip_image: true
session:
  with_onnxsim: true
  input_mean: [0, 0, 0]
  input_scale: [1e-2, 1e-2, 1e-2]
  model_path: /home/builder/work/model/yolo.onnx
  runtime_options:
    advanced_options: {calibration_frames: 3}
    advanced_options:params_16bit_names_list: ''
    deny_list: [1, 25]
    object_detection:meta_layers_names_list: model/yolo.prototxt
    info: {prequantized_model_type: 0}
metric:
  label_offset_pred: {0: 1, 11: 13}
"""


def test_a_detectors_package(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/yolo.onnx").touch()
    (tmp_path / "param.yaml").write_text(DETECTOR, "utf-8-sig", newline="\r\n")
    config = read_config(tmp_path)
    assert config.preprocessing == Preprocessing(
        resize=(640, 640),
        crop=(640, 640),
        resize_with_pad=True,
        pad_corner=True,
        pad_color=(114, 114, 114),
        interpolation="cv2-linear",
        rounding="torchvision",
        reverse_channels=True,
        mean=(0, 0, 0),
        scale=(0.01, 0.01, 0.01),
    )
    assert config.model == tmp_path / "model/yolo.onnx"
    assert (config.task_type, config.label_map) == ("detection", {0: 1, 11: 13})
    assert config.options == {
        "advanced_options:calibration_frames": 3,
        "deny_list": "1,25",
        "object_detection:meta_layers_names_list": str(tmp_path / "model/yolo.prototxt"),
    }
    assert "add_flip_image, with_onnxsim." in config.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: [", "not valid YAML"),
        ("- 1", "neither 'preprocess' nor 'session'"),
        ("session: 3", "'session' has no keys"),
        ("preprocess: {resize: large}", "resize cannot be 'large'"),
        ("preprocess: {pad_color: grey}", "pad_color cannot be"),
        ("session: {input_mean: [a]}", "mean cannot be"),
        ("session: {input_mean: 0}\nmetric: {label_offset_pred: x}", "label_offset_pred"),
        ("session: !!python/object/apply:os.getcwd [1]", "'session' has no keys"),
    ],
)
def test_a_malformed_config_is_refused(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(xdl.InputError, match=cause):
        read_config(tmp_path / "a.yaml")


@pytest.fixture
def package(cli):
    """Writes a package of the example's model, with more keys for its session."""
    Path("package/model").mkdir(parents=True)
    shutil.copy("model.onnx", "package/model")

    def write(**session):
        session = {"model_path": "model/model.onnx", "target_device": "AM68A", **session}
        session.update(input_mean=[8], input_scale=[0.25])
        config = {"preprocess": {"backend": "cv2", "interpolation": 3}, "session": session}
        config["metric"] = {"label_offset_pred": -1}
        Path("package/param.yaml").write_text(yaml.safe_dump(config))

    write()
    return write


def notes_of(report):
    return "\n".join(report["notes"])


def test_check_takes_the_model_the_soc_and_the_options(cli, package):
    package(runtime_options={"deny_list:layer_type": "Conv"})
    report = cli.json("check --config package")
    assert (report["model"], report["device"]) == ("package/model/model.onnx", "AM68A")
    assert "Conv" in {refusal["op"] for refusal in report["refusals"]}
    report = cli.json("check model.onnx --config package --device am62a -O deny_list:layer_type=")
    assert (report["model"], report["device"]) == ("model.onnx", "AM62A")
    assert report["offloaded_macs"] == report["total_macs"]


def test_what_is_not_honoured_is_named(cli, package):
    layer = xdl.plan("model.onnx").partitions[0].source_names[0]
    options = {
        "platform": "J7",
        "advanced_options:enable_custom_layers": 1,
        "advanced_options:quantization_scale_type": 4,
        "advanced_options:params_16bit_names_list": "absent",
        "advanced_options:output_feature_16bit_names_list": layer,
    }
    package(runtime_options=options)
    notes = notes_of(cli.json("check --config package --device TDA4VM"))
    assert f"param.yaml': advanced_options:output_feature_16bit_names_list={layer}." in notes
    for key in list(options)[:-1]:
        assert f"Not honoured in 'package/param.yaml': {key}. " in notes
    assert "runs on the CPU" in notes_of(cli.json("run --config package --backend cpu"))
    package(runtime_options={"advanced_options:quantization_scale_type": 4})
    assert "TDA4VM cannot execute" in cli.text("check --config package --device all")
    package(target_device="J9")
    assert "No SoC 'J9'" in notes_of(cli.json("check --config package"))


def steps_of(cli, arguments):
    (text,) = cli.json(f"run {arguments} --input seven.png")["preprocessing"].values()
    return text


def test_flags_amend_a_recipe_which_replaces_a_config(cli, package):
    given = "model.onnx --backend cpu --config package"
    assert "(cv2-area), grey, (pixel - 8) * 0.25" in steps_of(cli, given)
    assert "(cv2-area), grey, (pixel - 0) * 0.25" in steps_of(cli, f"{given} --mean 0")
    assert "label offset" not in steps_of(cli, f"{given} --label-offset 0")
    assert "(cv2-linear, in the corner, on colour 114)" in steps_of(cli, f"{given} --recipe yolox")
    assert "padded" not in steps_of(cli, "model.onnx --recipe yolox --letterbox none")
    assert "Did you mean 'yolox'" in cli.error("run model.onnx --recipe yolx")
    assert "--letterbox" in cli.error("run model.onnx --input seven.png --pad-color 114")
    assert not cli.json(f"run {given}")["warnings"]


def test_a_bundle_carries_it_all(cli, package):
    Path("list.csv").write_text("image,label\nseven.png,7\nseven.png,7\n")
    given = "--config package --letterbox corner --pad-color 9 --calibration list.csv -o a.xdl"
    compiled = cli.json(f"compile {given}")
    assert (compiled["device"], compiled["calibration"]["frames"]) == ("AM68A", 2)
    assert [steps_of(cli, "a.xdl")] == list(compiled["preprocessing"].values())
    assert "(nearest, in the corner, on colour 9)" in steps_of(cli, "a.xdl --interpolation nearest")
    package(target_device="AM62A")
    assert "padded" not in steps_of(cli, "a.xdl --config package")
    Path("names.txt").write_text("\n".join("abcdefghi"))
    (output,) = cli.json("run a.xdl --input seven.png --labels names.txt")["outputs"]
    names = ["background", *"abcdefghi"]
    assert all(best["label"] == names[best["index"]] for best in output["top"])


def test_input_details_fix_the_open_inputs_of_their_names(cli, package):
    model = OnnxBuilder()
    model.save(Path("open.onnx"), model.add("Relu", model.input("x", ("n", 1, "h", "w"))))
    details = [{"name": "x", "shape": [1, 1, 6, 8]}, {"name": "xNet_IN", "shape": [1, 3]}, None]
    package(input_details=details)

    def shape(flags=""):
        return cli.json("run open.onnx --config package --backend cpu", flags)["inputs"][0]["shape"]

    assert shape() == [1, 1, 6, 8]
    assert shape("--shape x=1x1x2x2") == [1, 1, 2, 2]
    assert shape("--input seven.png --crop 4") == [1, 1, 4, 4]
    assert "--shape x=1x1x6x8" in notes_of(cli.json("check open.onnx --config package"))
    assert "--shape" not in notes_of(cli.json("check --config package"))
    package(input_details=[{"name": "x", "shape": [1, 1, "h", -1]}])
    assert "--shape" in cli.error("run open.onnx --config package")
