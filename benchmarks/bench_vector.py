"""The vector envs against SuperSuit's stack over stock Melting Pot, with random actions.

Needs stock dm-meltingpot, pygame, and the peers:

    pip install --no-deps --target build/peers supersuit==3.11.0 tinyscaler==1.2.8 shimmy==2.0.0
    PYTHONPATH=build/peers python benchmarks/bench_vector.py

Shimmy holds stock's PettingZoo wrapper up to 2.0.0. SuperSuit is timed in this process and on
one process a core, and the faster counts. Each figure is a game's step, with a thousandth of a
reset. Stock also draws the world's picture, which Shimmy drops and ours leave out. The TorchRL
env's own `step`, with the same observations, shows what an adapter adds.
"""

import argparse
import contextlib
import multiprocessing

import meltingpot.substrate  # noqa: F401  Shimmy expects it to be imported.
import numpy as np
import supersuit
import torch
from shimmy.meltingpot_compatibility import MeltingPotCompatibilityV0
from timing import EPISODE, STEPS, Timing, seconds_each, table

from torchrl_envs_ext import MeltingpotEnv, gymnasium_vector_env, sb3_vec_env
from torchrl_envs_ext.pool.cores import usable_cores

WARM_UP = 10


def microseconds(reset, step, actions, games):
    reset()
    remaining = iter(actions)
    seconds_each(lambda: step(next(remaining)), WARM_UP)
    stepping = seconds_each(lambda: step(next(remaining)), len(actions) - WARM_UP)
    return Timing(stepping, seconds_each(reset, 1)).end_to_end / EPISODE / games * 1e6


def draw(choices, *shape):
    return np.random.default_rng(0).integers(choices, size=shape)


def as_rows(envs, choices, games, steps):
    with contextlib.closing(envs):
        return microseconds(envs.reset, envs.step, draw(choices, steps, envs.num_envs), games)


def supersuit_stack(name, choices, games, steps, processes):
    with contextlib.closing(MeltingPotCompatibilityV0(substrate_name=name)) as game:
        rows = supersuit.pettingzoo_env_to_vec_env_v1(game)
        return as_rows(supersuit.concat_vec_envs_v1(rows, games, processes), choices, games, steps)


def torchrl_step(name, games):
    """Returns the time, and the number of actions."""
    with MeltingpotEnv(name, num_envs=games, seed=0, world_rgb=False) as env:
        choices, blank = len(env.action_names), env.full_action_spec.zero()
        actions = torch.from_numpy(draw(choices, STEPS, games, len(env.agent_names)))
        steps = [blank.copy().set(("agents", "action"), each) for each in actions]
        return microseconds(env.reset, lambda data: env.step(data.copy()), steps, games), choices


def measure(name, args):
    games, cores = args.num_envs, usable_cores()
    direct, choices = torchrl_step(name, games)
    peer = min(supersuit_stack(name, choices, cores, args.peer_steps, n) for n in (0, cores))
    ours = [
        as_rows(factory(name, games, seed=0, observations=observations), choices, games, STEPS)
        for factory, observations in (
            (gymnasium_vector_env, "rgb"),
            (sb3_vec_env, "rgb"),
            (gymnasium_vector_env, "tiles"),
        )
    ]
    return [*(f"{time:.1f}" for time in (peer, direct, *ours)), *(peer / time for time in ours)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    default = ["collaborative_cooking__cramped", "commons_harvest__open", "clean_up"]
    parser.add_argument("substrates", nargs="*", default=default)
    parser.add_argument("--num-envs", type=int, default=64, help="SuperSuit gets one game a core")
    parser.add_argument("--peer-steps", type=int, default=200)
    args = parser.parse_args()
    # Importing TorchRL chose "spawn", with which each of SuperSuit's workers imports TensorFlow.
    multiprocessing.set_start_method("fork", force=True)
    # All is measured before anything is printed, since stock Melting Pot logs a lot.
    results = {name: measure(name, args) for name in args.substrates}
    print(f"Microseconds for one game's step, among {args.num_envs} games; then the speed-ups.")
    ours = ("Gymnasium", "SB3", "Gymnasium, tiles")
    with table("Substrate", "SuperSuit", "TorchRL", *ours, *ours) as row:
        for name, cells in results.items():
            row(name, *cells)


if __name__ == "__main__":
    main()
