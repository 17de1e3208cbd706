"""Finds a game's components, and the arguments that they take."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchrl_envs_ext.meltingpot.stock import checked, source

SCENE = "scene"
_COMMENT = re.compile(r"--\[\[.*?\]\]|--[^\n]*", re.S)
_NAME = re.compile(r"\{\s*['\"](\w+)['\"]")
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
    start = rf"^function {re.escape(component)}[:.]__init__\b(?:(?!^end\b).)*?args\.parse\([^{{]*"
    for folder in script.parent, *checked.shared_folders(source.root() / "meltingpot/lua"):
        for text in _without_comments(folder):
            if found := re.search(start, text, re.M | re.S):
                rules = ((_NAME.match(each), each) for each in _inner_tables(text, found.end()))
                return {
                    name[1]: next(iter(_DEFAULT.findall(rule)), None)
                    for name, rule in rules
                    if name and name[1] != "name"
                }
    return {}


@functools.lru_cache(maxsize=8)
def _without_comments(folder: Path) -> list[str]:
    files = (file for file in sorted(folder.glob("*.lua")) if not file.stem.endswith("_test"))
    return [_COMMENT.sub("", file.read_text("utf-8", errors="replace")) for file in files]


def _inner_tables(lua: str, start: int) -> Iterator[str]:
    """Yields the tables that are directly in the one that opens at `start`."""
    opened = []
    for brace in re.compile("[{}]").finditer(lua, start):
        if brace[0] == "{":
            opened.append(brace.start())
        elif len(opened) <= 1:
            return
        else:
            first = opened.pop()
            if len(opened) == 1:
                yield lua[first : brace.end()]
