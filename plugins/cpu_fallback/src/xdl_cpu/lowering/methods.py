"""The say that the user and the tuner have in how layers are computed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from xdl.ir import Node

Choice = TypeVar("Choice")


class Chooser(Protocol):
    """Answers `Schedule.choose` with the default, or with one of the alternatives."""

    def __call__(
        self,
        nodes: Sequence[Node],
        setting: str,
        default: Choice,
        alternatives: Callable[[], Mapping[str, Choice]],
    ) -> Choice: ...


@dataclass(frozen=True)
class Methods:
    """The options of these names. A method applies to the layers that it can compute."""

    convolution: str = "auto"
    depthwise: str = "auto"
    fast_math: bool = False
    chains: str = "auto"
    chooser: Chooser | None = None
    """Given where a model is being tuned, or has been."""
