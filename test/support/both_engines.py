"""Plays the native engine beside the Lua one, and tells where they first differ."""

import collections
import contextlib
import itertools

import numpy as np
import players
import reference
import torch

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot.errors import LuaError

OPTIONS = {"observations": "tiles", "events": True, "truncate": True, "prefetch": False}
PICTURE_EVERY = 25
COMPARED = set()  # The kinds of event on which the engines have agreed, for `make coverage`.


def compare(game, frames, *, seed=0, style="mixed", script=(), **options):
    """Plays `frames` frames across resets, and returns how often each event happened.

    `script` gives the first frames' actions. `style` is one of `players.STYLES`, or a function
    from the env and its last output to the actions. An error in the rules must come on both
    engines in the same frame, and counts as the event "LuaError".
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
                return seen
            else:
                action = next(script, None)
                action = torch.as_tensor(policy(native, ours) if action is None else action).long()
                ours, theirs = _step(native, ours, action), _step(lua, theirs, action)
            where = f"at frame {lua.num_cycles} of the episode with seed {lua.episode_seed}"
            assert (ours is None) == (theirs is None), f"only one engine raised {where}"
            if ours is None:
                seen["LuaError"] += 1
                if frame > frames:
                    return seen
                continue
            _assert_same(native, ours, lua, theirs, where, frame % PICTURE_EVERY == 0)
            names = [name for name, _ in native.events()]
            seen.update(names)
            COMPARED.update(names)
            seen["any reward"] += bool(ours.get(("agents", "reward"), torch.zeros(1)).any())
            seen["ending"] += bool(ours["done"])


def _step(env, data, action):
    with contextlib.suppress(LuaError):
        return env.step(data.set(("agents", "action"), action))["next"]


def _assert_same(native, ours, lua, theirs, where, with_pictures):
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
