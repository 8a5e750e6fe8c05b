"""`--executor`, which is short for the option of that name."""

from __future__ import annotations

from typing import Any

import click

from xdl import UsageError
from xdl.plugin import Flag, Request


class ExecutorFlag(Flag):
    name = "executor"
    commands = ("run", "bench", "compile", "eval", "export", "verify")
    edits_model = False  # A bundle refuses another executor as it does any other option.

    def option(self) -> click.Option:
        description = "What runs the TIDL backend: 'emulator', or 'ti' for TI's own runtime."
        return click.Option(["--executor"], metavar="NAME", help=description)

    def prepare(self, request: Request, value: Any) -> None:
        if request.options.get("executor", value) != value:
            raise UsageError("--executor and -O executor disagree", "Give one of them.")
        request.options["executor"] = value
