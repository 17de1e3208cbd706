"""Measures MeltingpotEnv and its peers in turn. docs/performance.md gives the method.

Needs the stock dm-meltingpot package, for the peers.
"""

import argparse
import contextlib
import functools
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import torch
import torchrl.collectors
import torchrl.envs
from timing import BATCH, EPISODE, PANEL, in_collector, seconds_each, table

from torchrl_envs_ext import Collector, MeltingpotEnv, _engine
from torchrl_envs_ext.meltingpot import catalogue

THEIRS = torchrl.collectors.Collector
# The rows, the observations, and the options that TorchRL's Collector gets.
CASES = {
    "One env, pixels": (None, "rgb", {}),
    "64 envs, pixels": (64, "rgb", {"return_same_td": True}),
    "256 envs, tiles": (256, "tiles", {}),
}
OPAQUE = "One env, a policy that is shown the pixels"


@contextlib.contextmanager
def quiet():
    """Keeps the stock Lua's warnings, which bypass sys.stdout, out of the tables."""
    sys.stdout.flush()
    saved = os.dup(1)
    with open(os.devnull, "w") as null:
        os.dup2(null.fileno(), 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def incumbent(name):
    return torchrl.envs.MeltingpotEnv(name)


def with_a_reset(env, steps):
    """Whole episodes would take the incumbent too long, so its reset is timed apart."""
    step = in_collector(THEIRS, env, steps, length=min(steps, BATCH), warm_up=1)
    reset = seconds_each(env.reset, 1) / env.batch_size.numel()
    env.close()
    return step + reset / EPISODE


def in_async_pool(name, workers, steps):
    """No Collector drives an AsyncEnvPool asynchronously, so it gets a bare loop."""
    pool = torchrl.envs.AsyncEnvPool(
        [functools.partial(incumbent, name)] * workers, backend="multiprocessing", exchange="auto"
    )
    action = pool.full_action_spec["agents", "action"][0]

    def send(rows):
        rows = rows.exclude("next").set(("agents", "action"), action.rand((len(rows),)))
        pool.async_step_and_maybe_reset_send(rows)

    pool.async_reset_send(env_index=list(range(workers)))
    send(pool.async_reset_recv(min_get=workers))
    start, sent, received = time.perf_counter(), workers, 0
    while received < sent:
        _, rows = pool.async_step_and_maybe_reset_recv()
        received += len(rows)
        if sent < steps * workers:
            send(rows)
            sent += len(rows)
    step = (time.perf_counter() - start) / received
    reset = seconds_each(pool.reset, 1)
    pool.shutdown()
    return step + reset / workers / EPISODE


def incumbent_best(name, args):
    with quiet():
        make = functools.partial(incumbent, name)
        alone = with_a_reset(make(), args.peer_steps)
        parallel = torchrl.envs.ParallelEnv(args.workers, make, mp_start_method="fork")
        pooled = with_a_reset(parallel, args.peer_steps)
        return min(alone, pooled, in_async_pool(name, args.workers, args.peer_steps))


def build(name, rows, observations, args, steps=EPISODE):
    options = {"num_envs": rows, "num_threads": args.workers, "observations": observations}
    return MeltingpotEnv(name, seed=0, max_steps=steps, **options)


def memset(env, threads):
    """Returns the seconds to fill one env-step's share of a batch: a step and its "next"."""
    rows = env.batch_size.numel()
    size = 2 * BATCH * env.observation_spec.zero().bytes()
    blocks = [np.array_split(np.ones(size, np.uint8), min(threads, rows)) for _ in range(2)]
    with ThreadPoolExecutor(threads) as pool:

        def fill():
            for parts in blocks:
                list(pool.map(lambda part: part.fill(2), parts))

        return min(seconds_each(fill, 1) for _ in range(3)) / (2 * BATCH * rows)


def opaque_policy(env):
    """A collector cannot tell what this reads, so it has to show it everything."""
    return {"policy": lambda data: env.rand_action(data), "trust_policy": True}


def collectors(args):
    cases = CASES | {OPAQUE: CASES["One env, pixels"]}
    results = {case: [] for case in cases}
    for name in args.names:
        peer = incumbent_best(name, args)
        for case, (rows, observations, options) in cases.items():
            with build(name, rows, observations, args) as env:
                policy = opaque_policy(env) if case == OPAQUE else {}
                theirs = in_collector(THEIRS, env, EPISODE, **policy, **options)
                ours = in_collector(Collector, env, EPISODE, **policy)
                results[case].append((name, peer, theirs, ours, memset(env, args.workers)))
    times = ["Incumbent (µs)", "TorchRL's (µs)", "Ours (µs)", "`memset` (µs)"]
    for case, lines in results.items():
        with table(case, *times, "TorchRL's", "Ours", "`memset`") as row:
            for name, peer, *seconds in lines:
                shown = (f"{each * 1e6:.1f}" for each in (peer, *seconds))
                row(name, *shown, *(peer / each for each in seconds))


def scaling(args):
    """Batches of equal size, and short episodes, since 4,096 long ones take minutes."""
    with table("Substrate", "256 envs (µs)", "4,096 envs (µs)", "4,096 is faster by") as row:
        for name in args.names:
            seconds = []
            for rows in 256, 4096:
                with build(name, rows, "tiles", args, 96) as env:
                    seconds.append(in_collector(Collector, env, 96, length=3 * 4096 // rows))
            row(name, *(f"{each * 1e6:.2f}" for each in seconds), seconds[0] / seconds[1])


def serial_share(args):
    """On one thread: the time outside the engine's calls, which more threads cannot shorten."""
    inside = [0.0]

    def timed(method):
        def call(*given, **options):
            start = time.perf_counter()
            try:
                return method(*given, **options)
            finally:
                inside[0] += time.perf_counter() - start

        return call

    def share(name, rows):
        env = MeltingpotEnv(name, seed=0, num_envs=rows, num_threads=1, observations="tiles")
        collector = Collector(env, frames_per_batch=20 * rows)
        seconds_each(collector.next, 2)
        inside[0], count = 0.0, max(4096 // rows, 2)
        batch = seconds_each(collector.next, count)
        collector.shutdown()
        return 1 - inside[0] / count / batch

    calls = {name: timed(getattr(_engine.Batch, name)) for name in ("step", "reset", "observe")}
    with (
        mock.patch.multiple(_engine.Batch, **calls),
        table("Envs", "Serial share", "16 cores", "64 cores") as row,
    ):
        for rows in 256, 4096:
            serial = statistics.median(share(name, rows) for name in args.names)
            row(
                rows,
                f"{serial:.1%}",
                *(f"{1 / (serial + (1 - serial) / n):.1f}x" for n in (16, 64)),
            )


def survey(args):
    """A quicker look at many substrates, against the incumbent's one env."""
    ratios = {}
    with table("Substrate", *CASES) as row:
        for name in args.names:
            with quiet():
                peer = with_a_reset(incumbent(name), args.peer_steps)
            ratios[name] = []
            for rows, observations, _ in CASES.values():
                with build(name, rows, observations, args, 200) as env:
                    ratios[name].append(peer / in_collector(Collector, env, 200, length=20))
            row(name, *ratios[name])
    if args.plot:
        plot(ratios, args.plot)


def plot(ratios, path):
    from matplotlib.figure import Figure

    names = sorted(ratios, key=lambda name: ratios[name][-1])
    figure = Figure(figsize=(9, 1 + 0.17 * len(names)), layout="constrained")
    axes = figure.subplots()
    for index, case in enumerate(CASES):
        axes.scatter([ratios[name][index] for name in names], names, s=14, label=case, zorder=2)
    axes.set(xscale="log", xlabel="times faster than one env of TorchRL's wrapper")
    axes.xaxis.set_major_formatter("{x:,.0f}x")
    axes.tick_params(axis="y", labelsize=7)
    axes.margins(y=0.01)
    axes.grid(which="both", color="0.92")
    figure.legend(loc="outside upper right", ncols=len(CASES))
    figure.savefig(path, dpi=90)


def main():
    parts = {part.__name__: part for part in (collectors, scaling, serial_share, survey)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--names", nargs="+", default=PANEL, help='substrates, or "all"')
    parser.add_argument("--peer-steps", type=int, default=100, help="the incumbent's timed steps")
    parser.add_argument(
        "--workers", type=int, default=2, help="the peers' processes, and our threads"
    )
    parser.add_argument("--plot", help="where `survey` writes a picture")
    args = parser.parse_args()
    if args.plot and "survey" not in args.parts:
        parser.error("only `survey` writes a --plot")
    if args.names == ["all"]:
        args.names = catalogue.substrates()
    torch.set_num_threads(1)
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
