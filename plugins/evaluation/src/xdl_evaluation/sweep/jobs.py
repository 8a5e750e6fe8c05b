"""From a sweep's file to its jobs, each of which is a command that a user could type."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from xdl import XdlError
from xdl_evaluation.sweep.nodes import Node, read_yaml
from xdl_evaluation.sweep.settings import (
    PATHS,
    SHARED,
    Settings,
    existing,
    flags_of,
    matching,
    read_settings,
    seconds,
)
from xdl_evaluation.sweep.targets import CPU, Targets, option_sets, plugin_flags
from xdl_imaging import TiConfig, read_config

_DEFAULT_TIMEOUT = 3600.0


@dataclass(frozen=True, kw_only=True)
class Job:
    """One row's work. It is plain data, since it travels to a cluster's workers."""

    name: str
    device: str | None
    options: Mapping[str, str]
    arguments: Sequence[str]
    folder: Path
    """Where the command runs, and so where its paths start."""
    paths: Mapping[str, str]
    """The model, the config and the data, by their keys."""
    timeout: float

    @property
    def command(self) -> str:
        return shlex.join(["xdl", *self.arguments])


def read_jobs(path: Path, plugins: Sequence[str]) -> list[Job]:
    """Check the whole file, and return its jobs in its own order."""
    root = read_yaml(path)
    shared = read_settings(root, (*SHARED, "models", "config"))
    models = shared.pop("models", None)
    if models is None or models.is_null:
        raise (models or root).error("There are no 'models'", "List them: models: [a.onnx].")
    targets = Targets(plugins)
    jobs: dict[tuple[str, ...], Job] = {}
    for entry in models.items():
        own = {"models": entry}
        if entry.is_mapping:
            own = read_settings(entry, (*SHARED, "models", "config", "name"))
        for job in _jobs_of(entry, shared, own, targets, plugins):
            jobs.setdefault((job.name, *job.arguments), job)
    return list(jobs.values())


def _jobs_of(
    entry: Node, shared: Settings, own: Settings, targets: Targets, plugins: Sequence[str]
) -> Iterator[Job]:
    settings = {name: node for name, node in {**shared, **own}.items() if not node.is_null}
    flags = [*flags_of(settings), *plugin_flags(plugins)]
    if "data" in settings and "threads" not in settings:
        flags.append("--threads=1")  # The cores are for jobs side by side.
    data = {name: existing(settings[name]) for name in PATHS if name in settings}
    named = targets.devices(settings["devices"]) if "devices" in settings else None
    for files, config in _models(entry, settings):
        model = files["model"]
        words = ["eval" if "data" in data else "check", f"./{model}" if model[0] == "-" else model]
        words += [f"--config={files['config']}"] if config else []
        devices: Sequence[str | None] = [config.device if config else None]
        for device in named or devices:
            for options in option_sets(shared, own):
                if device == CPU:
                    options = {key: node for key, node in options.items() if key.startswith("cpu:")}
                targets.check(settings, None if device == CPU else device, options)
                values = {key: options[key].joined() for key in sorted(options)}
                chosen = [f"--option={key}={value}" for key, value in values.items()]
                if named:
                    chosen.insert(0, "--backend=cpu" if device == CPU else f"--device={device}")
                yield Job(
                    name=settings["name"].text() if "name" in settings else model,
                    device=None if device == CPU else device,
                    options=values,
                    arguments=(*words, *flags, *chosen),
                    folder=entry.path.absolute().parent,
                    paths=files | (data if "data" in data else {}),
                    timeout=_timeout(settings),
                )


def _models(entry: Node, settings: Settings) -> list[tuple[dict[str, str], TiConfig | None]]:
    """Return each model's files, with TI's config if it has one."""
    found: list[tuple[dict[str, str], TiConfig | None]] = []
    node = settings.get("config")
    if "models" in settings:
        own = {} if node is None else {"config": existing(node)}
        config = None if node is None else _read_config(node, own["config"])
        names = [name for item in settings["models"].items() for name in matching(item)]
        found = [({"model": name, **own}, config) for name in names]
    elif node is None:
        raise entry.error("An item of 'models' names no model", "Give it a 'model' or a 'config'.")
    else:
        for name in (name for item in node.items() for name in matching(item)):
            config = _read_config(node, name)
            found.append(({"model": _model_of(config, node), "config": name}, config))
    if "name" in settings and len(found) > 1:
        cause = f"'name' is given to {len(found)} models"
        raise settings["name"].error(cause, "Remove it, or list them one by one.")
    return found


def _read_config(node: Node, name: str) -> TiConfig:
    try:
        return read_config(node.path.absolute().parent / name)
    except XdlError as error:
        raise node.error(f"In 'config': {error.cause}", error.remedy) from error


def _model_of(config: TiConfig, node: Node) -> str:
    if config.model is None or not config.model.is_file():
        cause = f"The model of '{config.path}' is missing: {config.model or 'it names none'}"
        raise node.error(cause, "Put it there, or give 'model' beside 'config'.")
    folder = node.path.absolute().parent
    is_below = config.model.is_relative_to(folder)
    return (config.model.relative_to(folder) if is_below else config.model).as_posix()


def _timeout(settings: Settings) -> float:
    if (node := settings.get("timeout")) is None:
        return _DEFAULT_TIMEOUT
    try:
        return seconds(node.text())
    except ValueError as error:
        raise node.error(f"'{node.key}' is malformed", str(error)) from error
