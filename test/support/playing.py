"""Plays our env beside the reference, with actions that make things happen."""

import collections
import functools
import itertools

import numpy as np
import players
import reference
import torch

from torchrl_envs_ext import MeltingpotEnv


class TileAudit:
    """Checks that tiles draw the pictures, and tell apart no cells that look alike."""

    def __init__(self, env):
        self.renderer, self.seen = env.tile_renderer(), {}

    def check(self, tiled, pictured):
        for path in ((), ("agents", "observation")):
            tiles, pixels = tiled[(*path, "TILES")], pictured[(*path, "RGB")]
            assert torch.equal(self.renderer(tiles), pixels)
            stacks = tiles.flatten(0, -2).unique(dim=0)
            looks = self.renderer(stacks[:, None, None])
            for stack, look in zip(stacks.tolist(), looks.numpy(), strict=True):
                assert self.seen.setdefault(look.tobytes(), stack) == stack


def compare(game, seed, lengths, script=(), tiles=True, engine="auto", **arguments):
    """Plays one episode per entry of `lengths` (None: to its end); returns the events seen."""
    make = functools.partial(MeltingpotEnv, game, seed=seed, engine=engine, **arguments)
    env, tiled = make(), make(observations="tiles") if tiles else None
    audit = tiled and TileAudit(tiled)
    random_actions = players.lively_actions(env.action_names, len(env.agent_names), seed)
    actions, seen = itertools.chain(script, random_actions), collections.Counter()
    for length in lengths:
        data, twin = env.reset(), tiled and tiled.reset()
        stock = reference.build(game, seed=seed, episode_seed=env.episode_seed, **arguments)
        timestep = stock.reset()
        for frame in itertools.count():
            reference.assert_frame(data, timestep, f"at frame {frame}")
            events = reference.plain_events(env.events())
            assert events == reference.plain_events(stock.events()), f"events at frame {frame}"
            seen.update(name for name, _ in events)
            seen["any reward"] += bool(np.any(timestep.reward))
            if tiled and frame % 16 == 0:
                audit.check(twin, data)
            if frame == length or timestep.last():
                break
            action = torch.as_tensor(next(actions))
            data = env.step(data.set(("agents", "action"), action))["next"]
            twin = tiled and tiled.step(twin.set(("agents", "action"), action))["next"]
            timestep = stock.step(action.tolist())
        stock.close()
    env.close()
    return seen
