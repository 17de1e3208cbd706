"""Measures what the options of docs/experiments.md cost, as ratios to a plain env's step."""

import argparse
import functools
import statistics

import torch
from timing import PANEL, seconds_each, table

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot.observing import extras

CASES = {
    "One env, pixels": ({}, 40),
    "64 envs, pixels": ({"num_envs": 64}, 4),
    "256 envs, tiles": ({"num_envs": 256, "observations": "tiles"}, 4),
}
# They are alike, so all that is measured is having several.
VARIANTS = [{}, {}, {}]
ROUNDS = 25


def stepper(env):
    data = env.reset()

    def step():
        nonlocal data
        data = env.step_and_maybe_reset(env.rand_action(data))[1]

    seconds_each(step, 100)
    return step


def ratio(call, step, times):
    """The two take turns, so that a busy machine slows both."""
    pairs = (seconds_each(call, times) / seconds_each(step, times) for _ in range(ROUNDS))
    return statistics.median(pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", nargs="+", default=[name for name in PANEL if name != "coins"])
    args = parser.parse_args()
    torch.set_num_threads(1)
    header = "Variants, 2 extras", "Variants, 4 extras", "downsample=8", "restore", "snapshot"
    with table("Times a step", *header) as row:
        for label, (options, times) in CASES.items():
            ratios = []
            for name in args.names:
                build = functools.partial(MeltingpotEnv, name, seed=0, num_threads=1, **options)
                step, branching = stepper(build()), build()
                stepper(branching)
                calls = [
                    stepper(build(variants=VARIANTS, extra_observations=extras.NAMES[:2])),
                    stepper(build(variants=VARIANTS, extra_observations=extras.NAMES)),
                    None if "observations" in options else stepper(build(downsample=8)),
                    functools.partial(branching.restore, branching.snapshot()),
                    branching.snapshot,
                ]
                ratios.append([call and ratio(call, step, times) for call in calls])
            means = (c[0] and statistics.geometric_mean(c) for c in zip(*ratios, strict=True))
            row(label, *(f"{mean:.2f}" if mean else "" for mean in means))


if __name__ == "__main__":
    main()
