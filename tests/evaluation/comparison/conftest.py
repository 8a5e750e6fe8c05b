import pytest

from tests.core.cli.conftest import cli  # noqa: F401
from tests.evaluation.comparison.planted import residual_network


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    return residual_network(tmp_path_factory.mktemp("comparison") / "residual.onnx")
