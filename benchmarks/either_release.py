"""Prints one timing, in seconds, of whichever torchrl_envs_ext is first on the path."""

import sys
import time

import numpy as np


def frame(name):
    """One frame of release 0.1.0's tuned Lua, once its JIT is warm. Nothing is drawn or reset."""
    from torchrl_envs_ext.meltingpot.blueprint import Blueprint
    from torchrl_envs_ext.meltingpot.game import Game

    from torchrl_envs_ext.meltingpot.wiring import Wanted
    from torchrl_envs_ext.protocol import Episode

    game = Game(Blueprint(name), Wanted(only=()))
    game.reset(Episode(0, 0))
    assert game.world.tuning
    choices, times = len(game.blueprint.action_set), []
    for actions in np.random.default_rng(0).integers(choices, size=(1000, game.players)):
        controls, start = game._wiring.controls(actions), time.perf_counter()
        running = game.world.advance(controls)
        times.append(time.perf_counter() - start)
        if not running:
            break
    return np.mean(times[len(times) // 5 :])


def build(name, **options):
    """An env and its first reset, after the imports."""
    from torchrl_envs_ext import MeltingpotEnv

    assert name in MeltingpotEnv.available_envs
    start = time.perf_counter()
    MeltingpotEnv(name, seed=0, observations="tiles", **options).reset()
    return time.perf_counter() - start


def build_many(name):
    return build(name, num_envs=256)


if __name__ == "__main__":
    print({job.__name__: job for job in (frame, build, build_many)}[sys.argv[1]](sys.argv[2]))
