"""What a device is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self


@dataclass(frozen=True)
class ArmCores:
    """The application cores that run whatever is not offloaded."""

    model: str
    count: int
    megahertz: int

    def __str__(self) -> str:
        return f"{self.count} x {self.model}, {self.megahertz / 1000:g} GHz"


@dataclass(frozen=True, kw_only=True)
class Device:
    """A SoC as data. A backend subclasses this to describe its accelerator."""

    name: str
    backend: str
    """The backend that this device implies."""
    aliases: tuple[str, ...] = ()
    arm: ArmCores | None = None
    served_by: Mapping[str, str] = field(default_factory=dict)
    """Backends that another one stands in for on this device."""
    preset: Mapping[str, Any] = field(default_factory=dict)
    """Option values that replace the backend's defaults. The user's own replace these."""
    overrides: bool = False
    """Replaces another plugin's device of the same name."""

    def variant(self, name: str, **changes: Any) -> Self:
        """Return a SoC like this one, with other fields. A `preset` adds to this one's."""
        preset = {**self.preset, **changes.pop("preset", {})}
        return replace(
            self, name=name, preset=preset, **{"aliases": (), "overrides": False, **changes}
        )

    def facts(self) -> dict[str, Any]:
        """Return what `xdl devices` shows beside the names, as JSON values."""
        return {"arm": str(self.arm)} if self.arm else {}
