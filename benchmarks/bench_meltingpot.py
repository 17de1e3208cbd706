"""Measures MeltingpotEnv and its peers in turn. docs/performance.md gives the method.

Needs the stock dm-meltingpot package, for the peers.
"""

import argparse
import contextlib
import functools
import os
import sys
import time

import numpy as np
import psutil
import torch
import torchrl.envs
from timing import PANEL, STEPS, Timing, in_collector, seconds_each, table, time_reset

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue

COMMONS = "commons_harvest__open"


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
    """Returns the incumbent's timing, and the seconds of its stock substrate's own step."""
    with quiet():
        env = incumbent(name)
        timing = in_collector(env, steps, warm_up=True, close=False)
        with contextlib.closing(env):
            return timing, stock_step(env._env, steps)


def stock_step(stock, steps):
    specs, random = stock.action_spec(), np.random.default_rng(0)
    actions = iter(random.integers(specs[0].num_values, size=(steps, len(specs))).tolist())
    return seconds_each(lambda: stock.step(next(actions)), steps)


def own_step(env, steps):
    env.reset()
    inputs = iter([env.full_action_spec.rand() for _ in range(steps)])
    return seconds_each(lambda: env.step(next(inputs)), steps)


def single(args):
    header = ["Substrate", "Incumbent (s)", "Ours (s)", "End to end", "Per step", "Reset CPU"]
    ratios = {}
    with table(*header, "`step` against stock's") as row:
        for name in args.names:
            theirs, stock = incumbent_alone(name, args.peer_steps)
            ours = in_collector(MeltingpotEnv(name, seed=0))
            with contextlib.closing(MeltingpotEnv(name, seed=0, prefetch=False)) as env:
                step = own_step(env, args.peer_steps)
                _, reset_cpu = time_reset(env)
            ratios[name] = theirs.end_to_end / ours.end_to_end
            seconds = (f"{timing.end_to_end:.2f}" for timing in (theirs, ours))
            others = theirs.step / ours.step, theirs.reset_cpu / reset_cpu, stock / step
            row(name, *seconds, ratios[name], *others)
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
    wall, cpu = time_reset(pool)
    pool.shutdown()
    return Timing(step, wall / workers, cpu / workers)


def batched(args):
    peers = ["One env (s)", "`ParallelEnv` (s)", "`AsyncEnvPool` (s)"]
    cases = {"Pixels": ("rgb", False), "Pixels, no clone": ("rgb", True), "Tiles": ("tiles", False)}
    with table("Substrate", *peers, *cases) as row:
        for name in args.names:
            theirs = [incumbent_alone(name, args.peer_steps)[0]]
            with quiet():
                make = functools.partial(incumbent, name)
                parallel = torchrl.envs.ParallelEnv(args.workers, make, mp_start_method="fork")
                theirs.append(in_collector(parallel, args.peer_steps, warm_up=True))
                theirs.append(in_async_pool(name, args.workers, args.peer_steps))
            batch = {"seed": 0, "num_envs": args.envs, "num_workers": args.workers}
            ours = [
                in_collector(MeltingpotEnv(name, observations=form, **batch), return_same_td=same)
                for form, same in cases.values()
            ]
            best = min(timing.end_to_end for timing in theirs)
            seconds = (f"{timing.end_to_end:.2f}" for timing in theirs)
            row(name, *seconds, *(best / timing.end_to_end for timing in ours))


def megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 1e6


def memory(args):
    with quiet():
        make = functools.partial(incumbent, COMMONS)
        peer = torchrl.envs.ParallelEnv(1, make, mp_start_method="spawn")
        peer.rollout(100)
        theirs = megabytes(peer._workers[0].pid)
        peer.close()
    with contextlib.closing(MeltingpotEnv(COMMONS, num_workers=1, seed=0)) as env:
        sizes = []
        for _ in range(200):
            env.rollout(100, return_contiguous=False)
            sizes.append(megabytes(env.worker_pids[0]))
    scaling = [
        in_collector(MeltingpotEnv(COMMONS, seed=0, num_envs=n, num_workers=args.workers), 300)
        for n in (8, 64)
    ]
    with table("What", "Measured") as row:
        row("a worker with one game, ours", f"{max(sizes[:20]):.0f} MB")
        row("the same, the incumbent's", f"{theirs:.0f} MB")
        row("ours, episodes 181 to 200", f"{max(sizes[-20:]):.0f} MB")
        for envs, timing in zip((8, 64), scaling, strict=True):
            row(f"an env-step at {envs} envs", f"{timing.step * 1e3:.2f} ms")


def breakdown(args):
    """Times the layers of one env's step in place, inside a Collector."""
    with table("Substrate", "Lua", "Drawing", "Checks and copies", "TorchRL", "All (ms)") as row:
        for name in args.names:
            env = MeltingpotEnv(name, seed=0, prefetch=False)
            game, spent = env._local_simulator, {}
            for owner, method in ((game, "step"), (game, "observe"), (env, "_step")):
                vars(owner)[method] = clocked(getattr(owner, method), spent)
            total = in_collector(env).step
            lua, draw, inside = (spent[key] / STEPS for key in ("step", "observe", "_step"))
            parts = lua, draw, inside - lua - draw, total - inside, total
            row(name, *(f"{part * 1e3:.2f}" for part in parts))


def clocked(function, spent):
    def call(*args):
        start = time.perf_counter()
        result = function(*args)
        spent[function.__name__] = spent.get(function.__name__, 0) + time.perf_counter() - start
        return result

    return call


def main():
    parts = {part.__name__: part for part in (single, batched, memory, breakdown)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--names", nargs="+", default=PANEL, help='substrates, or "all"')
    parser.add_argument("--peer-steps", type=int, default=200, help="scaled up to 1,000")
    parser.add_argument("--envs", type=int, default=16)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--plot", help="where `single` writes a picture")
    args = parser.parse_args()
    if args.names == ["all"]:
        args.names = catalogue.substrates()
    torch.set_num_threads(1)
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
