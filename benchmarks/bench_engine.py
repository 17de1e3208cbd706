"""Measures the native engine without TorchRL. docs/performance.md gives the method.

`rules` and `building` compare it with stock's Lua, and need the stock dm-meltingpot package.
"""

import argparse
import functools
import json
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import torch
from timing import EPISODE, PANEL, table

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.census import take_census
from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD, ObservationOptions
from torchrl_envs_ext.meltingpot.native.batch import NativeBatch
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import Episode, Episodes, RowConfig, StepArrays


@functools.cache
def stock_lua(name):
    command = [sys.executable, Path(__file__).with_name("stock_lua.py"), name]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed.splitlines()[-1])  # The Lua prints its warnings before it.


def in_a_fork(function, *arguments):
    """Keeps the games that it compiles out of this process's caches."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def build_seconds(name, rows):
    start = time.process_time()
    with MeltingpotEnv(name, seed=0, observations="tiles", num_envs=rows) as env:
        env.reset()
        return time.process_time() - start


def engine_seconds(name, rows, clock, threads=1, observations=None, frames=EPISODE):
    """Returns the seconds of one row's step, with the resets that fall due and a first one."""
    blueprint = Blueprint(name)
    atlas = take_census(blueprint, "native") if observations == "tiles" else None
    batch = NativeBatch(blueprint, ObservationOptions(atlas), threads)
    episodes = Episodes.of(Episode(0, index) for index in range(rows))
    batch.start(episodes, RowConfig())
    fields, shape = batch.layout().observations, (rows, len(blueprint.roles))
    out = {key: np.ones((rows, *field.shape), field.dtype) for key, field in fields.items()}
    actions, counters = np.zeros(shape, np.int64), (np.zeros(rows, t) for t in (np.int64, np.uint8))
    arrays = StepArrays({ACTION: actions}, {REWARD: np.zeros(shape)}, *counters)
    drawn = np.random.default_rng(0).integers(len(blueprint.action_set), size=(frames, *shape))
    everyone = np.ones(rows, np.bool_)

    def play():
        start, failures = clock(), batch.reset(everyone, episodes)
        for actions[...] in drawn:
            failures |= batch.step(everyone, arrays)
            if np.count_nonzero(arrays.endings):
                failures |= batch.reset(arrays.endings != 0, episodes)
            if observations:
                failures |= batch.observe(everyone, out)
        assert not failures, failures
        return (clock() - start) / frames / rows

    return min(play() for _ in range(3))


def rules(args):
    with table("Substrate", "Stock's Lua (µs)", "Native (µs)", "Ratio") as row:
        for name in args.names:
            theirs = stock_lua(name)["frame"]
            ours = in_a_fork(engine_seconds, name, 16, time.process_time)
            row(name, f"{theirs * 1e6:.0f}", f"{ours * 1e6:.2f}", theirs / ours)


def building(args):
    catalogue.substrates()  # Imports the configs, as stock has by the time that it is timed.
    with table("Substrate", "Stock's Lua (s)", "One env (s)", "Ratio", "256 envs (s)") as row:
        for name in args.names:
            theirs = stock_lua(name)["build"]
            ours, many = (in_a_fork(build_seconds, name, rows) for rows in (None, 256))
            row(name, f"{theirs:.2f}", f"{ours:.2f}", theirs / ours, f"{many:.2f}")


def threads(args):
    cases = {"Rules": (256, None), "Tiles": (256, "tiles"), "Pixels": (64, "rgb")}
    with table(
        "Substrate", *(f"{c}{unit}" for c in cases for unit in (" (µs)", ", 2 threads"))
    ) as row:
        for name in args.names:
            cells = []
            for rows, form in cases.values():
                one, two = (
                    engine_seconds(name, rows, time.perf_counter, n, form, 200) for n in (1, 2)
                )
                cells += [f"{one * 1e6:.1f}", one / two]
            row(name, *cells)


def memory(args):
    process = psutil.Process()
    before = peak = process.memory_info().rss
    with MeltingpotEnv("commons_harvest__open", seed=0, num_envs=4096, observations="tiles") as env:
        data = env.reset()
        for _ in range(EPISODE + 100):
            _, data = env.step_and_maybe_reset(env.rand_action(data))
            peak = max(peak, process.memory_info().rss)
    with table("4,096 envs with tiles, 1,100 steps", "MB") as row:
        row("the whole process, at most", f"{peak / 1e6:.0f}")
        row("of that, before the env was built", f"{before / 1e6:.0f}")


def main():
    parts = {part.__name__: part for part in (rules, building, threads, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--names", nargs="+", default=PANEL, help='substrates, or "all"')
    args = parser.parse_args()
    if args.names == ["all"]:
        args.names = catalogue.substrates()
    torch.set_num_threads(1)
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
