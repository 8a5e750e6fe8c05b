from tests.core.cli.conftest import cli

__all__ = ["cli"]
