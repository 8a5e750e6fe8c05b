"""No output replaces a file that holds part of the model."""

import onnx
import pytest

import xdl
from tests.mxnet_frontend.recorded import network
from tests.support.resources import ROOT
from xdl.cli import main


def onnx_with_external_data(folder):
    model = onnx.load(ROOT / "examples" / "digits" / "model.onnx")
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    return folder / "model.onnx", folder / "weights.bin"


def mxnet_pair(folder):
    return network("classifier").write(folder), folder / "net-0000.params"


@pytest.mark.parametrize("write", [onnx_with_external_data, mxnet_pair])
@pytest.mark.parametrize(
    "command",
    ["run --output", "compile --device AM62 -o", "export --format onnx -o"],
)
def test_a_command_spares_the_weights(write, command, tmp_path, capsys):
    model, weights = write(tmp_path)
    before = weights.read_bytes()
    name, *flags = command.split()
    shape = ["--shape", "data=1x3x8x8"] if write is mxnet_pair else []
    assert main([name, str(model), *shape, *flags, str(weights)]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert weights.read_bytes() == before


def test_a_bundle_spares_the_weights(tmp_path):
    model, weights = onnx_with_external_data(tmp_path)
    with pytest.raises(xdl.UsageError, match="would overwrite"):
        xdl.Session(model).save(weights)
