"""Plays our env beside the reference, with actions that make things happen."""

import collections
import itertools

import numpy as np
import reference
import torch

from torchrl_envs_ext import MeltingpotEnv


def lively_actions(names, players, seed):
    """Yields actions that walk far, turn now and then, and use every other action a lot."""
    rng = np.random.default_rng(seed)
    moves = np.array([name.startswith(("FORWARD", "BACKWARD", "STEP", "TURN")) for name in names])
    while True:
        weights = rng.dirichlet(np.full(len(names), 0.7), players)
        weights[:, names.index("FORWARD")] += 0.3
        weights[:, ~moves] *= rng.choice([0.1, 1.0, 2.0], (players, 1))
        bounds = (weights / weights.sum(1, keepdims=True)).cumsum(1)[:, :-1]
        for _ in range(25):
            yield torch.from_numpy((rng.random((players, 1)) > bounds).sum(1))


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


def compare(game, seed, lengths, script=(), tiles=True, **arguments):
    """Plays one episode per entry of `lengths` (None: to its end); returns the events seen."""
    env = MeltingpotEnv(game, seed=seed, **arguments)
    tiled = MeltingpotEnv(game, seed=seed, observations="tiles", **arguments) if tiles else None
    audit = tiled and TileAudit(tiled)
    random_actions = lively_actions(env.action_names, len(env.agent_names), seed)
    actions, seen = itertools.chain(script, random_actions), collections.Counter()
    for length in lengths:
        data, twin = env.reset(), tiled and tiled.reset()
        stock = reference.build(game, seed=seed, episode_seed=env.episode_seed, **arguments)
        timestep = stock.reset()
        for frame in itertools.count():
            reference.assert_frame(data, timestep, f"at frame {frame}")
            events = reference.plain_events(env._local_simulator.events())
            assert events == reference.plain_events(stock.events()), f"events at frame {frame}"
            seen.update(name for name, _ in events)
            seen["any reward"] += bool(np.any(timestep.reward))
            if tiled and frame % 16 == 0:
                audit.check(twin, data)
            if frame == length or timestep.last():
                break
            action = next(actions)
            data = env.step(data.set(("agents", "action"), action))["next"]
            twin = tiled and tiled.step(twin.set(("agents", "action"), action))["next"]
            timestep = stock.step(action.tolist())
        stock.close()
    env.close()
    return seen
