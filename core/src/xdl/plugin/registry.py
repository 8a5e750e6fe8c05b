"""Finds the installed plugins (stevedore), calls their hooks (pluggy), and looks things up."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import EntryPoint
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy
import stevedore

from xdl.errors import BackendError, UsageError, nearest
from xdl.plugin import hooks
from xdl.plugin.backend import Backend
from xdl.plugin.catalog import distribution_for
from xdl.plugin.device import Device
from xdl.plugin.frontend import Frontend
from xdl.plugin.operators import Operator
from xdl.plugin.reader import Reader

if TYPE_CHECKING:
    import click

ENTRY_POINT_GROUP = "xdl"
Named = TypeVar("Named", Backend, Device)


@dataclass
class Plugin:
    """One plugin, working or not."""

    name: str
    module: str
    error: str | None = None
    provides: dict[str, list[str]] = field(default_factory=dict)
    """Names by role, for the hooks that have been called."""


class Registry:
    """The plugins of one session or command. Each hook is called when first needed."""

    def __init__(self) -> None:
        self.plugins: dict[str, Plugin] = {}
        self._manager = pluggy.PluginManager(ENTRY_POINT_GROUP)
        self._manager.add_hookspecs(hooks)

    @classmethod
    def discover(cls) -> Registry:
        """Load every installed plugin. One that fails is recorded, and the others still work."""
        registry = cls()

        def record(_: object, entry_point: EntryPoint, error: BaseException) -> None:
            registry.plugins[entry_point.name] = Plugin(
                entry_point.name, entry_point.value, _summarise(error)
            )

        extensions: Iterable[Any] = stevedore.ExtensionManager(
            ENTRY_POINT_GROUP, on_load_failure_callback=record
        )
        for extension in sorted(extensions, key=lambda extension: extension.name):
            registry.add(extension.name, extension.plugin)
        return registry

    def add(self, name: str, module: object) -> None:
        """Register a module, or any object with hook implementations."""
        plugin = self.plugins[name] = Plugin(name, getattr(module, "__name__", name))
        try:
            self._manager.register(module, name)
            self._manager.check_pending()
        except (pluggy.PluginValidationError, ValueError) as error:
            plugin.error = _summarise(error)
            self._manager.unregister(name=name)

    @cached_property
    def frontends(self) -> dict[str, Frontend]:
        """The frontends, by name."""
        return self._collect("frontends", lambda frontend: frontend.name)

    @cached_property
    def backends(self) -> dict[str, Backend]:
        """The backends, by name."""
        return self._collect("backends", lambda backend: backend.name)

    @cached_property
    def devices(self) -> dict[str, Device]:
        """The devices, by name."""
        return self._collect("devices", lambda device: device.name)

    @cached_property
    def readers(self) -> dict[str, Reader]:
        """The readers of input files, by name."""
        return self._collect("readers", lambda reader: reader.name)

    @cached_property
    def commands(self) -> dict[str, click.Command]:
        """The plugins' subcommands, by name."""
        return self._collect("commands", lambda command: command.name)

    @cached_property
    def operators(self) -> dict[str, Operator]:
        """The operators, by `Node.kind`."""
        return self._collect("operators", lambda operator: operator.kind)

    def backend(self, name: str) -> Backend:
        """Find a backend by its name or an alias, in any case."""
        return self._find("backend", name, self.backends)

    def device(self, name: str) -> Device:
        """Find a device by its name or an alias, in any case."""
        return self._find("device", name, self.devices)

    def failures(self) -> str:
        """Return sentences on the broken plugins, to append to an error about a missing thing."""
        broken = (plugin for plugin in self.plugins.values() if plugin.error)
        return "".join(
            f" Plugin '{plugin.name}' failed to load: {plugin.error}." for plugin in broken
        )

    def _find(self, role: str, name: str, installed: Mapping[str, Named]) -> Named:
        by_alias = {alias: item for item in installed.values() for alias in item.aliases}
        by_alias.update(installed)
        for alias, item in reversed(by_alias.items()):
            if alias.lower() == str(name).strip().lower():
                return item
        if distribution := distribution_for(role, str(name)):
            remedy = f"Install {distribution}, from xdl's source tree or wheels."
            raise UsageError(f"The {role} '{name}' is not installed", remedy + self.failures())
        remedy = f"{nearest(str(name), by_alias)}Installed: {', '.join(installed) or 'none'}."
        raise UsageError(f"Unknown {role} '{name}'", remedy + self.failures())

    def _collect(self, role: str, name_of: Callable[[Any], str]) -> dict[str, Any]:
        claims: dict[str, list[tuple[str, Any]]] = {}
        # Each implementation is called alone, so that one which raises spoils only its own plugin.
        for implementation in getattr(self._manager.hook, f"xdl_{role}").get_hookimpls():
            plugin = self.plugins[implementation.plugin_name]
            try:
                items = [(name_of(item), item) for item in implementation.function() or ()]
            except Exception as error:
                plugin.error = f"xdl_{role}: {_summarise(error)}"
                continue
            plugin.provides[role] = [name for name, _ in items]
            for name, item in items:
                claims.setdefault(name, []).append((plugin.name, item))
        return {name: _settle(role, name, rivals) for name, rivals in claims.items()}


def _settle(role: str, name: str, rivals: list[tuple[str, Any]]) -> Any:
    def precedence(item: object) -> int:
        return getattr(item, "overrides", False) - getattr(item, "fallback", False)

    best = max(precedence(item) for _, item in rivals)
    winners = [(plugin, item) for plugin, item in rivals if precedence(item) == best]
    if len(winners) > 1:
        plugins = " and ".join(f"'{plugin}'" for plugin, _ in winners)
        raise BackendError(
            f"Plugins {plugins} both provide '{name}' among their {role}",
            "Uninstall one, or have one declare that it overrides.",
        )
    plugin, item = winners[0]
    return dataclasses.replace(item, provider=plugin) if isinstance(item, Operator) else item


def _summarise(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
