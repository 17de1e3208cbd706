"""Builds a run's envs, and its networks to fit them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from torchrl_envs_ext import _pieces
from torchrl_envs_ext.meltingpot.env import MeltingpotEnv
from torchrl_envs_ext.meltingpot.keys import PLAYERS
from torchrl_envs_ext.meltingpot.rewards import shaping
from torchrl_envs_ext.meltingpot.scenarios.env import MeltingpotScenarioEnv
from torchrl_envs_ext.meltingpot.scenarios.population import checked_flags, make_bots
from torchrl_envs_ext.meltingpot.user_transform import GROUP, transformed
from torchrl_envs_ext.policies.network import PATCH, PlayerNetwork
from torchrl_envs_ext.rollouts.loop import unwrap
from torchrl_envs_ext.training.arguments import GAME, PAST, RunArguments
from torchrl_envs_ext.training.roster import Roster

_TRIAL_STEPS = 4
_SEEN = GROUP, PLAYERS


class Worlds:
    """One process's share of a run.

    Args:
        tiles: For a pixel run, whether its env gives tiles; by default wherever it can.

    Attributes:
        env: The batch to train in.
        renderer: Is given if the networks are for pixels, and the env gives tiles.
    """

    def __init__(
        self, arguments: RunArguments, device: Any, threads: int, rank: int, tiles: Any = None
    ) -> None:
        self._arguments, self._settings, self._device = arguments, arguments.settings, device
        self.seed = self._settings.seed
        if rank:
            self.seed = int.from_bytes(hashlib.sha256(f"{self.seed} {rank}".encode()).digest()[:7])
        with contextlib.ExitStack() as stack:
            options, self.renderer, self._model = dict(arguments.machine), None, None
            if self._settings.observations == "rgb" and (
                not arguments.pieces.read_pixels() if tiles is None else tiles
            ):
                model = stack.enter_context(self._build(events=True))
                if model.engine == "native" or tiles:
                    renderer = model.tile_renderer()
                    self.renderer = renderer if renderer.sprites.shape[1] == PATCH else None
                self._model = self._with_transforms(model)
            options |= {} if self.renderer is None else {"observations": "tiles", "downsample": 1}
            options |= {} if options.get("engine") == "lua" else {"num_threads": threads}
            self.env = stack.enter_context(
                self._build(num_envs=self._settings.num_envs, events=True, **options)
            )
            self.env = self._with_transforms(self.env)
            self.close = stack.pop_all().close

    def _build(self, **options: Any) -> Any:
        arguments = self._arguments
        kind: Any = MeltingpotEnv
        given = {name: arguments.stored[name] for name in GAME if name in arguments.stored}
        if self._bots:
            kind, is_focal = MeltingpotScenarioEnv, arguments.stored["is_focal"]
            given |= {"background": self._bots, "is_focal": is_focal, "background_rewards": True}
        fixed = {
            "observations": self._settings.observations,
            "permitted_only": True,  # Train on what evaluation will show.
            "truncate": True,  # So that values look past a time limit.
            "float_dtype": torch.float32,
            "rules": arguments.rules,
        }
        return kind(
            arguments.substrate, seed=self.seed, device=self._device, **fixed | given | options
        )

    @functools.cached_property
    def _bots(self) -> Mapping[str, Any]:
        background = self._arguments.background
        if background is None or background is PAST:
            return {}
        shown = {"observations": self._settings.observations, "float_dtype": torch.float32}
        return make_bots(background, **shown)

    def _with_transforms(self, env: Any) -> Any:
        if (reshaping := self._arguments.stored.get("shaping")) is not None:
            given = dict(reshaping)
            env = env.append_transform(getattr(shaping, given.pop("name"))(**given))
        make = self._arguments.pieces.transform
        return env if make is None else transformed(env, make)

    def single_env(self, plain: bool = False) -> Any:
        """Returns one world, which shows what the saved policies take unless it is `plain`."""
        env = self._build(engine=self._arguments.machine.get("engine", "auto"), events=True)
        return env if plain else self._with_transforms(env)

    def roster(self) -> Roster:
        base = unwrap(self.env)[0]
        places, is_focal = [base.roles], [True] * base.n_agents
        if base.variant_weights and not self._bots:
            places = [game.roles for game in base._blueprint.games]
        if self._arguments.background is PAST:
            is_focal = list(checked_flags(self._arguments.stored["is_focal"], base.n_agents))
        return Roster(places, is_focal, self._settings)

    def make_network(self, channels: Sequence[int]) -> PlayerNetwork:
        settings, env = self._settings, self._model or self.env
        added = {*env.observation_spec[_SEEN].keys()} - {
            *unwrap(env)[0].observation_spec[_SEEN].keys()
        }
        network = PlayerNetwork(
            env,
            hidden=settings.hidden,
            channels=channels,
            cell_features=settings.cell_features,
            memory=settings.lstm,
            network=self._arguments.pieces.network,
            also_reads=sorted(added),
        )
        transform = self._arguments.pieces.transform
        if self.renderer is not None and "RGB" in self._changed_views:
            what = "changes the pixels, which this run does not draw. Remove its `reads_pixels`"
            raise _pieces.fault("transform", transform, f"{what}, and start a new run.")
        if added or self._changed_views:
            network.game = dataclasses.replace(network.game, transform=_pieces.name_of(transform))
        return network

    @functools.cached_property
    def _changed_views(self) -> set[str]:
        """Those that the transform changes in a few steps. A policy then needs it to play."""
        if self._arguments.pieces.transform is None:
            return set()
        seen = []
        for plain in True, False:
            with contextlib.closing(self.single_env(plain)) as env:
                idle = functools.partial(_stand_still, env.full_action_spec)
                seen.append(env.rollout(_TRIAL_STEPS, idle)["next", *_SEEN])
        before, after = seen
        return {
            name
            for name, value in after.items()
            if not (
                name in before and value.dtype == before[name].dtype and value.equal(before[name])
            )
        }


def _stand_still(actions: Any, data: Any) -> Any:
    return data.update(actions.zero())
