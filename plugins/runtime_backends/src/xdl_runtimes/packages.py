"""The runtimes' packages, which are extras: each is imported only once its backend has work."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from importlib import metadata
from types import ModuleType

from xdl import BackendError


@dataclass(frozen=True)
class Package:
    """What a backend needs. The extra has the backend's name."""

    backend: str
    distribution: str
    module: str

    def load(self) -> ModuleType:
        """Import the runtime, or say how to install it."""
        try:
            return importlib.import_module(self.module)
        except (ImportError, OSError) as error:
            cause = f"Backend '{self.backend}' needs {self.distribution}: {error}"
            remedy = f"Install xdl's extra '{self.backend}': pip install {self.distribution}"
            raise BackendError(cause, remedy) from error

    def version(self) -> str | None:
        """Return the installed version without importing anything, or None."""
        try:
            return metadata.version(self.distribution)
        except metadata.PackageNotFoundError:
            return None
