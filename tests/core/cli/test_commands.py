"""`check`, `bench`, `plugins` and `devices`, and what plugins add to the command line."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import click
import numpy as np
import pytest

from xdl.cli import bench
from xdl.plugin import Backend, Reader, hookimpl
from xdl.plugin.registry import Registry

SOCS = ["AM62", "AM62A", "AM67A", "AM68A", "AM69A", "TDA4VM"]


@pytest.fixture
def install(monkeypatch):
    """Adds a plugin with these hooks, as if it were installed."""
    discover = Registry.discover

    def add(**hooks):
        def discover_one_more(extra=None):
            registry = discover(extra)
            registry.add("mine", SimpleNamespace(**{n: hookimpl(f) for n, f in hooks.items()}))
            return registry

        monkeypatch.setattr(Registry, "discover", discover_one_more)

    return add


def test_check_means_tidl_and_has_the_promised_keys(cli):
    report = cli.json("check model.onnx")
    assert report["device"] == "TDA4VM"
    assert [(part["backend"], part["source_names"]) for part in report["partitions"]] == [
        ("tidl", ["conv1", "relu1", "conv2", "relu2", "pool", "flatten", "dense"]),
        ("cpu", ["log_softmax"]),
    ]
    (refusal,) = report["refusals"]
    assert refusal["node"] == "log_softmax"
    assert all(refusal[key] for key in ("rule", "observed", "allowed", "fix"))
    macs = 64 * 9 * 16 + 64 * 9 * 16 * 32 + 512 * 10
    assert (report["offloaded_macs"], report["total_macs"]) == (macs, macs)
    assert report["estimated_ms"] is None


def test_check_groups_refusals_by_cause(cli):
    text = cli.text("check model.onnx --device j721s2 --sdk 11.2 -O deny_list:layer_type=Conv")
    assert "predicted" in text
    assert "conv1 (Conv), conv2 (Conv)" in text
    assert text.count("Not taken by tidl") == 2
    assert "1.6% of 309,248 MACs" in text


def test_check_compares_the_socs(cli):
    reports = cli.json("check model.onnx --device ALL")["devices"]
    assert {at["device"]: at["offloaded_macs"] > 0 for at in reports} == {
        name: name != "AM62" for name in SOCS
    }
    assert cli.text("check model.onnx --device all").count("CPU only") == 1


def test_bench_leaves_the_warm_up_out(cli, monkeypatch):
    # The setup takes 2 s, the warm-up 9 s, and the runs 1 to 101 ms.
    durations = [2, 9, *(np.arange(1, 102) / 1000)]
    clock = itertools.chain.from_iterable((0, duration) for duration in durations)
    monkeypatch.setattr(bench, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    timing = cli.json("bench model.onnx --warmup 1 --runs 101 --threads 1")["timing"]
    figures = [timing[key] for key in ("setup_ms", "min_ms", "p50_ms", "p99_ms", "threads")]
    assert figures == pytest.approx([2000, 1, 51, 100, 1])


def test_bench_never_claims_a_boards_time(cli):
    text = cli.text("bench model.onnx --device AM68A --runs 2")
    assert "measured on this machine" in text
    assert "not the time on AM68A" in text
    assert "emulator" in text


def test_devices(cli):
    devices = {device["name"]: device for device in cli.json("devices")["devices"]}
    assert list(devices) == SOCS
    assert "J721E" in devices["TDA4VM"]["aliases"]
    assert "Cortex-A72" in cli.text("devices")


def test_plugins_shows_a_broken_one_beside_the_rest(cli, install):
    install(xdl_devices=lambda: 1 / 0)
    plugins = {plugin["name"]: plugin for plugin in cli.json("plugins")["plugins"]}
    assert "ZeroDivisionError" in plugins["mine"]["error"]
    assert plugins["onnx"]["provides"] == {"frontends": ["onnx"]}
    assert "BROKEN" in cli.text("plugins")
    assert "deny_list:layer_name" in cli.text("plugins --options")


def test_a_plugin_adds_a_command(cli, install):
    @click.command()
    @click.argument("status", type=int)
    @click.pass_context
    def leave(context, status):
        """Leave with a status."""
        context.exit(status)

    install(xdl_commands=lambda: [leave])
    assert "Leave with a status." in cli.text()
    assert cli.call("leave 1 --debug") == (1, "", "")
    assert "See 'xdl leave --help'." in cli.error("leave never")


def test_a_plugin_adds_a_reader_with_its_flags(cli, install, echo, tmp_path):
    class Numbers(Reader):
        name = "numbers"

        def flags(self):
            return [click.Option(["--gain"], default=1.0)]

        def recognises(self, path, head):
            return head.startswith(b"#numbers")

        def read(self, path, wanted, settings):
            print("chatter")
            return np.loadtxt(path, wanted.dtype) * settings["gain"]

    install(xdl_readers=lambda: [Numbers()])
    echo(x=(2,))
    (tmp_path / "x.txt").write_text("#numbers\n1 2\n")
    status, out, err = cli.call("run echo.onnx --input x.txt --gain 3 --output out.npz --json")
    assert (status, out[0], err) == (0, "{", "chatter\n")
    assert np.load("out.npz")["x_out"].tolist() == [3, 6]


@pytest.mark.parametrize(("failure", "status"), [(KeyError("x"), 3), (KeyboardInterrupt(), 130)])
def test_a_failing_backend_is_not_bad_input(cli, install, failure, status):
    class Failing(Backend):
        name = "failing"

        def compile(self, graph, context, calibration):
            raise failure

    install(xdl_backends=lambda: [Failing()])
    actual, out, err = cli.call("run model.onnx --backend failing")
    assert (actual, out, err.count("\n")) == (status, "", 1)


@pytest.mark.parametrize("command", ["--help", "run --help", "plugins", "devices"])
def test_listing_imports_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "xdl", *command.split()]
    log = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"onnx", "llvmlite", "tflite", "PIL"}


@pytest.mark.usefixtures("cli")
def test_a_terminal_gets_a_progress_bar():
    ours, theirs = os.openpty()
    command = "-m xdl run model.onnx --backend tidl --calibration calibration.npz --json"
    with subprocess.Popen(
        [sys.executable, *command.split()],
        stdout=subprocess.PIPE,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm", "TTY_INTERACTIVE": "1"},
    ) as process:
        os.close(theirs)
        shown = b""
        # Linux ends a terminal's output with an error, and other systems with no bytes.
        with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        report = json.load(process.stdout)
    assert b"Reading calibration data" in shown
    assert report["calibration"]["frames"] == 20
