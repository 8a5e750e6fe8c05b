"""What a frontend is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path

from xdl.ir import Graph


class Frontend(ABC):
    """Reads one model format."""

    name: str
    description: str = ""
    overrides: bool = False
    """Replaces another plugin's frontend of the same name."""

    @abstractmethod
    def recognises(self, path: Path, head: bytes) -> bool:
        """Tell from the file's first 4 KiB whether it is of this format. Import nothing heavy."""

    @abstractmethod
    def load(self, path: Path) -> Graph:
        """Return the model as a graph, or raise `ModelError`.

        Inputs need a type, and quantized values a type and their quantization. The core sorts
        the nodes and infers every other shape and type itself. A node that the frontend cannot
        translate keeps its own domain and name: a plugin may provide it, and if none does, the
        core lists all such operators in one error.
        """

    def load_signature(self, path: Path, name: str) -> Graph:
        """Like `load`, for one of the `signatures` that its graph lists."""
        raise NotImplementedError("it lists signatures, but has no `load_signature`")
