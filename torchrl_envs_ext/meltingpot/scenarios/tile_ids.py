"""Keeps tile ids meaning what they meant in training, when a scenario changes the roles."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import numpy as np

from torchrl_envs_ext.meltingpot.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.census import take_census
from torchrl_envs_ext.meltingpot.stacks import Redactor
from torchrl_envs_ext.tiles.atlas import Atlas


def scenario_atlas(blueprint: Blueprint) -> Atlas:
    """Returns the atlas of the substrate's default roles, then the sprites that it lacks."""
    own = take_census(blueprint)
    if blueprint.name is None:
        return own
    usual = take_census(Blueprint(blueprint.name, None, blueprint.overrides))
    known = {sprite.tobytes() for sprite in usual.sprites}
    new = [i for i, sprite in enumerate(own.sprites) if sprite.tobytes() not in known]
    added = [own.names[i] + "#scenario" * (own.names[i] in usual.names) for i in new]
    sprites = np.concatenate([usual.sprites, own.sprites[new]])
    return Atlas(sprites, (*usual.names, *added), max(usual.depth, own.depth))


class Translator(Redactor):
    """Lists tiles in a policy's own ids. A sprite that it lacks becomes the most similar."""

    def ids(self, sprites: Iterable[np.ndarray]) -> list[int]:
        return super().ids(map(self._nearest, sprites))

    def _nearest(self, sprite: np.ndarray) -> np.ndarray:
        known = self.atlas.sprites
        if sprite.shape != known.shape[1:]:
            raise ValueError(
                f"The policy's tiles are {known.shape[1:3]} pixels, and this game's are "
                f"{sprite.shape[:2]}. Use it on the substrate that it was made for."
            )
        distances = np.square(known.astype(np.int64) - sprite).sum((1, 2, 3))
        if distances.min():
            warnings.warn(
                "The game shows sprites that the policy has no tile id for. It is given the "
                "most similar sprite that it knows in their place.",
                stacklevel=1,
            )
        return known[distances.argmin()]
