"""The SoCs and the option sets that a model is swept over."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

import xdl
from xdl.cli import main
from xdl.ir import Graph, Value
from xdl_evaluation.sweep.nodes import Node
from xdl_evaluation.sweep.settings import Settings

CPU = "cpu"
# Any other refusal depends on the model or on the whole combination, and so is that job's row.
_TYPING_ERRORS = ("Unknown ", "Option '")

Options = Mapping[str, Node]


class Targets:
    """Checks names and values against the installed plugins, without reading a model."""

    def __init__(self, plugins: Sequence[str]) -> None:
        self._plugins = plugins
        self._checked: set[tuple[str | None, ...]] = set()
        self._names: dict[str, str] = {}

    def devices(self, node: Node) -> list[str]:
        """Return the SoCs by their own names."""
        found = []
        for item in node.items():
            for name in map(str.strip, item.text().split(",")):
                is_all = name.lower() == "all"
                found += self._installed() if is_all else [self._own_name(name, item)]
        return list(dict.fromkeys(found))

    def check(self, settings: Settings, device: str | None, options: Options) -> None:
        backend = None
        if (node := settings.get("backend")) is not None:
            self._check(node, backend := node.joined(), None, {})
        for name, node in options.items():
            self._check(node, backend, device, {name: node.joined()})

    def _check(
        self, node: Node, backend: str | None, device: str | None, option: dict[str, str]
    ) -> None:
        if (key := (backend, device, *option, *option.values())) in self._checked:
            return
        self._checked.add(key)
        try:
            self._plan(backend, device, option)
        except xdl.UsageError as error:
            if "is for the backend" in error.cause and not (backend or device):
                raise node.error(error.cause, "Name some 'devices'.") from error
            if not option or error.cause.startswith(_TYPING_ERRORS):
                raise node.error(error.cause, error.remedy) from error

    def _own_name(self, name: str, node: Node) -> str:
        if name.lower() != CPU and name not in self._names:
            try:
                self._names[name] = str(self._plan(None, name, {}).device)
            except xdl.UsageError as error:
                raise node.error(f"In '{node.key}': {error.cause}", error.remedy) from error
        return self._names.get(name, CPU)

    def _plan(self, backend: str | None, device: str | None, options: dict[str, str]) -> xdl.Plan:
        value = Value("x", np.dtype(np.float32), (1,))
        graph = Graph([value], [value], [])
        return xdl.plan(graph, backend, device, options=options, plugins=self._plugins)

    def _installed(self) -> list[str]:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main(["devices", "--json", *plugin_flags(self._plugins)])
        return [device["name"] for device in json.loads(printed.getvalue())["devices"]]


def plugin_flags(plugins: Sequence[str]) -> list[str]:
    return [
        f"--no-plugin={name.removeprefix('no:')}" if name.startswith("no:") else f"--plugin={name}"
        for name in plugins
    ]


def option_sets(*levels: Settings) -> list[Options]:
    """Return every combination of the options. A later level's key replaces an earlier one's."""
    grids: list[dict[str, Node]] = [{}]
    for level in levels:
        if "options" in level and level["options"].is_null:
            grids = [{key: grid[key] for key in grid if key == "sdk"} for grid in grids]
        grids = [grid | own for grid in grids for own in _grids(level)]
    return [options for grid in grids for options in _combinations(grid)]


def _grids(level: Settings) -> list[dict[str, Node]]:
    node = level.get("options")
    grids = [{}] if node is None or node.is_null else [item.entries() for item in node.items()]
    if (sdk := level.get("sdk")) is None:
        return grids
    if any("sdk" in grid for grid in grids):
        raise sdk.error("'sdk' is among the 'options' too", "Keep one of them.")
    return [grid | {"sdk": sdk} for grid in grids]


def _combinations(grid: Options) -> Iterator[Options]:
    for values in itertools.product(*(node.items() for node in grid.values())):
        # A null stands for the option's default.
        yield {name: value for name, value in zip(grid, values, strict=True) if not value.is_null}
