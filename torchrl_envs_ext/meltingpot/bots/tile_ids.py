"""Keeps tile ids meaning what they meant in training, when a scenario changes the roles."""

from __future__ import annotations

import numpy as np

from torchrl_envs_ext.meltingpot.census import take_census
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.tiles.atlas import Atlas


def scenario_atlas(blueprint: Blueprint, engine: str) -> Atlas:
    """Returns the atlas of the substrate's default roles, then the sprites that it lacks."""
    own = take_census(blueprint, engine)
    if blueprint.name is None or blueprint.typed_map or blueprint.variants or blueprint.rules:
        return own  # The default roles may not fit such a game.
    arguments = blueprint.arguments() | {"roles": None}
    usual = take_census(Blueprint(blueprint.name, **arguments), engine)
    known = {sprite.tobytes() for sprite in usual.sprites}
    new = [i for i, sprite in enumerate(own.sprites) if sprite.tobytes() not in known]
    added = [own.names[i] + "#scenario" * (own.names[i] in usual.names) for i in new]
    sprites = np.concatenate([usual.sprites, own.sprites[new]])
    return Atlas(sprites, (*usual.names, *added), max(usual.depth, own.depth))
