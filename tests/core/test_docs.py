"""The code in the manual runs, as a reader would run it, and gives what the manual shows.

A `python` block that starts with `# NAME.py` is that file, and `# NAME.py, continued` adds to it.
The other `python` blocks of a page are one program. A `console` block holds commands after `$ `,
each followed by lines of its output, in their order, where `...` stands for any text.
"""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.onnx_models import OnnxBuilder
from tests.support.resources import ROOT
from xdl.plugin import hooks

BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FILE = re.compile(r"# (\S+\.py)(, continued)?\n")
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


class Reader:
    """Follows a page in an empty folder. What it installs goes there too."""

    def __init__(self, folder):
        self.namespace = {"__name__": "__main__"}
        self.environment = {
            **os.environ,
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
            "PYTHONPATH": str(folder / "site"),
            "PIP_TARGET": str(folder / "site"),
            "PIP_NO_INDEX": "1",
            "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as the value of build isolation.
        }

    def python(self, block):
        if match := FILE.match(block):
            with Path(match[1]).open("a" if match[2] else "w") as file:
                file.write(block)
        else:
            exec(block, self.namespace)

    def console(self, block):
        assert block.startswith("$ ")
        for command, shown in COMMAND.findall(block):
            done = subprocess.run(
                command,
                shell=True,
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            transcript = f"$ {command}\n{done.stdout}"
            assert bool(done.returncode) == shown.startswith("error: "), transcript
            assert shows(done.stdout, shown), transcript


def shows(output, excerpt):
    """Tell whether each line of the excerpt is a line of the output, in order, but for spacing."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    for wanted in filter(str.strip, excerpt.splitlines()):
        pattern = ".*".join(map(re.escape, " ".join(wanted.split()).split("...")))
        if wanted.strip() != "..." and not any(re.fullmatch(pattern, line) for line in lines):
            return False
    return True


def read(page):
    return (ROOT / "docs" / page).read_text()


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def follow(page):
        reader, blocks = Reader(tmp_path), BLOCK.findall(read(page))
        assert any("assert" in block or language == "console" for language, block in blocks)
        for language, block in blocks:
            getattr(reader, language)(block)

    return follow


@pytest.mark.parametrize(
    "page", ["compare.md", "ir.md", "operators.md", "plugins.md", "tutorial.md"]
)
def test_a_page_runs_from_top_to_bottom(follow, page):
    follow(page)


def test_the_python_page_runs_on_the_model_that_it_describes(follow, tmp_path):
    model = OnnxBuilder(opset=17)
    value = model.add("Conv", model.input("image", ("N", 1, 8, 8)), model.weights(4, 1, 3, 3))
    value = model.add("Flatten", model.add("Relu", value))
    value = model.add("Gemm", value, model.weights(10, 144), model.weights(10), transB=1)
    model.add("LogSoftmax", value, outputs=["scores"])
    model.save(tmp_path / "model.onnx")
    follow("python.md")


@pytest.mark.parametrize("shown", ["three", "two\n$ echo\ntwo", "two\none", "error: ..."])
def test_a_wrong_transcript_fails(tmp_path, shown):
    reader = Reader(tmp_path)
    reader.console("$ echo one; echo two\no...\n...\ntwo\n")
    with pytest.raises(AssertionError):
        reader.console(f"$ echo one; echo two\n{shown}\n")


def test_every_hook_has_a_section():
    headings = re.findall(r"^## .*`(xdl_\w+)`", read("plugins.md"), re.MULTILINE)
    assert sorted(headings) == [name for name in dir(hooks) if name.startswith("xdl_")]


def test_every_command_has_a_row():
    usage = subprocess.check_output([sys.executable, "-m", "xdl", "--help"], text=True)
    commands = re.findall(r"^  ([a-z-]+)  ", usage.partition("Commands:")[2], re.MULTILINE)
    assert sorted(re.findall(r"^\| `xdl ([a-z-]+)", read("cli.md"), re.MULTILINE)) == sorted(
        commands
    )
