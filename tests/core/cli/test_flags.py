"""Flags that a plugin adds to the core's commands."""

import click
import pytest

from xdl.plugin import Flag


class Deny(Flag):
    name = "deny"
    commands = ("run", "check", "compile")

    def option(self):
        return click.Option(["--deny"], callback=lambda _, __, value: value and value.title())

    def prepare(self, request, value):
        request.options["deny_list:layer_type"] = {"Conv": "Conv"}[value]
        request.notes.append(f"Denied on {request.device}.")


@pytest.fixture(autouse=True)
def deny(install):
    install(xdl_flags=lambda: [Deny()])


@pytest.mark.parametrize("command", ["run", "check"])
def test_it_edits_the_request_only_when_given(cli, command):
    plain = cli.json(command, "model.onnx --device AM68A")
    denied = cli.json(command, "model.onnx --device AM68A --deny conv")
    assert denied["offloaded_macs"] < plain["offloaded_macs"]
    assert ["Denied on AM68A." in each["notes"] for each in (plain, denied)] == [False, True]


def test_each_soc_of_a_matrix_has_its_own_request(cli):
    for report in cli.json("check model.onnx --device all --deny conv")["devices"]:
        denials = [note for note in report["notes"] if note.startswith("Denied")]
        assert denials == [f"Denied on {report['device']}."]


def test_errors(cli):
    assert "No such option" in cli.error("bench model.onnx --deny conv")
    assert "The flag 'deny' failed: KeyError" in cli.error("check model.onnx --deny x", status=3)
    cli.text("compile model.onnx --device AM62 -o model.xdl")
    assert "--deny cannot change a bundle" in cli.error("run model.xdl --deny conv")
