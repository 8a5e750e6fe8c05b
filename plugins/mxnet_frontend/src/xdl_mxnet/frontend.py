"""Recognises either file of an MXNet model."""

from __future__ import annotations

from pathlib import Path

from xdl.ir import Graph
from xdl.plugin import Frontend
from xdl_mxnet.files import find_pair, is_parameters, is_symbol


class MxnetFrontend(Frontend):
    name = "mxnet"
    description = "MXNet models: NAME-symbol.json with NAME-0000.params"

    def recognises(self, path: Path, head: bytes) -> bool:
        return is_parameters(head) or is_symbol(head)

    def load(self, path: Path) -> Graph:
        from xdl_mxnet.loader import load_model

        pair = find_pair(path)
        graph = load_model(*pair)
        graph.files = tuple(file.absolute() for file in pair if file)
        return graph
