"""Prints one timing, in seconds, of whichever torchrl_envs_ext is first on the path."""

import json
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


def evaluation(arguments):
    """One `evaluate`, after a short one. Returns the seconds, and each episode's results too."""
    import torch
    from tensordict.nn import TensorDictSequential

    from torchrl_envs_ext import evaluate, load_policy

    options = json.loads(arguments)
    policy = load_policy(options.pop("checkpoint"))
    if options.pop("wrapped"):
        renderer, policy = policy.tile_renderer, TensorDictSequential(policy)
        vars(policy)["tile_renderer"] = renderer
    clock = time.perf_counter
    if options["num_workers"] == 0:
        clock = time.process_time
        torch.set_num_threads(1)
    evaluate(policy, options["scenarios"], episodes=1, max_steps=2, num_workers=0, progress=False)
    start = clock()
    table = evaluate(policy, **options, progress=False).episodes
    return clock() - start, table["steps"].tolist(), table["focal_player_returns"].tolist()


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (frame, build, build_many, evaluation)}
    print(json.dumps(jobs[sys.argv[1]](sys.argv[2])))
