from tests.evaluation.accuracy.conftest import cli  # noqa: F401
