"""`torchrl-envs bench`."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import functools
import platform
import sys
import time
from collections.abc import Callable
from importlib import metadata
from typing import Any

from torchrl_envs_ext.cli import _arguments, simulators
from torchrl_envs_ext.cli._table import print_table
from torchrl_envs_ext.pool.cores import usable_cores


@dataclasses.dataclass(frozen=True)
class _Result:
    label: str
    envs: int
    workers: int
    reset_seconds: float
    steps_per_second: float
    episode_ends: int


def configure(parser: argparse.ArgumentParser) -> None:
    _arguments.add_env_arguments(parser)
    parser.add_argument(
        "--steps",
        type=_arguments.at_least(1),
        default=500,
        help="timed steps of each env (default: 500)",
    )
    _arguments.add_batch_arguments(parser, "the batch's size (default: 4 for each usable core)")
    parser.add_argument("--no-incumbent", action="store_true", help="leave TorchRL's wrapper out")


def run(args: argparse.Namespace) -> None:
    game, cores = simulators.find(args.name), usable_cores()
    batched = {"seed": 0, "num_envs": 4 * cores, **_arguments.env_options(args)}
    single = {
        k: v for k, v in batched.items() if k not in ("num_envs", "num_threads", "num_workers")
    }
    results = [
        _measure(game.family.env, functools.partial(game.make, **options), args.steps)
        for options in (single, batched)
    ]
    if game.family.incumbent and not args.no_incumbent:
        results += _measure_incumbent(game, single, args.steps)

    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "torchrl"))
    print(f"{game.name}: {args.steps} random steps of each env, in a Collector, 1 torch thread")
    print(f"{platform.system()} {platform.machine()}, {cores} usable cores, {versions}\n")
    baseline = results[2] if results[2:] else results[0]
    header = ["class", "envs", "workers", "reset (ms)", "episode ends", "steps/s", "ratio"]
    print_table(header, (_row(result, baseline) for result in results))


def _measure_incumbent(
    game: simulators.Choice, options: dict[str, Any], steps: int
) -> list[_Result]:
    label = f"torchrl.envs.{game.family.incumbent}"
    # Only what means the same to both; it would silently pass other arguments on.
    shared = {key: options[key] for key in options.keys() & {"device", "frame_skip", "max_steps"}}
    try:
        if not game.family.module_installed():
            raise ImportError(f"it needs the stock {game.family.module} package")
        return [_measure(label, functools.partial(game.make_incumbent, **shared), steps)]
    except Exception as error:  # Whatever is wrong with it, our figures stand.
        print(f"{label} was not measured: {error}", file=sys.stderr)
        return []


def _measure(label: str, make: Callable[[], Any], steps: int) -> _Result:
    import torch

    from torchrl_envs_ext.cli._random_play import RandomPlay

    torch.manual_seed(0)
    with contextlib.ExitStack() as stack:
        env = make()
        stack.callback(env.close, raise_if_closed=False)
        env.reset()  # The first may compile, or use the world that the constructor built.
        start = time.perf_counter()
        env.reset()
        reset_seconds = time.perf_counter() - start
        play = stack.enter_context(contextlib.closing(RandomPlay(env, steps, label=label)))
        play.warm_up()
        ends = sum(int(batch["next", "done"].sum()) for batch in play)
        workers = len(getattr(env, "worker_pids", ()))
        rows = env.batch_size.numel()
        return _Result(label, rows, workers, reset_seconds, play.steps_per_second, ends)


def _row(result: _Result, baseline: _Result) -> list[object]:
    return [
        result.label,
        result.envs,
        result.workers,
        f"{result.reset_seconds * 1000:,.2f}",
        result.episode_ends,
        f"{result.steps_per_second:,.0f}",
        f"{result.steps_per_second / baseline.steps_per_second:.1f}x",
    ]
