"""Measures CrafterEnv beside raw Crafter, with random actions.

The contenders take turns, so that a change in the machine's load meets them all.
"""

import argparse
import contextlib
import statistics
import time

import crafter
import numpy as np
import torch

from torchrl_envs_ext import CrafterEnv

CONTENDERS = {
    "`CrafterEnv()`": {},
    "`size=84, grayscale=True, frame_stack=4`": {"size": 84, "grayscale": True, "frame_stack": 4},
    '`goals="oracle"`': {"goals": "oracle"},
    "`num_envs=2, num_workers=2`": {"num_envs": 2, "num_workers": 2},
    "`num_envs=16, num_workers=2`": {"num_envs": 16, "num_workers": 2},
}


def play_raw(clock):
    """Yields the frames of each step, and the seconds of the reset that followed it."""
    env, rng = crafter.Env(seed=0), np.random.default_rng(0)
    env.reset()
    while True:
        done = env.step(rng.integers(17))[2]
        start = clock()
        if done:
            env.reset()
        yield 1, clock() - start


def play_ours(env, clock):
    data, resetting = env.reset(), 0.0
    reset = env.reset

    def timed_reset(*args, **kwargs):
        nonlocal resetting
        start = clock()
        result = reset(*args, **kwargs)
        resetting += clock() - start
        return result

    env.reset = timed_reset
    while True:
        resetting = 0.0
        _, data = env.step_and_maybe_reset(data.set("action", torch.randint(17, env.batch_size)))
        yield env.batch_size.numel(), resetting


def measure(player, seconds, clock):
    """Returns frames a second, with and without the resets."""
    frames, resetting, start = 0, 0.0, clock()
    for played, lost in player:
        frames, resetting = frames + played, resetting + lost
        if (elapsed := clock() - start) >= seconds:
            return frames / elapsed, frames / (elapsed - resetting)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0, help="the length of a turn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; no workers")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    torch.set_num_threads(1)
    torch.manual_seed(0)

    with contextlib.ExitStack() as stack:
        players = {"Raw `crafter.Env()`": play_raw(clock)}
        for name, options in CONTENDERS.items():
            if not (args.cpu_time and "num_workers" in options):
                env = stack.enter_context(contextlib.closing(CrafterEnv(seed=0, **options)))
                players[name] = play_ours(env, clock)
        for player in players.values():
            next(player)  # The first reset loads Numba's code.
        rounds = [
            [measure(player, args.seconds, clock) for player in players.values()]
            for _ in range(args.rounds)
        ]

    rates = [
        [statistics.mean(column) for column in zip(*turns, strict=True)]
        for turns in zip(*rounds, strict=True)
    ]
    print("| Env | Frames/s | Against raw | Frames/s between resets | Against raw |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name, row in zip(players, rates, strict=True):
        cells = (
            f"{rate:,.0f} | {rate / raw:.1f}x" for rate, raw in zip(row, rates[0], strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
