"""Measures tiles against pixels: stored size, and drawing on one core.

The peer is dmlab2d's own `observation("N.RGB")`, which runs the level's stock view code.
Its world is built by this package, since the stock builder would take minutes.
"""

import argparse
import statistics
import time

import numpy as np
import torch
from timing import PANEL, seconds_each

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot.lab2d.world import World
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint

VIEWS = 1024
TILES = ("agents", "observation", "TILES")


def stored_bytes(steps):
    """Returns the size of one step with its "next", as a replay buffer stores it."""
    return sum(leaf.nbytes for leaf in steps[0].values(True, True))


def seconds(call):
    return statistics.median(seconds_each(call, 1) for _ in range(9))


def engine_seconds(name):
    """Times the engine's drawing alone, with random play between the views."""
    blueprint = Blueprint(name, None, None)
    world, players = World(blueprint.settings(0), 0), len(blueprint.roles)
    engine = world.lab
    specs = [engine.action_discrete_spec(n) for n in engine.action_discrete_names()]
    low, high = ([spec[bound] for spec in specs] for bound in ("min", "max"))
    random, total = np.random.default_rng(0), 0.0
    for view in range(VIEWS):
        if view % players == 0:
            world.advance(random.integers(low, high, endpoint=True, dtype=np.intc))
        key = f"{view % players + 1}.RGB"
        start = time.perf_counter()
        engine.observation(key)
        total += time.perf_counter() - start
    return total


def measure(name):
    env = MeltingpotEnv(name, seed=0, prefetch=False)
    rgb_bytes = stored_bytes(env.rollout(1))
    env.close()
    env = MeltingpotEnv(name, seed=0, prefetch=False, observations="tiles")
    steps = env.rollout(-(-VIEWS // len(env.agent_names)), break_when_any_done=False)
    renderer = env.tile_renderer()
    env.close()
    tile_bytes = stored_bytes(steps)
    batch = steps[TILES].flatten(0, 1)[:VIEWS]
    engine, ours = (
        1e6 * s / VIEWS for s in (engine_seconds(name), seconds(lambda: renderer(batch)))
    )
    return [rgb_bytes / 1e3, tile_bytes / 1e3, rgb_bytes / tile_bytes, engine, ours, engine / ours]


def table(columns, rows):
    """Prints rows of two groups of three: the peer, ours, and their ratio."""
    means = [statistics.geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    print("| Substrate |", " | ".join(columns), "|")
    print("| --- |" + " ---: |" * len(columns))
    for name, row in {**rows, "**geometric mean**": means}.items():
        cells = (f"{v:.2f}x" if i % 3 == 2 else f"{v:.1f}" for i, v in enumerate(row))
        print(f"| {name} |", " | ".join(cells), "|")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("substrates", nargs="*", default=PANEL)
    names = parser.parse_args().substrates
    torch.set_num_threads(1)
    torch.manual_seed(0)
    results = {name: measure(name) for name in names}
    columns = ["RGB kB/step", "Tiles kB/step", "Ratio", "Engine µs/view", "Ours µs/view", "Ratio"]
    table(columns, results)


if __name__ == "__main__":
    main()
