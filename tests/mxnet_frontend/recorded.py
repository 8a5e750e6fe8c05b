"""The cases that `fixtures/make.py` recorded with MXNet itself."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parent / "fixtures"


@dataclass
class Case:
    symbol: bytes
    parameters: bytes
    feed: dict
    names: list
    expected: list

    @property
    def shapes(self):
        return {name: array.shape for name, array in self.feed.items()}

    def write(self, folder):
        (folder / "net-0000.params").write_bytes(self.parameters)
        (folder / "net-symbol.json").write_bytes(self.symbol)
        return folder / "net-symbol.json"

    def check(self, outputs, tolerance=1e-5):
        """The tolerance is a share of each output's largest magnitude."""
        for (name, actual), expected in zip(outputs.items(), self.expected, strict=True):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
            bound = tolerance * np.abs(expected[np.isfinite(expected)]).max()
            np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, err_msg=name)


def names_in(path):
    with np.load(path) as archive:
        return [key.removesuffix("|symbol") for key in archive if key.endswith("|symbol")]


def read_case(path, name):
    with np.load(path) as archive:
        names = archive[f"{name}|names"].tolist()
        prefix = f"{name}|input|"
        return Case(
            archive[f"{name}|symbol"].tobytes(),
            archive[f"{name}|params"].tobytes(),
            {key.removeprefix(prefix): archive[key] for key in archive if key.startswith(prefix)},
            names,
            [archive[f"{name}|output|{index}"] for index in range(len(names))],
        )


def network(name):
    return read_case(FIXTURES / "networks.npz", name)
