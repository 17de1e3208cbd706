"""Plays the native engine beside the Lua one, and tells where they first differ."""

import collections
import itertools
import re

import numpy as np
import players
import reference
import torch

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot.errors import LuaError

OPTIONS = {"observations": "tiles", "events": True, "truncate": True, "prefetch": False}
PICTURE_EVERY = 25
COMPARED = set()  # The kinds of event on which the engines have agreed, for `make coverage`.


class BothRaised(AssertionError):
    """The rules failed on both engines in one frame, where the game was meant to play."""


def compare(game, frames, *, seed=0, style="mixed", script=(), raises=None, **options):
    """Plays `frames` frames across resets, and returns how often each event happened.

    `script` gives the first frames' actions. `style` is one of `players.STYLES`, or a function
    from the env and its last output to the actions.

    With `raises`, the rules must instead fail within those frames, on both engines in the same
    one, and the native engine's message must match it. Play ends with the reset after that.
    """
    options = {**OPTIONS, "seed": seed, **options}
    with (
        MeltingpotEnv(game, engine="native", **options) as native,
        MeltingpotEnv(game, engine="lua", **options) as lua,
    ):
        assert native.tile_names == lua.tile_names
        assert torch.equal(native.tile_renderer().sprites, lua.tile_renderer().sprites)
        policy = style if callable(style) else players.policy(style, native, seed)
        script, seen, ours = iter(script), collections.Counter(), None
        for frame in itertools.count():
            if ours is None or ours["done"]:
                ours, theirs = native.reset(), lua.reset()
            elif frame > frames:
                assert raises is None, f"neither engine raised in {frames} frames"
                return seen
            else:
                action = next(script, None)
                action = torch.as_tensor(policy(native, ours) if action is None else action).long()
                ours, theirs = step(native, ours, action), step(lua, theirs, action)
            where = f"at frame {lua.num_cycles} of the episode with seed {lua.episode_seed}"
            if errors := [each for each in (ours, theirs) if isinstance(each, LuaError)]:
                assert len(errors) == 2, f"only one engine raised {where}: {errors[0]}"
                if raises is None:
                    raise BothRaised(f"both engines raised {where}: {ours}")
                assert re.search(raises, str(ours)), f"both engines raised something else: {ours}"
                assert_same(native, native.reset(), lua, lua.reset(), "after the error", True)
                return seen
            assert_same(native, ours, lua, theirs, where, frame % PICTURE_EVERY == 0)
            names = [name for name, _ in native.events()]
            seen.update(names)
            COMPARED.update(names)
            seen["any reward"] += bool(ours.get(("agents", "reward"), torch.zeros(1)).any())
            seen["ending"] += bool(ours["done"])


def step(env, data, action):
    try:
        return env.step(data.set(("agents", "action"), action))["next"]
    except LuaError as error:
        return error


def assert_same(native, ours, lua, theirs, where, with_pictures):
    events = [reference.plain_events(env.events()) for env in (native, lua)]
    assert repr(events[0]) == repr(events[1]), f"events differ {where}: {events}"
    assert set(ours.keys(True, True)) == set(theirs.keys(True, True))
    for key, value in sorted(ours.items(True, True), key=lambda item: item[0] != "TILES"):
        own, other = value.numpy(), theirs[key].numpy()
        assert (own.shape, own.dtype) == (other.shape, other.dtype), key
        if own.tobytes() != other.tobytes():
            raise AssertionError(f"{key} differs {where}: {_difference(native, key, own, other)}")
    if with_pictures:
        for player in (None, native.num_cycles % len(native.agent_names)):
            assert torch.equal(native.render(player), lua.render(player)), f"pixels differ {where}"


def _difference(env, key, own, other):
    if "TILES" not in key:
        return f"native {own.tolist()}, Lua {other.tolist()}"
    names = np.array(env.tile_names)
    return "; ".join(
        f"cell {cell.tolist()}: native {names[own[*cell]]}, Lua {names[other[*cell]]}"
        for cell in np.argwhere((own != other).any(-1))[:6]
    )
