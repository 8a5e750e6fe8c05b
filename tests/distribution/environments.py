"""New environments, with no index: so no name of ours can be resolved on one.

To stay quick and offline, each environment links to this one's third-party packages.
"""

import json
import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

from tests.support.resources import ROOT

DIGITS = ROOT / "examples" / "digits"
EXAMPLES = sorted(path.parent for path in ROOT.glob("examples/plugins/*/pyproject.toml"))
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

    def call(self, name, *arguments, cwd=None):
        variables = {key: text for key, text in os.environ.items() if key != "PYTHONPATH"}
        command = [self.folder / "bin" / name, *arguments]
        return subprocess.run(
            command, cwd=cwd or self.folder, env=variables, capture_output=True, text=True
        )

    def pip(self, *arguments):
        result = self.call("python", "-m", "pip", "--isolated", *arguments)
        assert result.returncode == 0, result.stderr

    def install(self, *requirements):
        self.pip("install", *OFFLINE, *requirements)

    def uninstall(self, *distributions):
        self.pip("uninstall", "--yes", *distributions)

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
