"""`variants=`: several versions of one substrate, of which each episode plays one."""

from __future__ import annotations

import bisect
import collections
import copy
import hashlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.blueprints import make_blueprint
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import Episode, Episodes

_PLAYERS = ("roles", "num_players")
_OVERRIDE_DEPTHS = {"component_overrides": 2, "prefab_overrides": 3, "add_components": 3}
ARGUMENTS = ("ascii_map", *_OVERRIDE_DEPTHS, *_PLAYERS)
_MOST = 1000


def build_blueprint(substrate: Any, shared: Mapping[str, Any], variants: Any) -> Blueprint:
    """Returns the game with the `shared` arguments; with variants, the first, which holds all."""
    if variants is None:
        return make_blueprint(substrate, **shared)
    if not (
        isinstance(variants, Sequence)
        and 0 < len(variants) <= _MOST
        and all(isinstance(variant, Mapping) for variant in variants)
    ):
        raise ValueError(
            f"variants must be a list of 1 to {_MOST:,} dicts, with keys from "
            f"{', '.join(ARGUMENTS)}; got {variants!r:.100}."
        )
    built = []
    for index, variant in enumerate(variants):
        try:
            built.append(make_blueprint(substrate, **_combined(shared, variant)))
        except ValueError as error:
            raise ValueError(f"In variant {index}: {error}") from error
        built[-1].variant_index = index
        if built[-1].action_set != built[0].action_set:
            raise ValueError(f"The rules add other actions to variant {index} than to variant 0.")
    whole = copy.copy(built[0])
    whole.variants = tuple(built)
    return whole


def _combined(shared: Mapping[str, Any], variant: Mapping[str, Any]) -> dict[str, Any]:
    arguments = dict(shared)
    if any(name in variant for name in _PLAYERS):
        arguments |= dict.fromkeys(_PLAYERS)
    for name, value in variant.items():
        _checks.one_of("argument", name, ARGUMENTS)
        arguments[name] = _merged(shared.get(name), value, _OVERRIDE_DEPTHS.get(name, 0))
    return arguments


def _merged(old: Any, new: Any, depth: int) -> Any:
    if not (depth and hasattr(old, "items") and hasattr(new, "items")):
        return new
    return {**old, **{key: _merged(old.get(key), value, depth - 1) for key, value in new.items()}}


def count_variants(blueprint: Blueprint, asked: str) -> int:
    if not blueprint.variants:
        raise ValueError(f"{asked} needs an env that was built with variants=[...].")
    return len(blueprint.variants)


def checked_variant(blueprint: Blueprint, given: Any) -> int:
    """Returns the index in `reset(variant=)`, which may be an array of one number."""
    last = count_variants(blueprint, "reset(variant=)") - 1
    given = given.item() if np.prod(getattr(given, "shape", 0)) == 1 else given
    return _checks.integer("variant", given, minimum=0, maximum=last)


def padded_worlds(
    pictures: Sequence[np.ndarray], blueprint: Blueprint, stream: int, first: int
) -> np.ndarray:
    """Gives smaller worlds a black border, so that a batch stacks and a video keeps its size.

    `first` is the variant in the first picture.
    """
    maps = [game.settings(stream).ascii_map.split("\n") for game in blueprint.variants]
    sizes = np.array([(len(rows), max(map(len, rows))) for rows in maps])
    cell = pictures[0].shape[0] // sizes[first, 0]
    padded = np.zeros((len(pictures), *(sizes.max(0) * cell), 3), np.uint8)
    for picture, blank in zip(pictures, padded, strict=True):
        blank[: picture.shape[0], : picture.shape[1]] = picture
    return padded


class VariantWeights:
    """Draws an episode's variant, from that episode's seed alone.

    A variant is an option of the reset, so a saved state plays it again whatever the weights.
    """

    def __init__(self, weights: Any, count: int) -> None:
        given = weights.tolist() if hasattr(weights, "tolist") else weights
        values = np.ones(count) if given is None else np.array(given, object)
        numeric = values.shape == (count,) and all(
            isinstance(value, int | float | np.number) for value in values
        )
        if not (numeric and values.min() >= 0 and 0 < values.sum() < np.inf):
            raise ValueError(
                f"variant_weights must be {count} finite numbers, one for each variant, with none "
                f"below 0 and one above; got {weights!r:.100}."
            )
        self.values = tuple(map(float, values))
        *self._bounds, self._total = itertools.accumulate(self.values)

    def draw(self, episode: Episode) -> int:
        digest = hashlib.sha256(f"variant {episode.stream} {episode.index}".encode()).digest()
        share = int.from_bytes(digest[:6]) / 2**48
        return bisect.bisect_right(self._bounds, share * self._total)

    def deal(self, rows: Sequence[int], upcoming: Episodes) -> dict[int, list[int]]:
        """Returns the rows whose next episode plays each variant."""
        by_variant = collections.defaultdict(list)
        for row in rows:
            by_variant[self.draw(upcoming[row])].append(row)
        return by_variant
