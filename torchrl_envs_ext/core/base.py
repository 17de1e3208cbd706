"""What all envs share, with or without a pool: seeds, masks and attributes."""

from __future__ import annotations

import functools
import multiprocessing.context
import os
import warnings
from collections.abc import Sequence
from typing import Any, Self

import cloudpickle
import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.data import Composite
from torchrl.envs import SerialEnv

from torchrl_envs_ext import _checks
from torchrl_envs_ext._compat import EnvWrapper, entry
from torchrl_envs_ext.core import callers
from torchrl_envs_ext.core.copies import Origin, copied, rebuild
from torchrl_envs_ext.core.specs import field_spec
from torchrl_envs_ext.core.stale_inputs import Jump
from torchrl_envs_ext.core.step_mdp import FastStepMDP
from torchrl_envs_ext.core.streams import Streams, Turns, later_seeds, seed_after, seed_chain
from torchrl_envs_ext.protocol import Field
from torchrl_envs_ext.screens import METADATA, Screen, check_mode

MOST_ENVS = 2**20
_FLAG = Field((), np.bool_, choices=2)


def batch_shape(num_envs: int | None, batch_size: Sequence[int] | None) -> torch.Size:
    """Returns the shape that `num_envs` gives; `batch_size` may only repeat it."""
    shape = (
        ()
        if num_envs is None
        else (_checks.integer("num_envs", num_envs, minimum=1, maximum=MOST_ENVS),)
    )
    if batch_size is not None and tuple(batch_size) != shape:
        raise ValueError(f"batch_size={batch_size} cannot be set directly; pass num_envs.")
    return torch.Size(shape)


def check_float_dtype(float_dtype: torch.dtype | None) -> None:
    if float_dtype is not None and not getattr(float_dtype, "is_floating_point", False):
        raise ValueError(f"float_dtype must be a floating torch dtype, got {float_dtype!r}.")


