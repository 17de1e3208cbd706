"""Tells which achievement an action aims at, whether or not it will succeed."""

from __future__ import annotations

from crafter import constants

from torchrl_envs_ext.crafter.game import CrafterGame

_BY_TARGET = {
    **{
        material: f"collect_{item}"
        for material, rule in constants.collect.items()
        for item in rule["receive"]
    },
    "cow": "eat_cow",
    "plant": "eat_plant",
    "plant-ripe": "eat_plant",
    "zombie": "defeat_zombie",
    "skeleton": "defeat_skeleton",
}


def attempted(game: CrafterGame, action: str) -> str | None:
    """Call it before the action is played."""
    player = game.player
    if player.sleeping and player.inventory["energy"] < constants.items["energy"]["max"]:
        return None  # The game ignores a sleeper's action.
    if action == "do":
        material, thing = game.faced()
        return _BY_TARGET.get(thing or material or "")
    if action == "sleep":
        return "wake_up"
    return action if action in constants.achievements else None
