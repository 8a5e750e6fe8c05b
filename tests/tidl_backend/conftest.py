import pytest

from tests.tidl_backend.models import Model


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path / "model.onnx")
