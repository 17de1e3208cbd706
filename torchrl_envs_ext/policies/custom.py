"""`network=`: a user's module from a player's observations to features."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

import torch
from tensordict import TensorDict
from torch import nn
from torchrl.data import Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from torchrl_envs_ext import _pieces
from torchrl_envs_ext.tiles.renderer import TileRenderer

_TRIAL_ROWS = 3


def describe_env(env: Any, specs: Mapping[str, Any], lead: int, make: Any) -> dict[str, Any]:
    """Returns the plain values from which a `DescribedEnv` is built."""
    if not callable(make) or isinstance(make, nn.Module):
        raise TypeError(
            "network must be a function of the env that makes a module, since each member of a "
            f"population needs its own; got {type(make).__name__}."
        )
    return {
        "name": _pieces.name_of(make),
        "inputs": {
            name: [list(spec.shape[lead:]), str(spec.dtype).removeprefix("torch.")]
            for name, spec in specs.items()
        },
        "roles": list(env.roles or [""] * env.n_agents),
        "action_names": list(env.action_names),
    }


def _dtype(name: str) -> torch.dtype:
    if not isinstance(dtype := vars(torch).get(name), torch.dtype):
        raise TypeError(f"{name!r} is no dtype")
    return dtype


class DescribedEnv(EnvBase):
    """One world's specs and names. A checkpoint gives it again, with no game or transform."""

    def __init__(self, config: Mapping[str, Any], renderer: TileRenderer | None) -> None:
        super().__init__(device="cpu")
        custom, self.__dict__["_renderer"] = config["custom"], renderer
        self.roles, self.action_names = tuple(custom["roles"]), list(custom["action_names"])
        self.n_agents = players = len(self.roles)
        self.agent_names = [f"player_{index}" for index in range(players)]
        self.group_map, self.substrate_name = {"agents": self.agent_names}, config["substrate"]
        self.downsample = config.get("downsample", 1)

        def grouped(**specs: Any) -> Composite:
            return Composite(agents=Composite(specs, shape=[players]))

        seen = {
            name: Unbounded((players, *shape), dtype=_dtype(dtype))
            for name, (shape, dtype) in custom["inputs"].items()
        }
        self.observation_spec = grouped(observation=Composite(seen, shape=[players]))
        self.action_spec = grouped(action=Categorical(len(self.action_names), (players,)))
        self.reward_spec = grouped(reward=Unbounded((players, 1)))

    def tile_renderer(self) -> TileRenderer:
        if self._renderer is None:
            raise ValueError('This env gives pixels. For tiles, pass observations="tiles".')
        return self._renderer

    @property
    def tile_names(self) -> tuple[str, ...]:
        return self.tile_renderer().names

    def _reset(self, tensordict: Any, **_: Any) -> TensorDict:
        return self.observation_spec.zero().update(self.full_done_spec.zero())

    def _step(self, tensordict: Any) -> NoReturn:
        raise RuntimeError("A network's function gets the env's specs and names, and cannot play.")

    def _set_seed(self, seed: int | None) -> None:
        pass


class CustomTorso(nn.Module):
    """Is called with a tensor for each of `names`, and shows the module one row for each player."""

    def __init__(self, make: Any, config: Mapping[str, Any], renderer: TileRenderer | None) -> None:
        super().__init__()
        inputs, self._name = config["custom"]["inputs"], _pieces.name_of(make)
        self.names = tuple(inputs)
        self._forms = [(tuple(shape), _dtype(dtype)) for shape, dtype in inputs.values()]
        env = DescribedEnv(config, renderer)
        with _pieces.blaming("network", make):
            self.module = make(env)
        if not isinstance(self.module, nn.Module):
            raise _pieces.fault("network", make, f"must return a module, got {self.module!r:.60}.")
        self.out_features = 0
        with torch.no_grad():  # This builds lazy layers too.
            blank = [torch.zeros(_TRIAL_ROWS, *shape, dtype=dtype) for shape, dtype in self._forms]
            self.out_features = self.eval()(*blank).shape[1]
        self.train()

    def forward(self, *observations: torch.Tensor) -> torch.Tensor:
        lead = observations[0].shape[: observations[0].ndim - len(self._forms[0][0])]
        given = {}
        for name, value, (shape, dtype) in zip(self.names, observations, self._forms, strict=True):
            if name == "TILES" and value.shape[-1] != shape[-1]:  # Only padding differs.
                value = nn.functional.pad(value, (0, shape[-1] - value.shape[-1]))
            if value.shape != (*lead, *shape):
                got = tuple(value.shape[len(lead) :])
                raise _pieces.fault("network", self._name, f"takes {name} as {shape}, got {got}.")
            given[name] = value.reshape(lead.numel(), *shape).to(dtype)
        with _pieces.blaming("network", self._name):
            features = self.module(TensorDict(given, [lead.numel()]))
        self._check(features, lead.numel())
        return features.unflatten(0, lead) if lead else features[0]

    def _check(self, features: Any, rows: int) -> None:
        got = type(features).__name__
        if isinstance(features, torch.Tensor):
            shape = rows, self.out_features or max(features.shape[-1:].numel(), 1)
            if features.shape == shape and features.dtype == torch.float32:
                return
            got = f"{features.dtype} of shape {tuple(features.shape)}"
        raise _pieces.fault(
            "network",
            self._name,
            f"must give float32 features of shape ({rows}, {self.out_features or 'n'}) for "
            f"{rows} players' observations, got {got}.",
        )
