"""`--fix`: the same rewrites in memory, before another command plans the model."""

from __future__ import annotations

from typing import Any

import click

from xdl.plugin import Flag, Request
from xdl_fixing import wording


class FixFlag(Flag):
    name = "fix"
    commands = ("run", "check", "bench", "compile", "export", "eval", "compare")

    def option(self) -> click.Option:
        description = "Rewrite the model in memory first, as 'xdl fix' does."
        return click.Option(["--fix"], is_flag=True, help=description)

    def prepare(self, request: Request, value: Any) -> None:
        from xdl_fixing.interface import fix
        from xdl_fixing.target import TIDL

        if request.backend is None and request.device is None:
            request.notes.append("--fix: nothing to fix for the CPU. Name a --device.")
            return
        outcome = fix(request.graph, **request.choices)
        rewrites = [each for each in outcome.applied if each.rewrite != "static-shapes"]
        notes = [f"{wording.change(each)}." for each in (outcome.applied if rewrites else ())]
        notes += [f"dropped {wording.change(each)}." for each in outcome.dropped]
        if rewrites:
            request.graph = outcome.graph
            notes.append(f"before it, {wording.plan(outcome.before)}.")
            notes.append(f"{wording.agreement(outcome.error)}, on seeded random data.")
        else:
            notes.append(f"{wording.NOTHING}.")
        backends = {partition.backend for partition in outcome.after.partitions}
        if TIDL in backends | {refusal.backend for refusal in outcome.after.refusals}:
            # What is still refused, the rewrites have just failed to mend.
            request.options.setdefault("advise_fix", False)
        notes += outcome.warnings
        request.notes += [f"--fix: {note}" for note in notes]
