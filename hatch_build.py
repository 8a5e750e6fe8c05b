"""Gives the `xdl` distribution its dependencies: the member distributions of this tree.

Their names are on no public index, and a stranger could register them there. So a build from
the source points at their folders. Only a release build (XDL_RELEASE=1) gives plain names, for
wheels that are installed together.
"""

import os
import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class MembersHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = [
            _requirement(project)
            for pattern in self.config["members"]
            for project in sorted(Path(self.root).resolve().glob(f"{pattern}/pyproject.toml"))
        ]


def _requirement(path: Path) -> str:
    project = tomllib.loads(path.read_text(encoding="utf-8"))["project"]
    if os.environ.get("XDL_RELEASE") == "1":
        return f"{project['name']}=={project['version']}"
    return f"{project['name']} @ {path.parent.as_uri()}"
