"""Each example plugin is what its README says. tests/distribution runs its own tests."""

import runpy
import shlex
import shutil
import tomllib

import pytest

from tests.support.resources import ROOT
from xdl.cli import main

EXAMPLES = sorted(path.parent for path in ROOT.glob("examples/plugins/*/pyproject.toml"))


@pytest.fixture(params=EXAMPLES, ids=lambda path: path.name)
def example(request, tmp_path, monkeypatch):
    """A copy of the example, as the working folder."""
    folder = shutil.copytree(request.param, tmp_path / request.param.name)
    monkeypatch.chdir(folder)
    return folder


def test_the_commands_of_its_readme_work_only_with_it(example, capsys):
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    (module,) = project["entry-points"]["xdl"].values()
    lines = (example / "README.md").read_text().splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("xdl ")]
    for command in commands:
        assert main([*command, "--plugin", f"src/{module}.py"]) == 0, capsys.readouterr().err
    assert main(commands[-1]) == 2


def test_its_model_is_what_its_script_writes(example):
    (model,) = example.glob("model.*")
    committed = model.read_bytes()
    model.unlink()
    runpy.run_path("make_model.py", run_name="__main__")
    assert model.read_bytes() == committed
