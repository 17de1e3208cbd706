"""`component_overrides=` and `prefab_overrides=`: checks them, and applies the former."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.stock import components
from torchrl_envs_ext.meltingpot.stock.legend import Legend

Overrides = Mapping[str, Mapping[str, Any]]
_AVATAR = "avatar"  # The builder copies this prefab for each player, after the overrides.


def change_components(overrides: Any, simulation: Any, script: Path) -> None:
    if not (
        isinstance(overrides, Mapping)
        and all(isinstance(changes, Mapping) and changes for changes in overrides.values())
    ):
        raise ValueError("component_overrides must have the form {component: {argument: value}}.")
    entries = [entry for _, _, entry in components.instances(simulation)] if overrides else []
    for component, changes in overrides.items():
        _checks.one_of(
            "component in component_overrides:", component, {e["component"] for e in entries}
        )
        found = [entry for entry in entries if entry["component"] == component]
        _check_arguments(changes, component, found, script)
        for entry in found:
            # A new dict, since a config may share one between different components.
            entry["kwargs"] = {**entry.get("kwargs", {}), **changes}


def check_prefab_overrides(overrides: Any, simulation: Any, script: Path | None) -> None:
    """The arguments' names are checked too, if there is a `script` that declares them."""
    form = "prefab_overrides must have the form {prefab: {component: {argument: value}}}."
    if not isinstance(overrides, Mapping):
        raise ValueError(form)
    prefabs = simulation.get("prefabs", {})
    for prefab, changes in overrides.items():
        _checks.one_of("prefab in prefab_overrides:", prefab, prefabs.keys())
        if not isinstance(changes, Mapping):
            raise ValueError(form)
        entries = prefabs[prefab]["components"]
        for component, arguments in changes.items():
            present = [entry["component"] for entry in entries]
            _checks.one_of(f"component of the prefab {prefab!r}:", component, present)
            if not isinstance(arguments, Mapping):
                raise ValueError(form)
            if script:
                _check_arguments(arguments, component, [entries[present.index(component)]], script)


def _check_arguments(names: Iterable[str], component: str, found: list[Any], script: Path) -> None:
    valid = {name for entry in found for name in entry.get("kwargs", {})}
    valid.update(components.declared_arguments(script, component))
    for name in names:
        _checks.one_of(f"argument of {component}:", name, valid)


def check_reach(by_component: Overrides, by_prefab: Overrides, simulation: Any) -> None:
    """Refuses an override that acts on no map, and warns of one that only this map escapes."""
    legend = Legend(simulation)
    possible, placed = legend.prefabs(), legend.prefabs(str(simulation.get("map", "")))
    for prefab in sorted(by_prefab.keys() - {_AVATAR}):
        if prefab not in possible:
            raise ValueError(
                f"prefab_overrides cannot change {prefab!r}: no character of a map places that "
                "prefab. To reach the objects that the config makes itself, pass the change as "
                "component_overrides."
            )
        if by_prefab[prefab].get("Transform"):
            raise ValueError(
                f"prefab_overrides cannot change the Transform of {prefab!r}: the map decides "
                "where it stands, and it faces north. Move it in ascii_map."
            )
        if prefab not in placed:
            warnings.warn(
                f"prefab_overrides changes {prefab!r}, which is not on this map, so it has no "
                f"effect. The map has: {', '.join(sorted(placed))}.",
                stacklevel=2,
            )
    for component in by_component:
        everything = components.instances(simulation)
        owners = {prefab for _, prefab, entry in everything if entry["component"] == component}
        if owners.isdisjoint({None, _AVATAR, *placed}):
            where = f"It belongs to: {', '.join(sorted(map(str, owners)))}."
            if owners.isdisjoint(possible):
                raise ValueError(
                    f"component_overrides cannot change {component!r}: no character of a map "
                    f"places an object that has it. {where}"
                )
            warnings.warn(
                f"component_overrides changes {component!r}, which nothing on this map has, so it "
                f"has no effect. {where}",
                stacklevel=2,
            )
