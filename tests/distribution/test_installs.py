"""Installs into new environments, with no index: so no name of ours can be resolved on one.

To stay quick and offline, each environment links to this one's third-party packages.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.resources import ROOT, program

pytestmark = pytest.mark.slow

DIGITS = ROOT / "examples" / "digits"
OFFLINE = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--quiet"]


class Environment:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if "xdl" not in entry.name and entry.name != "__pycache__":
                (packages / entry.name).symlink_to(entry)
        assert self.call("python", "-c", "import xdl").returncode == 1

    def call(self, name, *arguments):
        variables = {key: text for key, text in os.environ.items() if key != "PYTHONPATH"}
        command = [self.folder / "bin" / name, *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True
        )

    def install(self, *requirements):
        result = self.call("python", "-m", "pip", "--isolated", "install", *OFFLINE, *requirements)
        assert result.returncode == 0, result.stderr

    def report(self, *arguments):
        result = self.call("xdl", *arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def error(self, *arguments):
        result = self.call("xdl", *arguments)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
        return result.stderr

    def assert_complete(self):
        flags = ["--device", "AM68A", "--input", DIGITS / "seven.png"]
        report = self.report("run", DIGITS / "model.onnx", *flags)
        assert [partition["backend"] for partition in report["partitions"]] == ["tidl", "cpu"]
        assert report["outputs"][0]["top"][0]["index"] == 7
        plugins = self.report("plugins")["plugins"]
        count = len(list(ROOT.glob("plugins/**/pyproject.toml")))
        assert [plugin["error"] for plugin in plugins] == [None] * count


def copy_source(destination):
    """A copy can be deleted after the install, which shows that nothing is left pointing at it."""
    for folder in ("core", "plugins", "scripts"):
        ignore = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(ROOT / folder, destination / folder, ignore=ignore)
    for name in ("pyproject.toml", "hatch_build.py", "README.md"):
        shutil.copy(ROOT / name, destination)
    return destination


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "environment")


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    source = copy_source(tmp_path_factory.mktemp("source"))
    subprocess.run(
        [sys.executable, source / "scripts/build_wheels.py", folder, *OFFLINE], check=True
    )
    shutil.rmtree(source)
    return folder


def test_from_a_source_tree(environment, tmp_path):
    source = copy_source(tmp_path / "a folder, 100% {odd}")
    environment.install(source)
    shutil.rmtree(source)
    environment.assert_complete()


def test_from_a_git_url(environment, tmp_path):
    source = copy_source(tmp_path / "repository")
    git = [program("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for step in ("init -q", "add .", "commit -q --no-gpg-sign --no-verify -m source"):
        subprocess.run([*git, *step.split()], check=True)
    environment.install(f"git+{source.as_uri()}")
    shutil.rmtree(source)
    environment.assert_complete()


def test_from_wheels(environment, wheels):
    with zipfile.ZipFile(next(wheels.glob("xdl-*.whl"))) as root:
        assert all(".dist-info/" in name for name in root.namelist())
    environment.install("--find-links", wheels, "xdl")
    environment.assert_complete()


def test_the_smallest_install_runs_a_model_and_names_what_it_lacks(environment, wheels):
    environment.install("--find-links", wheels, "xdl-onnx-frontend", "xdl-cpu-fallback")
    model = DIGITS / "model.onnx"
    assert environment.report("run", model)["outputs"][0]["shape"] == [1, 10]
    assert "Install xdl-tidl-backend" in environment.error("run", model, "--backend", "tidl")
    assert "Install xdl-device-am68a" in environment.error("run", model, "--device", "AM68A")
    assert "Install xdl-imaging" in environment.error("run", model, "--input", DIGITS / "seven.png")
