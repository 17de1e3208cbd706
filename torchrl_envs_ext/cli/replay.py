"""`torchrl-envs replay`."""

from __future__ import annotations

import argparse
import collections
import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torchrl_envs_ext
from torchrl_envs_ext.cli import _arguments
from torchrl_envs_ext.meltingpot.folders.reading import is_path

# The entry of a recipe that names the game, and the class that plays it.
_CLASSES = {"scenario": "MeltingpotScenarioEnv", "substrate": "MeltingpotEnv"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="what torch.save wrote: a Melting Pot env's state_dict(), a "
        "collector_state_dict(), or a dict that holds one",
    )
    _arguments.add_video_arguments(parser, "film the episode")
    _arguments.add_engine_argument(parser)
    parser.add_argument("--game", type=Path, metavar="DIR", help="the folder of a game of your own")
    parser.add_argument(
        "--rules", type=Path, metavar="FILE", help="the rules that it was played under"
    )
    index = _arguments.at_least(0)
    parser.add_argument("--player", type=index, metavar="N", help="film this player's view")
    parser.add_argument(
        "--row", type=index, default=0, metavar="N", help="which env of a batch (default: 0)"
    )


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from torchrl_envs_ext import video

    path = _arguments.video_path(args)
    state = _read_state(args.file)
    name, env = _build(state, args)
    with contextlib.closing(env):
        steps = env.replay(state, row=args.row)
        rewards = []

        def pictures() -> Iterator[Any]:
            for data in tqdm(steps, desc=name, unit="step", leave=False, disable=None):
                rewards.append(data.get(env.reward_key, None))
                if path is not None:
                    yield env.render(args.player)

        if path is None:
            list(pictures())
        else:
            video.write_video(path, pictures(), fps=args.fps, scale=args.scale)
        returns = sum(rewards[1:], env.full_reward_spec[env.reward_key].zero()).flatten().tolist()
        ended = "the whole episode" if env.observe()["done"] else "not yet finished"
        print(f"{name}, seed {env.seeds[0]}: {len(rewards) - 1} steps, {ended}")
    print("returns:", *(f"{round(value, 2):g}" for value in returns))
    if path is not None:
        print(f"video: {path}")


def _read_state(file: str) -> Mapping[str, Any]:
    """Returns the outermost env state in a file, and runs no code from it."""
    import torch

    with open(file, "rb") as stream:
        try:
            saved = torch.load(stream, map_location="cpu", weights_only=True)
        except Exception as error:  # Of many kinds, by where the bytes stop making sense.
            raise ValueError(
                f"{file} is not a file of tensors and plain values from torch.save. Write one "
                "with torch.save(env.state_dict(), FILE)."
            ) from error
    queue, seen = collections.deque([saved]), set()
    while queue:
        item = queue.popleft()
        if isinstance(item, Mapping) and id(item) not in seen:
            if "version" in item and "rows" in item:
                return item
            seen.add(id(item))
            queue.extend(item.values())
    raise ValueError(
        f"{file} holds no env's state. Save env.state_dict() of the env itself (under any "
        "transforms: env.base_env), or collector_state_dict(collector)."
    )


def _build(state: Mapping[str, Any], args: argparse.Namespace) -> tuple[str, Any]:
    from torchrl_envs_ext.meltingpot.variants import ARGUMENTS
    from torchrl_envs_ext.saving import state_format

    state_format.check_versioned(state, "the state_dict() of an env")
    if "physics" in state:
        raise ValueError(
            "A Brax state holds one moment, and no steps to play again. Build its env in Python, "
            "and call env.load_state_dict(state) to go on from there."
        )
    recipe, identity = state.get("recipe"), state.get("identity")
    if not (isinstance(recipe, Mapping) and isinstance(identity, Mapping)):
        raise ValueError("The state is damaged: it does not say which env it comes from.")
    recipe, identity = state_format.plain(recipe), state_format.plain(identity)
    kind = "scenario" if "scenario" in recipe else "substrate"
    name = args.game or recipe.get(kind)
    if not args.game and (recipe.get("folder") or is_path(name)):  # A state names nothing to run.
        raise ValueError("The state is of a game's folder. Name that with --game.")
    if not name or not recipe.get("stock_bots", True):
        raise ValueError(
            "The state is not of a stock Melting Pot substrate, or of a stock scenario with its "
            "own bots. Build its env in Python, and call env.replay(state)."
        )
    options = {key: identity[key] for key in ("frame_skip", "max_steps") if key in identity}
    options |= {key: recipe[key] for key in (*ARGUMENTS, "variants") if key in recipe}
    options |= {
        "engine": args.engine or "auto",
        "rules": args.rules,
        "world_rgb": False,
        "prefetch": False,
    }
    env_class = getattr(torchrl_envs_ext, _CLASSES[kind])
    return str(name), env_class(name, **options)
