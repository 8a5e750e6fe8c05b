"""The example's network has really learned its task, and keeps it on the accelerator."""

import numpy as np
import pytest

import xdl
from tests.support.resources import ROOT

DIGITS = ROOT / "examples" / "digits"


@pytest.mark.parametrize(("device", "least"), [(None, 356), ("AM68A", 350), ("TDA4VM", 350)])
def test_held_out_digits(device, least):
    frames = np.load(DIGITS / "calibration.npz")["image"]
    calibration = [{"image": frame[None]} for frame in frames]
    session = xdl.Session(DIGITS / "model.onnx", device=device, calibration=calibration)
    held_out = np.load(DIGITS / "held_out.npz")
    predictions = [
        session.run({"image": image[None, None]})["log_probabilities"].argmax()
        for image in held_out["images"].astype(np.float32)
    ]
    assert np.sum(predictions == held_out["labels"]) >= least


def test_the_examples_are_small():
    assert sum(path.stat().st_size for path in (ROOT / "examples").rglob("*")) < 1_000_000
