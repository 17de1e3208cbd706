"""The kinds of object in a game's settings, and `add_components=`."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.stock.components import SCENE
from torchrl_envs_ext.meltingpot.stock.legend import Legend

AVATAR = "avatar"
"""The kind of the players' objects, whatever those are called."""
_FORM = "add_components must have the form {kind: {component: {argument: value}}}."


class ObjectKind(NamedTuple):
    """The objects that have one name."""

    name: str
    states: tuple[str, ...]
    most: int
    """No episode has more of them."""


def _kind_of(config: Any) -> str:
    is_avatar = any(entry["component"] == "Avatar" for entry in config.get("components", ()))
    return AVATAR if is_avatar else str(config.get("name", ""))


def _states_of(config: Any) -> Iterator[str]:
    entries = config.get("components", ())
    managers = [each.get("kwargs", {}) for each in entries if each["component"] == "StateManager"]
    for manager in managers or [{"stateConfigs": [{"state": SCENE}]}]:
        yield from (str(state["state"]) for state in manager.get("stateConfigs", ()))


def list_kinds(simulation: Any, any_map: bool) -> dict[str, ObjectKind]:
    """With `any_map`, the counts hold for every map of this one's size."""
    legend, text = Legend(simulation), str(simulation.get("map", ""))
    prefabs, listed = simulation.get("prefabs", {}), simulation.get("gameObjects", ())
    placed = collections.defaultdict(list)
    for name in sorted(legend.prefabs(None if any_map else text) & set(prefabs.keys())):
        placed[_kind_of(prefabs[name])].append(name)
    kinds = [ObjectKind(_kind_of(each), tuple(_states_of(each)), 1) for each in listed]
    cells = collections.Counter(text.replace("\n", ""))
    for kind, names in placed.items():
        each = legend.most_in_a_cell(names)
        most = sum(
            count * (max(each.values()) if any_map else each.get(c, 0))
            for c, count in cells.items()
        )
        kinds.append(
            ObjectKind(kind, tuple(s for n in names for s in _states_of(prefabs[n])), most)
        )
    return joined((kind for kind in kinds if kind.name), sum)


def joined(kinds: Iterable[ObjectKind], count: Any) -> dict[str, ObjectKind]:
    """Makes one of those with one name. `count` is `sum` within a game, and `max` across games."""
    by_name = collections.defaultdict(list)
    for kind in kinds:
        by_name[kind.name].append(kind)
    return {
        name: ObjectKind(
            name,
            tuple(dict.fromkeys(state for kind in alike for state in kind.states)),
            count(kind.most for kind in alike),
        )
        for name, alike in sorted(by_name.items())
    }


def add_components(additions: Any, simulation: Any) -> None:
    if not isinstance(additions, Mapping):
        raise ValueError(_FORM)
    if not additions:
        return
    if SCENE in additions and not simulation.get(SCENE):
        simulation[SCENE] = {"name": SCENE, "components": []}
    prefabs = simulation.get("prefabs", {})
    placed = Legend(simulation).prefabs() & set(prefabs.keys())
    owners: dict[str, dict[int, Any]] = collections.defaultdict(dict)
    # By identity, since a config may list one object under several names.
    for owner in (*(prefabs[name] for name in placed), *simulation.get("gameObjects", ())):
        owners[_kind_of(owner)][id(owner)] = owner
    owners[SCENE] = {0: simulation.get(SCENE)}
    for kind, components in additions.items():
        _checks.one_of("kind in add_components:", kind, owners.keys() - {""})
        given = components.values() if isinstance(components, Mapping) else ()
        if not given or not all(isinstance(arguments, Mapping) for arguments in given):
            raise ValueError(_FORM)
        entries = [{"component": name, "kwargs": dict(own)} for name, own in components.items()]
        for owner in owners[kind].values():
            old = owner.get("components", [])
            owner["components"] = type(old)([*old, *entries])
