"""Fills a template, and writes it with its styles and scripts as one file."""

from __future__ import annotations

import base64
import functools
import hashlib
import math
import os
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from xdl import __version__
from xdl.plugin import printable, write_atomically
from xdl_evaluation.report import wording

_STYLES = ("page.css", "charts.css", "explorer.css")
_SCRIPTS = ("elements.js", "tables.js", "histogram.js", "drawing.js", "details.js", "explorer.js")


def write_page(path: str | os.PathLike[str], template: str, content: Mapping[str, Any]) -> None:
    """Write a page that may run its own script, and may load nothing."""
    style, script = _join(_STYLES), _join(_SCRIPTS)
    policy = (
        f"default-src 'none'; img-src data:; style-src '{_digest(style)}'; "
        f"script-src '{_digest(script)}'; base-uri 'none'; form-action 'none'"
    )
    frame = {"style": Markup(style), "script": Markup(script), "policy": policy}
    text = _environment().get_template(template).render(content, version=__version__, **frame)
    with write_atomically(path) as partial:
        partial.write_bytes(text.encode())


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_plain,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"plain": _plain, **wording.FILTERS}
    return environment


def _plain(item: Any) -> Any:
    """Spell out control characters and broken Unicode, and drop the numbers that JSON lacks."""
    if isinstance(item, str):
        return item if isinstance(item, Markup) else printable(item)
    if isinstance(item, float):
        return float(f"{item:.7g}") if math.isfinite(item) else None
    if isinstance(item, dict):
        return {key: _plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_plain(value) for value in item]
    return item


def _join(names: tuple[str, ...]) -> str:
    assets = resources.files(__package__) / "assets"
    return "\n".join((assets / name).read_text(encoding="utf-8") for name in names)


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
