"""`component_overrides=`: finds a game's components and their arguments, and changes them."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.stock import source

Overrides = Mapping[str, Mapping[str, Any]]
SCENE = "scene"
_ARGUMENT = re.compile(r"^\s*\{\s*['\"](\w+)['\"]", re.M)
_DEFAULT = re.compile(r"args\.default\(([^()]*)\)")


def instances(simulation: Any) -> Iterator[tuple[str, str | None, Any]]:
    """Yields each component's owner, the owner's name among the prefabs, and its entry."""
    owners = [(name, name, prefab) for name, prefab in simulation.get("prefabs", {}).items()]
    owners += [
        (each.get("name", "object"), None, each) for each in simulation.get("gameObjects", ())
    ]
    for name, prefab, owner in (*owners, (SCENE, None, simulation.get(SCENE) or {})):
        for entry in owner.get("components", ()):
            yield name, prefab, entry


@functools.lru_cache(maxsize=256)
def declared_arguments(script: Path, component: str) -> dict[str, str | None]:
    """Returns the arguments that a component's Lua takes, each with its default as Lua text."""
    start = rf"^function {re.escape(component)}[:.]__init__\b(?:(?!^end\b).)*?args\.parse\("
    for folder in script.parent, source.root() / "meltingpot/lua/modules":
        for file in sorted(folder.glob("*.lua")):
            text = re.sub("--.*", "", file.read_text(encoding="utf-8", errors="replace"))
            if found := re.search(start + r"(.*?)^\s*\}\)", text, re.M | re.S):
                _, *parts = _ARGUMENT.split(found[1])
                defaults = (next(iter(_DEFAULT.findall(rules)), None) for rules in parts[1::2])
                return {n: d for n, d in zip(parts[::2], defaults, strict=True) if n != "name"}
    return {}


def apply(overrides: Any, simulation: Any, script: Path) -> dict[str, set[str | None]]:
    """Changes the settings, and returns the prefabs that each override reached; None for others."""
    if not (
        isinstance(overrides, Mapping)
        and all(isinstance(changes, Mapping) and changes for changes in overrides.values())
    ):
        raise ValueError("component_overrides must have the form {component: {argument: value}}.")
    everything, reached = list(instances(simulation)), {}
    names = {entry["component"] for _, _, entry in everything}
    for component, changes in overrides.items():
        _checks.one_of("component in component_overrides:", component, names)
        found = [(prefab, e) for _, prefab, e in everything if e["component"] == component]
        valid = {name for _, entry in found for name in entry.get("kwargs", {})}
        valid.update(declared_arguments(script, component))
        for name in changes:
            _checks.one_of(f"argument of {component}:", name, valid)
        for _, entry in found:
            # A new dict, since a config may share one between different components.
            entry["kwargs"] = {**entry.get("kwargs", {}), **changes}
        reached[component] = {prefab for prefab, _ in found}
    return reached
