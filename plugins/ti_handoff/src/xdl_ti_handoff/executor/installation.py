"""Where TI's software is, and whether it and the machine suit a SoC."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xdl import BackendError, UsageError
from xdl.plugin import Context
from xdl_ti_handoff.executor.child import Child
from xdl_ti_handoff.executor.worker import RUNTIMES, Message

PYTHON_VARIABLE = "XDL_TI_PYTHON"
TOOLS_VARIABLE = "TIDL_TOOLS_PATH"
NAME_PYTHON = (
    "Install TI's edgeai-tidl-tools, and name its Python 3.10 with -O ti:python=PATH or "
    f"{PYTHON_VARIABLE}. Without --executor ti, xdl's emulator runs the model."
)
NAME_TOOLS = f"Set {TOOLS_VARIABLE}, or -O tidl_tools_path, to the SoC's tidl_tools folder."

# TI's scripts take the first name. The others are in boards' environments and device trees.
_SOCS = (
    ("am68pa", "tda4vm", "j721e"),
    ("am62a", "am62a7"),
    ("am67a", "j722s", "tda4aen"),
    ("am68a", "j721s2", "tda4al", "tda4vl"),
    ("am69a", "j784s4", "tda4vh"),
)


def soc_among(names: Iterable[str]) -> str | None:
    """Return TI's name for the first of these that is a SoC's."""
    return next((soc[0] for name in names for soc in _SOCS if name.lower() in soc), None)


def is_board(facts: Message) -> bool:
    """TI's emulation and compiler exist for x86 alone."""
    return facts["machine"] in ("aarch64", "arm64")


@dataclass(frozen=True)
class Installation:
    python: str
    tools: Path | None
    seconds: float
    soc: str | None = None

    @classmethod
    def find(cls, options: Mapping[str, Any], soc: str | None = None) -> Installation:
        """By default the interpreter is xdl's own, as on a board."""
        if sys.platform != "linux":
            raise BackendError("TI's runtime needs Linux", "Use xdl's emulator on this machine.")
        named = options.get("ti:python") or os.environ.get(PYTHON_VARIABLE) or sys.executable
        if (python := shutil.which(os.path.expanduser(named))) is None:  # noqa: PTH111
            raise BackendError(f"There is no interpreter '{named}'", NAME_PYTHON)
        folder = options.get("tidl_tools_path") or os.environ.get(TOOLS_VARIABLE)
        tools = Path(os.path.expanduser(str(folder))).absolute() if folder else None  # noqa: PTH111
        return cls(python, tools, options["ti:timeout"], soc)

    @classmethod
    def of(cls, context: Context) -> Installation:
        device = context.device
        names = [device.name, *device.aliases] if device else []
        # A plugin's SoC is known to TI's tools by whatever name the user has set.
        if (soc := soc_among([*names, os.environ.get("SOC", "")])) is None:
            cause = f"TI's tools know no SoC '{names[0] if names else ''}'"
            raise UsageError(cause, f"Set SOC to one of {', '.join(each[0] for each in _SOCS)}.")
        return cls.find(context.options, soc)

    def start(self) -> Child:
        """Start a worker in the environment that TI's setup script would make."""
        environment = {**os.environ, "TIDL_RT_PERFSTATS": "1", "TIDL_RT_ONNX_VARDIM": "1"}
        if self.soc:
            environment.setdefault("SOC", self.soc)
        if self.tools:
            libraries = filter(None, [str(self.tools), environment.get("LD_LIBRARY_PATH")])
            environment[TOOLS_VARIABLE] = str(self.tools)
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(libraries)
        return Child(self.python, environment, self.seconds)

    def examine(self, child: Child, runtime: str) -> Message:
        """Return what the worker says of its machine, if it has TI's build of a runtime."""
        facts, _ = child.call(
            f"starting in '{self.python}'", {"call": "describe", "runtime": runtime}
        )
        package = RUNTIMES[runtime].module.partition(".")[0]
        if "missing" in facts:
            cause = f"'{self.python}' cannot import TI's {package}: {facts['missing']}"
            raise BackendError(cause, NAME_PYTHON)
        # TFLite does not list its delegates, so only loading TI's can rule a build out.
        if not facts["is_ti"] and runtime == "onnxrt":
            cause = (
                f"The {package} {facts['version']} in '{self.python}' is not TI's: it has no TIDL"
            )
            raise BackendError(cause, NAME_PYTHON)
        return facts

    def check_machine(self, facts: Message) -> None:
        """Refuse a board, or tools, of another SoC. TI's software would only fail obscurely."""
        claims = {"the variable SOC says": [os.environ.get("SOC", "")]}
        if is_board(facts):
            names = [entry.removeprefix("ti,") for entry in facts.get("compatible", ())]
            claims = {"this board is": names, **claims}
        elif self.tools is None:
            raise BackendError("TI's tools are not named", NAME_TOOLS)
        elif not self.tools.is_dir():
            raise BackendError(f"There is no folder of TI's tools at '{self.tools}'", NAME_TOOLS)
        else:
            claims[f"'{self.tools}' is for"] = [self.tools.resolve().parent.name]
        for who, names in claims.items():
            if self.soc and (other := soc_among(names)) not in (None, self.soc):
                cause = f"The model is for {self.soc.upper()}, but {who} {str(other).upper()}"
                raise BackendError(cause, "Compile with that --device, or use this SoC's tools.")
