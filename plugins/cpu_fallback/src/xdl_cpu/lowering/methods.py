"""The user's say in how convolutions are computed."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Methods:
    """The options of these names. A method applies to the layers that it can compute."""

    convolution: str = "auto"
    depthwise: str = "auto"
    fast_math: bool = False

    @property
    def winograd_sizes(self) -> tuple[int, ...]:
        """The tiles that may be used. Those of 6x6 can err by over 1e-4 of the output's range."""
        if self.convolution not in ("auto", "winograd"):
            return ()
        return (2, 4, 6) if self.fast_math else (2, 4)
