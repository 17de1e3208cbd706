"""Compares the game that a policy was trained on with the one that it is to play."""

from __future__ import annotations

import collections
import functools
import types
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.bots.policy_traits import PolicyTraits
from torchrl_envs_ext.meltingpot.census import take_census
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.tiles.atlas import Atlas

_SPRITES_NAMED = 5


def check_actions(traits: PolicyTraits, blueprint: Blueprint) -> None:
    """Refuses a `PlayerPolicy` whose action indices mean other things in this game."""
    if traits.game is None or traits.outputs is None:
        return
    traits.game.check_rules(
        blueprint.rules.digest if blueprint.rules else None, f"The policy {traits.name!r}"
    )
    trained, here = traits.game.action_names, blueprint.action_names
    if trained is None and (stock := _stock_game(traits)):
        trained = tuple(catalogue.action_names(catalogue.get_config(stock)))
    if trained is None or traits.outputs > len(trained):
        fits, own = traits.outputs == len(here) and trained is None, f"{traits.outputs} actions"
    else:
        fits, own = _same_actions(trained, blueprint), f"the actions {', '.join(trained)}"
    if not fits:
        raise ValueError(
            f"The policy {traits.name!r} was trained on {_trained_on(traits)}, with {own}. It "
            f"cannot play {blueprint.label}, whose {len(here)} actions are {', '.join(here)}. "
            "Train it on this game, or wrap it in a policy that translates its actions."
        )


def check_sprites(traits: PolicyTraits, blueprint: Blueprint, engine: str) -> None:
    """Warns if this game can show sprites that the policy's own could not."""
    stock = _stock_game(traits)
    if traits.reads_tiles and traits.atlas:
        known = traits.atlas
        outcome = "It has no tile id for them, and is given the most similar sprite that it knows."
    elif "RGB" in traits.wanted and stock and blueprint.name not in (None, stock):
        known, outcome = _stock_atlas(stock, engine), "It has never seen them."
    else:
        return
    pixels, shown = {sprite.tobytes() for sprite in known.sprites}, take_census(blueprint, engine)
    pairs = zip(shown.names, shown.sprites, strict=True)
    if new := [name for name, sprite in pairs if sprite.tobytes() not in pixels]:
        listed = ", ".join(new[:_SPRITES_NAMED]) + ", ..." * (len(new) > _SPRITES_NAMED)
        # A population's members get one and the same text, which Python shows once.
        whose = "A policy" if stock else f"The policy {traits.name!r}"
        warnings.warn(
            f"{whose} that was trained on {_trained_on(traits)} plays {blueprint.label}, which "
            f"here has {len(new)} other sprites ({listed}). {outcome}",
            stacklevel=1,
        )


def _stock_game(traits: PolicyTraits) -> str | None:
    name = traits.game and traits.game.substrate
    return name if name in catalogue.substrates() else None


def _trained_on(traits: PolicyTraits) -> str:
    return (
        traits.game and (traits.game.substrate or traits.game.folder)
    ) or "a game that it does not name"


@functools.cache
def _stock_atlas(substrate: str, engine: str) -> Atlas:
    return take_census(Blueprint(substrate), engine)


def _same_actions(trained: Sequence[str], blueprint: Blueprint) -> bool:
    """An action is named by its config's constant or, in a copy of that, by what it presses."""
    # A policy from the game without the user's rules leaves their actions alone.
    if len(blueprint.action_names) - len(trained) not in (0, len(blueprint.added_actions)):
        return False
    actions = zip(trained, blueprint.action_names, _presses(blueprint.action_set), strict=False)
    return all(
        old in (name, presses) or presses in _stock_presses().get(old, ())
        for old, name, presses in actions
    )


def _presses(action_set: Sequence[Mapping[str, Any]]) -> list[str]:
    return catalogue.action_names(types.SimpleNamespace(action_set=list(map(dict, action_set))))


@functools.cache
def _stock_presses() -> Mapping[str, set[str]]:
    """Returns what the stock configs' actions of each name press."""
    found = collections.defaultdict(set)
    for config in map(catalogue.get_config, catalogue.substrates()):
        names = catalogue.action_names(config)
        for name, presses in zip(names, _presses(config.action_set), strict=True):
            found[name].add(presses)
    return found
