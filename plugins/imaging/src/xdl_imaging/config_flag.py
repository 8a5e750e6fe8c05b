"""`--config`: one of TI's files, as the defaults of a command's other flags."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from xdl import XdlError, XdlWarning, load
from xdl.ir import format_shape
from xdl.plugin import Flag, Request, printable

if TYPE_CHECKING:
    import click

    from xdl_imaging.config import TiConfig

_GIVEN = "xdl_imaging.config"
_SIZING_FLAGS = ("resize", "crop", "signature")


def given_config() -> TiConfig | None:
    """Return the running command's `--config`."""
    import click

    context = click.get_current_context(silent=True)
    return context.meta.get(_GIVEN) if context else None


class ConfigFlag(Flag):
    name = "config"
    commands = ("run", "check", "compile", "export", "bench", "eval", "compare")
    edits_model = False

    def option(self) -> click.Option:
        import click

        return click.Option(
            ["--config"],
            type=click.Path(path_type=Path, readable=False),
            metavar="FILE.yaml",
            is_eager=True,
            callback=_set_defaults,
            help="TI's param.yaml or model config: the default model, SoC, options and recipe.",
        )

    def prepare(self, request: Request, value: TiConfig) -> None:
        import click

        notes = _defer_to_bundle(request, value) if request.is_bundle else _adopt(request, value)
        notes += value.notes
        request.notes += notes
        if str(click.get_current_context().params.get("device")).lower() == "all":
            # The table of all SoCs shows no notes, and its rows may differ in their options.
            for note in notes:
                if note.startswith("Not honoured"):
                    warnings.warn(printable(note), XdlWarning, stacklevel=1)


def _defer_to_bundle(request: Request, config: TiConfig) -> list[str]:
    from xdl_imaging.config import not_honoured

    if _is_from_config("device"):
        request.device = None
    why = "The bundle has its own. The file's preprocessing replaces the bundle's."
    return [not_honoured(config.path, "target_device, runtime_options", why)]


def _adopt(request: Request, config: TiConfig) -> list[str]:
    """Add the options that the request's target takes. Return notes for the user."""
    import click

    from xdl_imaging.config import not_honoured

    own = request.options
    request.options, notes = config.usable_options(model=request.graph, **request.choices)
    taken = [f"{key}={item}" for key, item in request.options.items() if key not in own]
    if _is_from_config("shapes"):
        shapes = click.get_current_context().params["shapes"]
        taken[:0] = [f"--shape {name}={format_shape(shape)}" for name, shape in shapes.items()]
    if _is_from_config("device"):
        taken.insert(0, f"device {request.device}")
    elif request.device is None and config.device:
        why = f"No SoC '{config.device}' is installed."
        notes.append(not_honoured(config.path, "target_device", why))
    if config.model and config.model.name != request.path.name:
        notes.append(f"'{config.path}' was written for a model named '{config.model.name}'.")
    return [f"From '{config.path}': {', '.join(taken)}.", *notes] if taken else notes


def _is_from_config(name: str) -> bool:
    import click

    source = click.get_current_context().get_parameter_source(name)
    return source == click.core.ParameterSource.DEFAULT_MAP


def _shapes_to_fix(context: click.Context, config: TiConfig) -> list[str]:
    """Return `--shape` for the model's open inputs. The file may be of a renamed or other twin."""
    given = context.params
    if not given.get("model") or any(map(given.get, _SIZING_FLAGS)):
        return []
    try:
        graph = load(given["model"], plugins=context.obj.requests)
    except XdlError:
        return []  # It is a bundle, or else the command reports the fault.
    return [
        f"{value.name}={format_shape(config.shapes[value.name])}"
        for value in graph.inputs
        if value.name in config.shapes and not value.is_static
    ]


def _set_defaults(context: click.Context, _: click.Parameter, path: Path | None) -> TiConfig | None:
    if path is None:
        return None
    from xdl_imaging.config import read_config
    from xdl_imaging.flags import RECIPE
    from xdl_imaging.refusals import why_refused

    config = context.meta[_GIVEN] = read_config(path)
    defaults: dict[str, object] = {RECIPE: config.preprocessing}
    if config.shapes:
        # By the time that click wants this default, it has read MODEL and every flag given.
        defaults["shapes"] = lambda: _shapes_to_fix(context, config)
    if config.model:
        defaults["model"] = config.model
    if config.device and not why_refused(None, device=config.device, plugins=context.obj.requests):
        defaults["device"] = config.device
    context.default_map = {**(context.default_map or {}), **defaults}
    return config
