"""`torchrl-envs play`."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext._files import write_whole
from torchrl_envs_ext.cli import _arguments, _own_code, simulators
from torchrl_envs_ext.meltingpot.observing import extras

_GROUP = "agents"
_FIXED = ("num_envs", "num_workers", "group_map", "categorical_actions", "observations", "device")


def configure(parser: argparse.ArgumentParser) -> None:
    index = _arguments.at_least(0)
    _arguments.add_env_arguments(parser)
    parser.add_argument("--seed", type=index, help="fixes the episode (default: drawn)")
    parser.add_argument("--player", type=index, default=0, metavar="N", help="who you are at first")
    parser.add_argument(
        "--others",
        nargs="+",
        default=[],
        metavar="FILE",
        help="checkpoints, pretrained:SUBSTRATE or `random`, dealt to the players in turn "
        "(default: they stand still)",
    )
    parser.add_argument("--record", type=Path, metavar="FILE", help="save the episode for `replay`")
    parser.add_argument(
        "--fps", type=_arguments.at_least(1), default=8, help="steps a second (default: 8)"
    )
    _own_code.add_arguments(parser, "network")


def run(args: argparse.Namespace) -> None:
    game = simulators.find_meltingpot(args.name)
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    _checks.require("pygame", "window")
    options = {"seed": secrets.randbelow(2**31), **_arguments.env_options(args)}
    if fixed := [name for name in _FIXED if name in options]:
        raise ValueError(f"Leave out {', '.join(fixed)}: `play` shows one game, on the CPU.")
    if args.record:
        _check_record(args.record, args.others)

    import torch

    from torchrl_envs_ext.cli._console import Console

    torch.manual_seed(options["seed"] % 2**64)
    others = _Others(args.others, args.network)
    with contextlib.closing(game.make(observations=others.observations, **options)) as env:
        _checks.integer("--player", args.player, minimum=0, maximum=len(env.agent_names) - 1)
        data = env.reset()
        others.join(env, data)
        returns = torch.zeros(len(env.agent_names), dtype=torch.float64)
        with contextlib.closing(Console(game.name, env.action_names, args.fps)) as console:
            print(f"{game.name}, seed {options['seed']}", *console.help, sep="\n  ", flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                _play(env, data, console, others, args.player, returns)
        print(f"frames: {env.num_cycles}")
        print("returns:", *(f"{round(value, 2):g}" for value in returns.tolist()))
        if args.record:
            torch.save(env.state_dict(), saved := io.BytesIO())
            write_whole(args.record, saved.getvalue())
            print(f"recording: {args.record}")


def _check_record(path: Path, checkpoints: Sequence[str]) -> None:
    """Fails now, and not after the game."""
    if path.resolve() in (Path(each).resolve() for each in checkpoints):
        raise ValueError(f"--record would overwrite the checkpoint {path}. Name another file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise OSError(f"Cannot write the recording {path}. Name a file in a folder of your own.")


def _play(env: Any, data: Any, console: Any, others: _Others, player: int, returns: Any) -> None:
    while not data["done"]:
        status = f"{env.agent_names[player]}   return {returns[player]:g}   frame {env.num_cycles}"
        console.show([env.render().numpy(), env.render(player).numpy()], status)
        given = console.read()
        if given.quits:
            return
        player = (player + given.switches) % len(returns)
        actions = others.act(data)
        actions[player] = given.action
        data = env.step(data.select().set((_GROUP, "action"), actions))["next"]
        returns += data[_GROUP, "reward"][:, 0]


class _Others:
    """Moves every player. The one that the keyboard has is then overruled."""

    def __init__(self, names: Sequence[str], network: str | None) -> None:
        files = [name for name in names if name != "random"]
        loaded = dict(zip(files, _own_code.policies(files, network, _GROUP), strict=True))
        _own_code.check_network_used(network, [*loaded.values()])
        self._names, self._policies = names, [*map(loaded.get, names)]
        on_tiles = any(policy and policy.tile_renderer for policy in self._policies)
        self.observations = "tiles" if on_tiles else "rgb"

    def join(self, env: Any, first: Any) -> None:
        """Refuses checkpoints that cannot play this game."""
        import torch

        from torchrl_envs_ext.policies.game import TrainedGame

        if len(self._names) > len(env.agent_names):
            raise ValueError(f"--others names more than the {len(env.agent_names)} players.")
        self._env, self._step = env, 0
        self._renderer = env.tile_renderer() if self.observations == "tiles" else None
        self._actions = torch.full((len(env.agent_names),), env.action_names.index("NOOP"))
        self._memories: dict[int, Any] = {}
        for place, name in enumerate(self._names):
            try:
                if policy := self._policies[place]:
                    policy.game.check_rules(TrainedGame.of(env).rules_digest, "It")
                    if policy.game.transform:
                        raise ValueError(f"It needs the transform {policy.game.transform}.")
                self._choose(place, first)
            except (KeyError, ValueError) as error:
                raise ValueError(f"{name} cannot play this game. {error}") from error

    def _choose(self, place: int, data: Any) -> Any:
        import torch

        if (policy := self._policies[place]) is None:
            return torch.randint(len(self._env.action_names), self._actions.shape)
        given = data.select(_GROUP).copy().set("is_init", torch.tensor([self._step == 0]))
        seen = given[_GROUP, "observation"]
        if self._renderer and policy.tile_renderer is None:
            seen["RGB"] = self._renderer(seen["TILES"])
        if policy.downsample > 1:
            views = [extras.shrunk(view.numpy(), policy.downsample) for view in seen["RGB"]]
            seen["RGB"] = torch.stack(list(map(torch.from_numpy, views))).byte()
        with torch.no_grad():
            played = policy(given.update(self._memories.get(place, {})))
        if played[_GROUP, "logits"].shape[-1] != len(self._env.action_names):
            raise ValueError("It has other actions.")
        self._memories[place] = played.get("next", {})
        return played[_GROUP, "action"]

    def act(self, data: Any) -> Any:
        for place, policy in enumerate(self._policies):
            held = max(policy.frame_skip // self._env.frame_skip, 1) if policy else 1
            if self._step % held == 0:
                players = slice(place, None, len(self._policies))
                self._actions[players] = self._choose(place, data)[players]
        self._step += 1
        return self._actions.clone()
