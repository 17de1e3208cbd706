"""Counts the engine's events for each player.

Which events a substrate has is read from its Lua, so that the keys are known
before the first one happens, and a level of the user's own is covered too.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.keys import EVENTS
from torchrl_envs_ext.meltingpot.stock import source
from torchrl_envs_ext.meltingpot.stock.settings import Settings
from torchrl_envs_ext.protocol import Arrays, Key

Event = tuple[str, list[Any]]
Counted = Mapping[tuple[str, str], Key]
"""The key of each count, by the event's name and one of its player fields."""

# The fields that hold a player's index, and the ending of the name that they count under.
# "player_b" is left out: extraction_pair is reported in both orders.
_ACTORS = (
    "player_index player source gifter_index predator_player_index eater_player_index player_a "
    "player_a_index player_b_index player_L_index player_R_index row_player_idx col_player_idx"
)
_TARGETS = "target receipient_index prey_player_index eaten_player_index vote_index"
_SUFFIXES = dict.fromkeys(_ACTORS.split(), "") | dict.fromkeys(_TARGETS.split(), "_target")

_COMMENT = re.compile(r"--\[\[.*?\]\]|--[^\n]*", re.DOTALL)
_STRING = re.compile(r"""['"]([^'"]*)['"]""")
_LANDMARK = re.compile(
    r"^local (?P<defined>\w+) = class\.Class\("
    r"|^(?:local )?function (?:(?P<owner>\w+)[:.])?"
    r"""|\bevents:add\(\s*['"](?P<event>[^'"]+)['"]""",
    re.MULTILINE,
)
_COMPONENT_SETTING = re.compile(r"\.component\x1f(\w+)\x1e")
_NO_COMPONENT = ""

_Declared = list[tuple[str, str]]
"""Pairs of an event's name and one of its player fields."""


def _arguments(lua: str, start: int) -> str:
    """Returns the rest of the call that is open at `start`."""
    depth = 1
    for end in range(start, len(lua)):
        depth += {"(": 1, ")": -1}.get(lua[end], 0)
        if not depth:
            return lua[start:end]
    return ""


def _scan(file: Path) -> dict[str, _Declared]:
    """Returns the events of each component that a Lua file defines."""
    lua = _COMMENT.sub("", file.read_text(errors="replace"))
    found: dict[str, _Declared] = {_NO_COMPONENT: []}
    owner = _NO_COMPONENT
    for mark in _LANDMARK.finditer(lua):
        if mark["defined"]:
            found[mark["defined"]] = []
        elif mark["event"]:
            strings = _STRING.findall(_arguments(lua, mark.end()))
            found[owner] += [(mark["event"], text) for text in strings if text in _SUFFIXES]
        else:
            owner = mark["owner"] if mark["owner"] in found else _NO_COMPONENT
    return found


@functools.lru_cache(maxsize=64)
def _components(root: Path, level: Path) -> dict[str, _Declared]:
    lua = root / "meltingpot/lua"
    shared = [*lua.glob("modules/*.lua"), *lua.glob("levels/*/shared_components.lua")]
    components: dict[str, _Declared] = {}
    loose: _Declared = []
    # A level's component replaces a shared one of the same name.
    for file in [*sorted(shared), *sorted(level.glob("*.lua"))]:
        if not file.name.endswith("_test.lua"):
            components |= _scan(file)
            loose += components[_NO_COMPONENT]
    return {**components, _NO_COMPONENT: loose}


def declared_events(settings: Settings, added: Iterable[tuple[str, str]] = ()) -> Counted:
    """Returns the events that name a player, of the components that the settings use.

    `added` has the events and fields of a user's rules.
    """
    components = _components(source.root(), settings.script().parent)
    used = {_NO_COMPONENT, *_COMPONENT_SETTING.findall(settings.text)}
    pairs = {pair for name in used for pair in components.get(name, ())}
    pairs |= {(event, field) for event, field in added if field in _SUFFIXES}
    return {(event, field): (EVENTS, event + _SUFFIXES[field]) for event, field in sorted(pairs)}


class EventCounter:
    """Gathers the events of one step, which may be several frames.

    Attributes:
        latest: The raw events of the last finished step.
    """

    def __init__(self, counted: Counted, players: int) -> None:
        self._players, self._counts = players, set(counted.values())
        self._keys: dict[str, dict[bytes, Key]] = {}
        for (event, field), key in counted.items():
            self._keys.setdefault(event, {})[field.encode()] = key
        self.restart([])

    def restart(self, first: list[Event]) -> None:
        """Starts an episode. What happened while its world was built is shown, not counted."""
        self.latest = first
        self._gathered: list[Event] = []
        self._finished = True

    def add(self, events: list[Event]) -> None:
        """Takes one frame's events."""
        if self._finished:
            self.latest = self._gathered = []
            self._finished = False
        self._gathered += events

    def finish_step(self, out: Arrays) -> None:
        """Writes the counts of the step. The next frame that is added starts another."""
        for key in self._counts:
            out[key].fill(0)
        for name, payload in self._gathered:
            if keys := self._keys.get(name):
                # By neighbours, since some stock events are not well-formed dicts.
                for field, value in itertools.pairwise(payload):
                    if isinstance(field, bytes) and field in keys and self._is_player(value):
                        out[keys[field]][int(value.item()) - 1] += 1
        self._finished = True

    def _is_player(self, value: Any) -> bool:
        """A vote for nobody, for one, has an index beyond the players."""
        scalar = isinstance(value, np.ndarray) and value.size == 1
        return scalar and 1 <= value.item() <= self._players
