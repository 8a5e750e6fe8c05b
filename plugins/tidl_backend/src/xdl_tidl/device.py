"""A SoC that TIDL serves, as data. The backend asks about these facts, never about names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdl.plugin import Device


@dataclass(frozen=True, kw_only=True)
class Accelerator:
    """A SoC's C7x cores, each with a matrix multiply accelerator (MMA)."""

    cores: int
    mma_version: int
    """Version 1 requantizes by a bare shift. Version 2 adds a multiplier for each channel."""
    mma_size: int
    """The side of the 8-bit matrix that one MMA holds: 32 or 64."""
    tops: float
    """Trillions of 8-bit operations a second, over all cores at 1 GHz."""

    @property
    def scale_types(self) -> tuple[int, ...]:
        """The values of `advanced_options:quantization_scale_type` that it can execute."""
        return (0, 1) if self.mma_version == 1 else (0, 1, 3, 4)

    def __str__(self) -> str:
        mma = f"MMA v{self.mma_version} {self.mma_size}x{self.mma_size}"
        return f"{self.cores} x C7x with {mma}, {self.tops:g} TOPS"


@dataclass(frozen=True, kw_only=True)
class TidlDevice(Device):
    """A SoC of the `tidl` backend. Derive a variant with `dataclasses.replace`."""

    backend: str = "tidl"
    accelerator: Accelerator | None = None
    tidl_offload: bool = True
    """False plans every node for the Arm cores."""

    def __post_init__(self) -> None:
        if self.tidl_offload and self.accelerator is None:
            raise ValueError(f"{self.name} needs an accelerator, or tidl_offload=False")

    def facts(self) -> dict[str, Any]:
        """Return what `xdl devices` shows beside the names."""
        return {
            **super().facts(),
            "accelerator": str(self.accelerator or "none: CPU only"),
            "tidl_offload": self.tidl_offload,
        }
