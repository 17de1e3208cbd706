"""Makes the blueprint of what a user names: a substrate, a config or a folder, with any rules."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks, _engine
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.folders import reading
from torchrl_envs_ext.meltingpot.keys import COLLECTIVE_REWARD
from torchrl_envs_ext.meltingpot.native import games
from torchrl_envs_ext.meltingpot.observing import extras
from torchrl_envs_ext.meltingpot.rules.library import compile_rules
from torchrl_envs_ext.meltingpot.stock import checked, source
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint

_COMPONENT = re.compile(r"\.component\x1f([^\x1e]*)\x1e")
_OF_EVERY_OBJECT = ("StateManager", "Transform")
_RESERVED = (COLLECTIVE_REWARD[1], "TILES", *extras.NAMES)
_ROOT_KEYS = ("TILES", "done", "terminated", "truncated", "next", "objects", "variant")


def config_of(substrate: Any) -> Any:
    if reading.is_path(substrate):
        return reading.read_config(Path(substrate))
    return catalogue.get_config(substrate) if isinstance(substrate, str) else substrate


def make_blueprint(substrate: Any, *, rules: Any = None, **arguments: Any) -> Blueprint:
    """Takes `Blueprint`'s arguments, but `rules` is a path. A blueprint is taken as it is."""
    if isinstance(substrate, Blueprint):
        return substrate
    folder = Path(substrate) if reading.is_path(substrate) else None
    if folder is not None:
        substrate, own = config_of(folder), folder.expanduser() / reading.RULES
        if own.exists() and rules is not None:
            raise ValueError(
                f"{folder} has its own rules. Put yours in {own}, and leave out `rules`."
            )
        rules = own if own.exists() else rules
    elif isinstance(substrate, str) and substrate not in catalogue.substrates():
        reading.hint_at_folder(substrate)
    blueprint = Blueprint(
        substrate, rules=None if rules is None else compile_rules(rules), **arguments
    )
    blueprint.folder = folder
    if blueprint.rules or folder or arguments.get("add_components"):
        _check_components(blueprint)
    if blueprint.rules:
        if obstacle := games.obstacle(blueprint):
            raise ValueError(
                f"{blueprint.label} cannot be played with {blueprint.rules.source}: {obstacle}."
            )
        blueprint.extend(*games.compile_game(blueprint.settings(0)).additions())
        for name in {*_RESERVED, *(f"WORLD.{key}" for key in _ROOT_KEYS)} & {
            *blueprint.added_observations
        }:
            raise ValueError(f"A rule cannot add the observation {name!r}: the env has that key.")
    return blueprint


def _check_components(blueprint: Blueprint) -> None:
    settings, rules = blueprint.settings(0), blueprint.rules
    if checked.difference(source.root(), script := settings.script()):
        return  # A fork's Lua may define any.
    builtin = {*_engine.components(script.parent.name), *_OF_EVERY_OBJECT}
    own = _engine.rule_names(rules.address) if rules else []
    for name in own:
        if name in builtin or own.count(name) > 1:
            raise ValueError(f"Two components are named {name!r}. Give yours another kName.")
    used = set(_COMPONENT.findall(settings.text))
    given = blueprint.arguments().get("add_components", {}).values()
    for name in sorted(used if rules or blueprint.folder else {n for each in given for n in each}):
        try:
            _checks.one_of("component", name, [*builtin, *own])
        except ValueError as error:
            where = "list it in REGISTER_RULES" if rules else "pass its file as `rules`"
            raise ValueError(f"{error} If it is your own, {where}.") from None
    if rules and used.isdisjoint(own):
        raise ValueError(
            f"Nothing has a component of {rules.source}. Attach one, as in "
            f'add_components={{"avatar": {{"{own[0]}": {{}}}}}}.'
        )
