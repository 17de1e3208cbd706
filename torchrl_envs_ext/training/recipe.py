"""A run's game and settings, as the plain values that its checkpoint keeps."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.env import MeltingpotEnv
from torchrl_envs_ext.meltingpot.rewards import shaping
from torchrl_envs_ext.saving.state_format import plain
from torchrl_envs_ext.training.settings import NAMES, TrainingSettings

_GAME = (
    "roles",
    "num_players",
    "ascii_map",
    "component_overrides",
    "prefab_overrides",
    "variants",
    "variant_weights",
    "max_steps",
    "frame_skip",
    "downsample",
)
_MACHINE = ("engine", "num_workers", "worker_timeout", "prefetch")
"""These leave the episodes as they are, so a resumed run may change them."""


class Recipe:
    """Takes `train`'s arguments, and for a resumed run what `saved` gave.

    Attributes:
        saved: Plain values. A config cannot be saved, so its "substrate" is None.
    """

    def __init__(
        self,
        substrate: Any,
        reshaping: Any,
        options: Mapping[str, Any],
        saved: Mapping[str, Any] | None,
    ) -> None:
        for name in options:
            _checks.one_of("argument of train", name, [*NAMES, *_GAME, *_MACHINE])
        self._machine = {name: options[name] for name in _MACHINE if name in options}
        given = plain(
            {
                name: value
                for name, value in options.items()
                if name not in _MACHINE and value is not None
            }
        )
        if reshaping is not None:
            given["shaping"] = _plain_shaping(reshaping)
        if substrate is not None:
            given["substrate"] = substrate if isinstance(substrate, str) else None
        for name, value in given.items() if saved else ():
            if value != (kept := (saved or {}).get(name)):
                raise ValueError(
                    f"This run has {name}={kept!r:.200}. Leave out {name} to resume it, or start "
                    "another run."
                )
        self.saved = {**given, **(saved or {})}
        self._substrate = self.saved.get("substrate") if substrate is None else substrate
        if self._substrate is None:
            raise ValueError(
                "This run was started from a config. Pass that config again."
                if saved
                else "Name the substrate to train on; `torchrl-envs list meltingpot` has them."
            )
        if isinstance(self._substrate, str):
            _checks.one_of("substrate", self._substrate, catalogue.substrates())
        self.settings = TrainingSettings(**{n: self.saved[n] for n in NAMES if n in self.saved})
        self.saved |= dataclasses.asdict(self.settings)

    def build(self, device: Any, threads: int) -> Any:
        """Returns the worlds to train in."""
        parallel = {} if self._machine.get("engine") == "lua" else {"num_threads": threads}
        env = self._build(
            num_envs=self.settings.num_envs, device=device, events=True, **parallel, **self._machine
        )
        if (reshaping := self.saved.get("shaping")) is None:
            return env
        arguments = dict(reshaping)
        return env.append_transform(getattr(shaping, arguments.pop("name"))(**arguments))

    def build_one(self, device: Any) -> MeltingpotEnv:
        """Returns a single world, with the game's own rewards."""
        return self._build(device=device, engine=self._machine.get("engine", "auto"))

    def _build(self, **options: Any) -> MeltingpotEnv:
        return MeltingpotEnv(
            self._substrate,
            seed=self.settings.seed,
            observations=self.settings.observations,
            permitted_only=True,  # Train on what evaluation will show.
            truncate=True,  # So that values look past a time limit.
            float_dtype=torch.float32,
            **{name: self.saved[name] for name in _GAME if name in self.saved},
            **options,
        )


def _plain_shaping(given: Any) -> dict[str, Any]:
    kind = type(shaping.checked_shaping(given))
    if kind.__module__ != shaping.__name__:
        raise TypeError(
            f"A checkpoint holds no code, so it cannot keep a {kind.__name__}. Pass one of "
            f"{', '.join(shaping.__all__)} itself."
        )
    return {"name": kind.__name__, **given.arguments()}
