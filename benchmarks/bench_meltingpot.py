"""Measures MeltingpotEnv and its peers in turn. docs/performance.md gives the method.

Needs the stock dm-meltingpot package, for the peers.
"""

import argparse
import contextlib
import functools
import os
import sys
import time

import torch
import torchrl.envs
from timing import PANEL, Timing, in_collector, seconds_each, table

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue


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


@functools.cache
def incumbent_alone(name, steps):
    with quiet():
        return in_collector(incumbent(name), steps, warm_up=True)


def reset_seconds(name):
    with MeltingpotEnv(name, seed=0) as env:
        env.reset()
        return seconds_each(env.reset, 200)


def single(args):
    header = [
        "Incumbent (s)",
        "Ours (s)",
        "End to end",
        "Incumbent's reset (ms)",
        "Ours (µs)",
        "Reset",
    ]
    ratios = {}
    with table("Substrate", *header) as row:
        for name in args.names:
            theirs = incumbent_alone(name, args.peer_steps)
            ours, reset = (
                in_collector(MeltingpotEnv(name, seed=0), warm_up=True),
                reset_seconds(name),
            )
            ratios[name] = theirs.end_to_end / ours.end_to_end
            seconds = (f"{timing.end_to_end:.2f}" for timing in (theirs, ours))
            resets = f"{theirs.reset * 1e3:.0f}", f"{reset * 1e6:.0f}", theirs.reset / reset
            row(name, *seconds, ratios[name], *resets)
    if args.plot:
        plot(ratios, args.plot)


def plot(ratios, path):
    from matplotlib.figure import Figure

    names = sorted(ratios, key=ratios.get)
    figure = Figure(figsize=(9, 1 + 0.19 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(names, [ratios[name] for name in names]), fmt=" %.1fx", fontsize=7)
    axes.tick_params(labelsize=7)
    axes.margins(x=0.07, y=0.01)
    axes.set_xlabel("times faster than TorchRL's wrapper: one env, 1,000 steps and a reset")
    figure.savefig(path, dpi=90)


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
    return Timing(step, reset / workers)


def batched(args):
    peers = ["One env (s)", "`ParallelEnv` (s)", "`AsyncEnvPool` (s)"]
    cases = {
        "256 with tiles": (256, "tiles", False),
        "64 with pixels": (64, "rgb", False),
        "The same, no clone": (64, "rgb", True),
    }
    with table("Substrate", *peers, *cases) as row:
        for name in args.names:
            theirs = [incumbent_alone(name, args.peer_steps)]
            with quiet():
                make = functools.partial(incumbent, name)
                parallel = torchrl.envs.ParallelEnv(args.workers, make, mp_start_method="fork")
                theirs.append(in_collector(parallel, args.peer_steps, warm_up=True))
                theirs.append(in_async_pool(name, args.workers, args.peer_steps))
            ours = []
            for rows, form, same in cases.values():
                env = MeltingpotEnv(
                    name, seed=0, num_envs=rows, num_threads=args.workers, observations=form
                )
                ours.append(in_collector(env, args.steps, warm_up=True, return_same_td=same))
            best = min(timing.end_to_end for timing in theirs)
            seconds = (f"{timing.end_to_end:.2f}" for timing in theirs)
            row(name, *seconds, *(best / timing.end_to_end for timing in ours))


def main():
    parts = {part.__name__: part for part in (single, batched)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--names", nargs="+", default=PANEL, help='substrates, or "all"')
    parser.add_argument("--peer-steps", type=int, default=200, help="scaled up to 1,000")
    parser.add_argument("--steps", type=int, default=300, help="of our batches, likewise")
    parser.add_argument(
        "--workers", type=int, default=2, help="the peers' processes, and our threads"
    )
    parser.add_argument("--plot", help="where `single` writes a picture")
    args = parser.parse_args()
    if args.names == ["all"]:
        args.names = catalogue.substrates()
    torch.set_num_threads(1)
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
