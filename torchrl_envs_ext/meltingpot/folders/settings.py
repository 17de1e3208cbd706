"""Turns what a game's folder says into Melting Pot's settings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

SELF, OTHER = "Self", "Other"
"""The sprites of a player, in its own view and in the others'."""
LAYERS = (
    "logic",
    "alternateLogic",
    "background",
    "lowerPhysical",
    "upperPhysical",
    "overlay",
    "superOverlay",
)
_LEVEL = "commons_harvest"  # For its components, all of which are optional.
_CONTROLS = {"move": (0, 4), "turn": (-1, 1), "fireZap": (0, 1)}
_PRESSES = (
    ("move", 1),
    ("move", 3),
    ("move", 4),
    ("move", 2),
    ("turn", -1),
    ("turn", 1),
    ("fireZap", 1),
)

Table = Mapping[str, Any]


def _controls(game: Table) -> list[str]:
    return [name for name in _CONTROLS if name != "fireZap" or "Zapper" in game["avatar"]]


def action_set(game: Table) -> list[dict[str, int]]:
    idle = dict.fromkeys(_controls(game), 0)
    return [idle, *(idle | {control: value} for control, value in _PRESSES if control in idle)]


def observation_names(game: Table) -> list[str]:
    return ["RGB", "READY_TO_SHOOT"] if "ReadyToShootObservation" in game["avatar"] else ["RGB"]


def build(
    game: Table, sprites: Table, ascii_map: str, *, roles: Sequence[str], config: Any
) -> Table:
    kinds = {
        name: _object(
            name, kind["states"], kind["components"], _looks(sprites, kind["states"].values())
        )
        for name, kind in game["kinds"].items()
    }
    legend = {
        c.replace(".", "$"): {"type": "all", "list": own}
        for c, own in game["legend"].items()
        if own
    }
    return {
        "levelName": _LEVEL,
        "levelDirectory": "meltingpot/lua/levels",
        "numPlayers": len(roles),
        "maxEpisodeLengthFrames": game["frames"],
        "spriteSize": 8,
        "topology": "BOUNDED",
        "simulation": {
            "map": ascii_map,
            "charPrefabMap": legend,
            "prefabs": kinds,
            "gameObjects": [_avatar(game, sprites, index) for index in range(len(roles))],
            "scene": _object("scene", {"scene": {}}, game["scene"], {}),
        },
    }


def _object(name: str, states: Table, components: Table, builtin: Table) -> Table:
    configs = [{"state": state, **own} for state, own in states.items()]
    manager = {"initialState": configs[0]["state"], "stateConfigs": configs}
    parts = [("StateManager", manager), ("Transform", {}), *builtin.items(), *components.items()]
    return {"name": name, "components": [{"component": c, "kwargs": own} for c, own in parts]}


def _looks(sprites: Table, states: Iterable[Table]) -> Table:
    names = sorted({state["sprite"] for state in states if "sprite" in state})
    appearance = {
        "renderMode": "ascii_shape",
        "spriteNames": names,
        "spriteShapes": [sprites[name]["shape"] for name in names],
        "palettes": [sprites[name]["palette"] for name in names],
        "noRotates": [True] * len(names),
    }
    return {"Appearance": appearance} if names else {}


def _avatar(game: Table, sprites: Table, index: int) -> Table:
    """Each has a sprite of its own, which only its own view swaps for `SELF`."""
    sprite, controls = f"Avatar{index + 1}", _controls(game)
    states = {
        "alive": {
            "layer": "upperPhysical",
            "sprite": sprite,
            "contact": "avatar",
            "groups": ["players"],
        },
        "removed": {},
    }
    builtin = {
        "Appearance": {
            "renderMode": "ascii_shape",
            "spriteNames": [sprite],
            "spriteShapes": [sprites[OTHER]["shape"]],
            "palettes": [sprites[OTHER]["palette"]],
            "noRotates": [False],
        },
        "AdditionalSprites": {
            "renderMode": "ascii_shape",
            "customSpriteNames": [SELF],
            "customSpriteShapes": [sprites[SELF]["shape"]],
            "customPalettes": [sprites[SELF]["palette"]],
            "customNoRotates": [False],
        },
        "Avatar": {
            "index": index + 1,
            "aliveState": "alive",
            "waitState": "removed",
            "spawnGroup": "spawnPoints",
            "actionOrder": controls,
            "actionSpec": {
                c: {"default": 0, "min": _CONTROLS[c][0], "max": _CONTROLS[c][1]} for c in controls
            },
            "view": {**game["view"], "centered": False},
            "spriteMap": {sprite: SELF},
        },
    }
    return _object("avatar", states, game["avatar"], builtin)
