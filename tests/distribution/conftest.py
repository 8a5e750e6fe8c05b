import shutil
import subprocess
import sys

import pytest

pytest.register_assert_rewrite("tests.distribution.environments")

from tests.distribution.environments import OFFLINE, Environment, copy_source  # noqa: E402


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "environment")


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    source = copy_source(tmp_path_factory.mktemp("source"))
    subprocess.run(
        [sys.executable, source / "scripts/build_wheels.py", folder, *OFFLINE], check=True
    )
    shutil.rmtree(source)
    return folder
