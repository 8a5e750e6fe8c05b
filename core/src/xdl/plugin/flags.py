"""What a flag is that a plugin adds to other commands."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdl.ir import Graph

if TYPE_CHECKING:
    import click

    from xdl import Plan, Session
    from xdl.cli import Job


@dataclass(kw_only=True)
class Request:
    """A model, and the choices that decide its plan, as a command's flags give them."""

    path: Path
    graph: Graph
    """The model as it was read, with `--shape` applied."""
    is_bundle: bool = False
    backend: str | None
    device: str | None
    options: dict[str, Any]
    plugins: Sequence[object]
    notes: list[str] = field(default_factory=list)
    """Sentences for the command's report."""
    files: Sequence[Path] = ()
    """`path`, and the other files that the model was read from."""

    @property
    def model(self) -> Graph | Path:
        """What to give `xdl.plan` or `xdl.Session`. A bundle holds more than its graph."""
        return self.path if self.is_bundle else self.graph

    @property
    def choices(self) -> dict[str, Any]:
        """The keywords that `xdl.plan` and `xdl.Session` take beside the model."""
        return {key: getattr(self, key) for key in ("backend", "device", "options", "plugins")}


@dataclass(kw_only=True)
class Outcome:
    """What a command found, before it is shown."""

    document: dict[str, Any]
    """The command's report, which a flag may add to."""
    plans: Sequence[Plan]
    """One, or with `--device all` one for each of the document's `devices`."""
    files_read: Sequence[Path]
    job: Job | None = None
    """With `session` and `outputs`, only if the model ran."""
    session: Session | None = None
    outputs: Mapping[str, Any] = field(default_factory=dict)
    flags: dict[str, Any] = field(default_factory=dict)
    """The values of the plugins' flags that the user gave, by name, and `run`'s `labels`."""


class Flag(ABC):
    """One more flag of some commands that plan a model."""

    name: str
    commands: Collection[str]
    edits_model: bool = True
    """Whether it may change the graph or the options, which a bundle does not allow."""
    overrides: bool = False
    """Replaces another plugin's flag of the same name."""

    @abstractmethod
    def option(self) -> click.Option:
        """Return the flag as click declares it. Import nothing heavy."""

    def prepare(self, request: Request, value: Any) -> None:  # noqa: B027
        """Edit the request before it is planned. Only called if the user gives the flag."""

    def finish(self, outcome: Outcome, value: Any) -> None:  # noqa: B027
        """Use the results of `run` or `check`. Only called if the user gives the flag."""