class SeededEnv(EnvWrapper):
    """A TorchRL env whose rows each play a stream of episodes.

    A subclass sets `_rows` before it calls `__init__`, and skips frames itself.
    """

    _has_frame_skip = True
    _resumes = False
    """Whether `state_dict` holds the episodes in progress."""
    _rows: Streams
    _origin: Origin
    _jump: Jump | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        callers.through_transforms.extend_to(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        env = super().__new__(cls)
        env.__dict__["_origin"] = Origin(copied(args), copied(kwargs))  # It is no module yet.
        return env

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if multiprocessing.context.get_spawning_popen() is not None:
            return self._reduce(self._rows.turns.take())
        if callers.outermost(SerialEnv) is not None:  # It plays this env too, in its first row.
            return self._reduce(self._rows.turns.take() or self._rows.turns.take())
        return self._reduce(0)

    def _reduce(self, turn: int) -> tuple[Any, ...]:
        """Workers' copies each take their `turn` of the seeds, or all would play alike."""
        origin, rows = self._origin, self._rows
        seeds = rows.upcoming.streams.tolist() if origin.reseeded and rows.seeded else None
        if turn and rows.seeded:
            seeds = later_seeds(rows.upcoming.streams[0], rows.size, turn)
        arguments = cloudpickle.dumps((origin.args, origin.kwargs))
        return rebuild, (type(self), arguments, seeds, self.device)

    def _check_kwargs(self, kwargs: dict[str, Any]) -> None:
        pass

    def _build_env(self) -> None:
        pass  # The batch exists by now: its size decides the env's shape.

    def __getattr__(self, name: str) -> Any:
        if hasattr(type(self), name):
            return object.__getattribute__(self, name)  # Lets a property's own error show.
        try:
            return torch.nn.Module.__getattr__(self, name)
        except AttributeError:
            wrapped = self.__dict__.get("_env")
            if wrapped is None or name.startswith("_"):
                raise
            return getattr(wrapped, name)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Returns a worker's copy: `ParallelEnv` and `SerialEnv` call an env as a factory."""
        if args or kwargs:
            raise TypeError(
                "An env that is already built takes no arguments. Call step() to play it, "
                "or pass a factory along with create_env_kwargs."
            )
        # A spawned process has just built a copy: a second one would double its workers.
        spare = self._origin.spare_in == os.getpid() and not any(self._rows.episodes)
        env = self if spare else rebuild(*self._reduce(self._rows.turns.take())[1])
        env._origin.spare_in = None
        return env

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close(raise_if_closed=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_size={self.batch_size}, device={self.device})"

    @property
    def seeds(self) -> list[int]:
        """Each row's seed: a single env with that seed plays the same episodes."""
        return self._rows.upcoming.streams.tolist()

    @property
    def episode_seed(self) -> Any:
        """The current episode's engine seed (None before a reset); a list for a batch."""
        return self._per_row([e and e.seed for e in self._rows.episodes])

    def _per_row(self, values: list[Any]) -> Any:
        return values if self.batch_size else values[0]

    def set_seed(self, seed: int | None = None, static_seed: bool = False) -> int | None:
        """Restarts the episode streams at the next reset; returns the next seed to use.

        The rows take successive seeds, or all take `seed` if `static_seed`.
        """
        if seed is None:
            return None
        seed = _checks.integer("seed", seed, minimum=0)
        self._restart_streams(seed, static_seed)
        super().set_seed(seed, static_seed=True)  # For what TorchRL itself seeds.
        return seed if static_seed else seed_after(self.seeds)

    def _set_seed(self, seed: int | None) -> None:
        pass  # set_seed did it, since it alone knows `static_seed`.

    def _restart_streams(self, seed: int, static: bool) -> None:
        size = self._rows.size
        self._rows.reseed([seed] * size if static else seed_chain(seed, size))
        self._origin.reseeded = True

    def _note_seeding(self, seeded: bool) -> None:
        self._rows.seeded, self._rows.turns = seeded, Turns()
        self._origin.reseeded = True

    def state_dict(self, **module_options: Any) -> Any:
        """Warns, in an env that cannot resume, that its episodes are not in the result."""
        if module_options.get("destination") is None and any(self._rows.episodes):
            warnings.warn(
                f"A {type(self).__name__} cannot resume: its state_dict() holds no episode and no "
                "seed. To play the same episodes again, keep env.seeds.",
                RuntimeWarning,
                stacklevel=2,
            )
        return super().state_dict(**module_options)

    @functools.cached_property
    def _screen(self) -> Screen:
        return Screen()

    def _present(self, pictures: torch.Tensor, mode: str) -> Any:
        """Returns what `render` does in a mode. A window shows the first row."""
        check_mode("mode", mode)
        if mode in ("rgb_array", None):
            return pictures
        each = pictures.flatten(0, -4).numpy() if self.batch_size else pictures.numpy()[None]
        if mode == "human":
            return self._screen.present(each[0], mode, METADATA["render_fps"])
        return self._per_row([self._screen.present(picture, mode, 0) for picture in each])

    def _has_shortcuts(self) -> bool:
        """Tells whether the env is a `SimulatorEnv` whose ways of stepping are all its own."""
        return False

    def _mask(self, tensordict: TensorDictBase | None, key: str) -> np.ndarray | None:
        mask = None if tensordict is None else entry(tensordict, (key,))
        if mask is None:
            return None
        if mask.numel() != self._rows.size:
            raise ValueError(
                f"The {key!r} mask has shape {tuple(mask.shape)}; expected one flag per env: "
                f"{(*self.batch_size, 1)}."
            )
        return mask.reshape(-1).bool().numpy(force=True)

    def _selected(self, mask: np.ndarray | None) -> Sequence[int]:
        return range(self._rows.size) if mask is None else np.flatnonzero(mask).tolist()

    def _step_proc_data(self, next_tensordict_out: TensorDict) -> TensorDict:
        if self.run_type_checks:
            return super()._step_proc_data(next_tensordict_out)
        return next_tensordict_out  # Shapes and flags are complete by construction.

    @property
    def _step_mdp(self) -> FastStepMDP:
        general = super()._step_mdp  # TorchRL builds a new one when the specs change.
        fast = self.__dict__.get("_fast_step_mdp")
        if fast is None or fast.general is not general:
            fast = self.__dict__["_fast_step_mdp"] = FastStepMDP(self, general)
        return fast

    def _skip_tensordic(self, tensordict: TensorDictBase) -> TensorDictBase:
        """TorchRL 0.11 calls this misspelt name when a "_step" mask holds no row."""
        return self._skip_tensordict(tensordict)

    def _reseed_rows(self, seed: Any, rows: Sequence[int]) -> None:
        """Applies `reset(seed=)`, a number or a list by row. The other rows keep their streams."""
        before, size = self._rows.upcoming, self._rows.size
        if np.ndim(seed) == 0:
            self._restart_streams(_checks.integer("seed", seed, minimum=0), False)
        else:
            if len(seed) != size:
                raise ValueError(f"seed must be an integer, or a list of {size}; got {seed!r}.")
            rows = [row for row in rows if seed[row] is not None]
            given = {row: _checks.integer("Each seed", seed[row], minimum=0) for row in rows}
            if not given:
                return
            self._restart_streams(given[rows[0]], True)
            self._rows.upcoming.streams[rows] = list(given.values())
        self._rows.upcoming.copy_from(before, ~self._rows.mask(rows))

    def _require_open(self, doing: str) -> None:
        if self.is_closed:
            raise RuntimeError(
                f"Cannot {doing}: the env is closed. Build a new {type(self).__name__} "
                "and call reset()."
            )

    def _done_spec(self, truncate: bool) -> Composite:
        spec = Composite(shape=self.batch_size, device=self.device)
        for name in ("done", "terminated", *(["truncated"] if truncate else [])):
            spec[name] = field_spec(_FLAG, (*self.batch_size, 1), device=self.device)
        return spec
