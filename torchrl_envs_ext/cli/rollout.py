"""`torchrl-envs rollout`."""

from __future__ import annotations

import argparse
import contextlib
import secrets
from collections.abc import Iterator
from typing import Any

from torchrl_envs_ext.cli import _arguments, simulators


def configure(parser: argparse.ArgumentParser) -> None:
    count = _arguments.at_least(1)
    _arguments.add_env_arguments(parser)
    parser.add_argument("--steps", type=count, default=200, help="steps of each env (default: 200)")
    parser.add_argument(
        "--seed", type=_arguments.at_least(0), help="fixes episodes and actions (default: drawn)"
    )
    _arguments.add_batch_arguments(parser, "play a batch of N envs")
    _arguments.add_video_arguments(parser, "film the first env")


def run(args: argparse.Namespace) -> None:
    from torchrl_envs_ext import video

    game = simulators.find(args.name)
    path = _arguments.video_path(args)
    options = {"seed": secrets.randbelow(2**31), **_arguments.env_options(args)}

    import torch

    from torchrl_envs_ext.cli._random_play import RandomPlay, Returns

    with contextlib.closing(game.make(**options)) as env:
        rows = env.batch_size.numel()
        envs = f" of {rows} envs" if env.batch_size else ""
        print(f"{game.name}, seed {options['seed']}: {args.steps} steps{envs}", flush=True)
        if game.family.module == "meltingpot":
            print(f"engine: {env.engine}", flush=True)
        torch.manual_seed(options["seed"] % 2**64)
        returns = Returns(env)
        play = RandomPlay(env, args.steps, film=path is not None, label=game.name)

        def pictures() -> Iterator[Any]:
            for batch in play:
                returns.add(batch)
                yield from play.pictures

        with contextlib.closing(play):
            if path is None:
                list(pictures())
            else:  # Streamed, so that a long MP4 needs little memory.
                video.write_video(path, pictures(), fps=args.fps, scale=args.scale)

    print(f"steps/s: {play.steps_per_second:,.0f}")
    for key, finished in returns.finished.items():
        _print_returns(key, "finished", finished)
        _print_returns(key, "unfinished", list(returns.running[key][returns.under_way]))
    if path is not None:
        print(f"video: {path}")


def _print_returns(key: Any, kind: str, episodes: list[Any]) -> None:
    if not episodes:
        return
    group = "" if isinstance(key, str) else f" of {'/'.join(key[:-1])}"
    count = f"mean of {len(episodes)} {kind} episodes" if episodes[1:] else f"1 {kind} episode"
    means = (sum(episodes[1:], episodes[0]) / len(episodes)).tolist()
    print(f"returns{group} ({count}):", *(f"{round(mean, 2):g}" for mean in means))
