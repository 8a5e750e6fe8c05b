"""Calls the plugins' hooks, with pluggy, and looks up what they provide."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

from xdl.errors import BackendError, UsageError, nearest
from xdl.plugin import hooks
from xdl.plugin.backend import Backend
from xdl.plugin.catalog import distribution_for
from xdl.plugin.device import Device
from xdl.plugin.discovery import ENTRY_POINT_GROUP, installed_plugins
from xdl.plugin.frontend import Frontend
from xdl.plugin.operators import Operator
from xdl.plugin.reader import Reader

if TYPE_CHECKING:
    import click

Named = TypeVar("Named", Backend, Device)

_TYPES = {"frontends": Frontend, "backends": Backend, "devices": Device, "operators": Operator}


@dataclass
class Plugin:
    """One plugin, working or not."""

    name: str
    module: str
    error: str | None = None
    requested: bool = False
    """Whether the caller brought it, so that its failure is an error."""
    provides: dict[str, list[str]] = field(default_factory=dict)
    """Names by role, for the hooks that have been called."""


class Registry:
    """The plugins of one session or command. Each hook is called when first needed."""

    def __init__(self) -> None:
        self.plugins: dict[str, Plugin] = {}
        self.clashes: dict[tuple[str, str], BackendError] = {}
        """By role and name, what several plugins provide. Only using it is an error."""
        self._manager = pluggy.PluginManager(ENTRY_POINT_GROUP)
        self._manager.add_hookspecs(hooks)

    @classmethod
    def discover(cls, extra: Iterable[object] | None = None) -> Registry:
        """Load every installed plugin, then the caller's own.

        An installed one that fails is recorded, and the others still work. The caller's own were
        asked for, so there a failure is an error.
        """
        registry = cls()
        for entry_point, module in installed_plugins():
            if isinstance(module, BaseException):
                registry._enrol(entry_point.name, entry_point.value).error = _summarise(module)
            else:
                registry.add(entry_point.name, module)
        if extra is not None and not isinstance(extra, list | tuple):
            raise UsageError(f"The plugins are a {type(extra).__name__}", "Give a list of them.")
        for module in extra or ():
            registry._add_requested(module)
        return registry

    def add(self, name: str, module: object) -> Plugin:
        """Register a module, or any object with hook implementations."""
        plugin = self._enrol(name, getattr(module, "__name__", name))
        try:
            self._manager.register(module, plugin.name)
            self._manager.check_pending()
        except Exception as error:
            plugin.error = _summarise(error)
            self._manager.unregister(name=plugin.name)
        return plugin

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
        sentences = [f" Plugin '{each.name}' failed to load: {each.error}." for each in broken]
        return "".join(sentences + [f" {clash.cause}." for clash in self.clashes.values()])

    def check_unambiguous(self, role: str, name: str) -> None:
        """Raise if a name is missing only because several plugins provide it."""
        if (role, name.lower()) in self.clashes:
            raise self.clashes[role, name.lower()]

    def _enrol(self, name: str, module: str) -> Plugin:
        while name in self.plugins:
            name += "+"
        self.plugins[name] = Plugin(name, module)
        return self.plugins[name]

    def _add_requested(self, module: object) -> None:
        if self._manager.is_registered(module):
            return
        plugin = self.add(getattr(module, "__name__", type(module).__name__), module)
        plugin.requested = True
        if plugin.error or not self._manager.get_hookcallers(module):
            raise UsageError(
                f"Cannot use '{plugin.name}' as a plugin: {plugin.error or 'it has no hooks'}",
                "Give a module or an object with hooks that xdl.plugin.hookimpl marks.",
            )

    def _find(self, role: str, name: str, installed: Mapping[str, Named]) -> Named:
        by_alias = {alias: item for item in installed.values() for alias in item.aliases}
        by_alias.update(installed)
        for alias, item in reversed(by_alias.items()):
            if alias.lower() == str(name).strip().lower():
                return item
        self.check_unambiguous(f"{role}s", str(name).strip())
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
                provided = implementation.function() or ()
                items = [(name_of(_checked(role, item)), item) for item in provided]
            except (Exception, SystemExit) as error:
                plugin.error = f"xdl_{role}: {_summarise(error)}"
                if plugin.requested:
                    cause = f"Plugin '{plugin.name}' failed in {plugin.error}"
                    raise BackendError(cause, "Mend that hook, or leave it out.") from error
                continue
            plugin.provides[role] = [name for name, _ in items]
            for name, item in items:
                claims.setdefault(name, []).append((plugin.name, item))
        settled = {name: self._settle(role, name, rivals) for name, rivals in claims.items()}
        return {name: item for name, item in settled.items() if item is not None}

    def _settle(self, role: str, name: str, rivals: list[tuple[str, Any]]) -> Any:
        best = max(_precedence(item) for _, item in rivals)
        (plugin, item), *others = (rival for rival in rivals if _precedence(rival[1]) == best)
        if others:
            self.clashes[role, name.lower()] = BackendError(
                f"Plugins '{plugin}' and '{others[0][0]}' both provide '{name}' among their {role}",
                "Uninstall one, or have one declare that it overrides.",
            )
            return None
        return dataclasses.replace(item, provider=plugin) if isinstance(item, Operator) else item


def _checked(role: str, item: Any) -> Any:
    if not isinstance(item, _TYPES.get(role, object)):
        raise TypeError(f"{item!r} is not an instance of {_TYPES[role].__name__}")
    return item


def _precedence(item: object) -> int:
    return getattr(item, "overrides", False) - getattr(item, "fallback", False)


def _summarise(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
