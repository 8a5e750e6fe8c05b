"""`--config`: one of TI's files, as the defaults of a command's other flags."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from xdl.plugin import Flag, Request

if TYPE_CHECKING:
    import click

    from xdl_imaging.config import TiConfig

_GIVEN = "xdl_imaging.config"


def given_config() -> TiConfig | None:
    """Return the running command's `--config`."""
    import click

    context = click.get_current_context(silent=True)
    return context.meta.get(_GIVEN) if context else None


class ConfigFlag(Flag):
    name = "config"
    commands = ("run", "check", "compile", "bench", "eval", "compare")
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
        request.notes += value.notes
        if request.is_bundle:
            if _is_from_config("device"):
                request.device = None
            request.notes.append(
                f"Not honoured in '{value.path}': target_device and runtime_options, as the bundle "
                "has its own. Its preprocessing replaces the bundle's."
            )
            return
        if request.device is None and value.device:
            cause = f"target_device, as no SoC '{value.device}' is installed"
            request.notes.append(f"Not honoured in '{value.path}': {cause}.")
        if value.model and value.model.name != request.path.name:
            request.notes.append(f"'{value.path}' is for another model, '{value.model.name}'.")
        own = set(request.options)
        request.options, notes = value.usable_options(**request.choices)
        taken = [f"{key}={item}" for key, item in request.options.items() if key not in own]
        if request.device and _is_from_config("device"):
            taken.insert(0, f"device {request.device}")
        if taken:
            request.notes.append(f"From '{value.path}': {', '.join(taken)}.")
        request.notes += notes


def _is_from_config(name: str) -> bool:
    import click

    source = click.get_current_context().get_parameter_source(name)
    return source == click.core.ParameterSource.DEFAULT_MAP


def _set_defaults(context: click.Context, _: click.Parameter, path: Path | None) -> TiConfig | None:
    if path is None:
        return None
    from xdl_imaging.config import read_config, refusal_of
    from xdl_imaging.flags import RECIPE

    config = context.meta[_GIVEN] = read_config(path)
    defaults: dict[str, object] = {RECIPE: config.preprocessing}
    if config.model:
        defaults["model"] = config.model
    if config.device and not refusal_of(device=config.device, plugins=context.obj.requests):
        defaults["device"] = config.device
    context.default_map = {**(context.default_map or {}), **defaults}
    return config
