"""A run's game and settings, as the plain values that its checkpoint keeps."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import torch

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.env import MeltingpotEnv
from torchrl_envs_ext.meltingpot.folders.reading import is_path
from torchrl_envs_ext.meltingpot.rewards import shaping
from torchrl_envs_ext.policies.game import GAME_ARGUMENTS
from torchrl_envs_ext.saving.state_format import plain
from torchrl_envs_ext.training.settings import NAMES, TrainingSettings

_GAME = (*GAME_ARGUMENTS, "max_steps", "frame_skip", "downsample")
MACHINE = ("engine", "num_workers", "worker_timeout", "prefetch")
"""These leave the episodes as they are, so a resumed run may change them."""


class RunArguments:
    """Takes `train`'s arguments, and for a resumed run what its `stored` was.

    Attributes:
        stored: Plain values. A config or a folder is not stored, so its "substrate" is None.
    """

    def __init__(
        self,
        substrate: Any,
        reshaping: Any,
        options: Mapping[str, Any],
        stored: Mapping[str, Any] | None,
    ) -> None:
        for name in options:
            _checks.one_of("argument of train", name, [*NAMES, *_GAME, *MACHINE, "rules"])
        self._machine = {name: options[name] for name in MACHINE if name in options}
        self._rules = options.get("rules")  # A checkpoint names no file to compile.
        given = plain(
            {
                name: value
                for name, value in options.items()
                if name not in (*MACHINE, "rules") and value is not None
            }
        )
        if reshaping is not None:
            given["shaping"] = _plain_shaping(reshaping)
        if substrate is not None:
            is_name = isinstance(substrate, str) and not is_path(substrate)
            given["substrate"] = str(substrate) if is_name else None
        for name, value in given.items() if stored else ():
            if value != (kept := (stored or {}).get(name)):
                raise ValueError(
                    f"This run has {name}={kept!r:.200}. Leave out {name} to resume it, or start "
                    "another run."
                )
        self.stored = {**given, **(stored or {})}
        self._substrate = self.stored.get("substrate") if substrate is None else substrate
        if self._substrate is None:
            raise ValueError(
                "This run was started from a config or a folder. Pass that again."
                if stored
                else "Name the substrate to train on; `torchrl-envs list meltingpot` has them."
            )
        if substrate is None:  # Only the user may name a folder, whose rules are compiled.
            _checks.one_of("substrate", self._substrate, catalogue.substrates())
        self.settings = TrainingSettings(**{n: self.stored[n] for n in NAMES if n in self.stored})
        self.stored |= dataclasses.asdict(self.settings)

    def hyperparameters(self) -> dict[str, Any]:
        """Returns `stored` with its lists and dicts as JSON, since TensorBoard takes neither."""
        return {
            name: json.dumps(value) if isinstance(value, list | dict) else value
            for name, value in self.stored.items()
        }

    def training_env(self, device: Any, threads: int) -> Any:
        """Returns the worlds to train in."""
        parallel = {} if self._machine.get("engine") == "lua" else {"num_threads": threads}
        env = self._build(
            num_envs=self.settings.num_envs, device=device, events=True, **parallel, **self._machine
        )
        if (reshaping := self.stored.get("shaping")) is None:
            return env
        arguments = dict(reshaping)
        return env.append_transform(getattr(shaping, arguments.pop("name"))(**arguments))

    def single_env(self, device: Any) -> MeltingpotEnv:
        """Returns a single world, with the game's own rewards."""
        return self._build(device=device, engine=self._machine.get("engine", "auto"))

    def _build(self, **options: Any) -> MeltingpotEnv:
        return MeltingpotEnv(
            self._substrate,
            seed=self.settings.seed,
            rules=self._rules,
            observations=self.settings.observations,
            permitted_only=True,  # Train on what evaluation will show.
            truncate=True,  # So that values look past a time limit.
            float_dtype=torch.float32,
            **{name: self.stored[name] for name in _GAME if name in self.stored},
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
