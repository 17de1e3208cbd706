"""The TorchRL side of a batch of Brax episodes."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext import _checks
from torchrl_envs_ext.brax import library
from torchrl_envs_ext.core.base import SeededEnv, batch_shape, check_float_dtype
from torchrl_envs_ext.core.specs import Route, composite_spec, field_spec
from torchrl_envs_ext.protocol import Field

if TYPE_CHECKING:
    from torchrl_envs_ext.brax.batch import BraxBatch
    from torchrl_envs_ext.brax.programs import Packed, Programs

_MODES = ("normal", "fast", "envpool", "disabled")
_NOT_OBSERVED = ("reward", "done", "terminated", "truncated", "stepped")


def _time_limit(episode_length: int | None, max_steps: int | None) -> int:
    if max_steps is not None:
        return _checks.integer("max_steps", max_steps, minimum=1)
    if episode_length is None:
        return 2**31 - 1
    return _checks.integer("episode_length", episode_length, minimum=1)


def _discount(value: object) -> float:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
        raise ValueError(f"discount must be a number from 0 to 1, got {value!r}.")
    return float(value)


def _shown(field: Field) -> Field:
    """Returns the field as torch holds it."""
    if field.dtype == np.bool_:
        return Field(field.shape or (1,), np.bool_, choices=2)
    if field.dtype.kind == "u" and field.dtype.itemsize > 1:  # Torch has few ops for these.
        return Field(field.shape, np.int64)
    return field


class BraxBase(SeededEnv):
    """What `BraxEnv` and `BraxWrapper` share. `build` takes the frame skip."""

    git_url = "https://github.com/google/brax"
    libname = "brax"
    _batch: BraxBatch

    def __init__(
        self,
        build: Callable[[int], Programs],
        *,
        num_envs: int | None = None,
        episode_length: int | None = 1000,
        autoreset: str = "normal",
        discount: float = 1.0,
        action_bounds: Any = None,
        seed: int | None = None,
        device: Any = None,
        max_steps: int | None = None,
        frame_skip: int = 1,
        truncate: bool = True,
        float_dtype: torch.dtype | None = None,
        num_workers: int | None = None,
        batch_size: Sequence[int] | None = None,
    ) -> None:
        if num_workers:
            raise ValueError("Brax runs its batch in JAX, with no workers. Pass num_envs alone.")
        if num_envs is not None:
            num_envs = _checks.integer("num_envs", num_envs, minimum=1)
        if seed is not None:
            seed = _checks.integer("seed", seed, minimum=0)
        check_float_dtype(float_dtype)
        shape = batch_shape(num_envs, batch_size)
        frame_skip = _checks.integer("frame_skip", frame_skip, minimum=1)
        mode = _checks.one_of("autoreset mode", autoreset, _MODES)
        rules = _time_limit(episode_length, max_steps), _discount(discount)
        device = None if device is None else torch.device(device)
        programs = build(frame_skip)

        # These import JAX, which `build` has shown to be installed.
        from torchrl_envs_ext.brax.batch import BraxBatch
        from torchrl_envs_ext.brax.bridge import TorchToJax, physics_device

        jax_device, shared = physics_device(device)
        self._batch = BraxBatch(programs, num_envs or 1, seed, mode, rules, jax_device)
        self._mode, self._rules = mode, rules
        self._truncate, self._float_dtype = truncate, float_dtype
        low, high = library.action_range(programs.env, action_bounds)
        self._action = Field(low.shape, programs.float_dtype, low, high)
        self._actions = TorchToJax(self._action, shape, shared)
        super().__init__(
            device=device or shared,
            batch_size=shape,
            frame_skip=frame_skip,
            allow_done_after_reset=self._idles,
        )
        self._env = programs.env

    @property
    def autoreset(self) -> str:
        """What happens to a row whose episode has ended."""
        return self._mode

    @property
    def episode_length(self) -> int:
        """The time limit, in frames."""
        return self._rules[0]

    max_steps = episode_length

    @property
    def discount(self) -> float:
        """The factor on each further step's reward in `episode_return`."""
        return self._rules[1]

    @property
    def _idles(self) -> bool:
        """Whether a row may stay done through a reset, and sit out a step."""
        return self._mode in ("envpool", "disabled")

    def _make_specs(self, env: None) -> None:
        batch, device = self.batch_size, self.device
        fields = {key: _shown(field) for key, field in self._batch.programs.fields.items()}
        keys = [key for key in fields if key[0] not in _NOT_OBSERVED]
        routes = [Route(key, key) for key in keys + [("stepped",)] * self._idles]
        floats: dict[str, Any] = {"float_dtype": self._float_dtype, "device": device}
        self.observation_spec = composite_spec(fields, routes, batch, **floats)
        self.reward_spec = field_spec(fields["reward",], batch, **floats)
        self.action_spec = field_spec(self._action, batch, device=device)
        self.full_done_spec = self._done_spec(self._truncate)

    def _init_env(self) -> None:
        from torchrl_envs_ext.brax.bridge import JaxToTorch

        specs = {
            key if isinstance(key, tuple) else (key,): spec
            for composite in (self.observation_spec, self.full_done_spec)
            for key, spec in composite.items(True, True)
        }
        programs, paid = self._batch.programs, {("reward",): self.reward_spec}
        self._reset_outputs = JaxToTorch(programs, specs, self.batch_size)
        self._step_outputs = JaxToTorch(programs, specs | paid, self.batch_size)

    def _ready(self, doing: str) -> None:
        self._require_open(doing)
        if self._batch.pid != os.getpid():
            raise RuntimeError(
                f"Cannot {doing} in a forked process, where JAX would hang. Batch with "
                "num_envs, or start processes with the 'spawn' method."
            )

    def _reset(
        self, tensordict: TensorDictBase | None = None, *, seed: int | None = None, **options: Any
    ) -> TensorDict:
        self._ready("reset")
        options.pop("set_state", None)
        if options:
            raise TypeError(f"A Brax env's reset takes only seed, got {', '.join(options)}.")
        mask = self._mask(tensordict, "_reset")
        if seed is not None:
            self._reseed_rows(seed, self._rows(mask))
        return self._emit(self._reset_outputs, self._batch.reset(mask))

    def _step(self, tensordict: TensorDictBase) -> TensorDict:
        self._ready("step")
        mask = self._mask(tensordict, "_step")
        if mask is None:
            mask = np.ones(self._batch.size, np.bool_)
        actions = self._actions.read(tensordict, self._batch.moving(mask))
        return self._emit(self._step_outputs, self._batch.step(actions, mask))

    def _emit(self, outputs: Any, packed: Packed) -> TensorDict:
        data = outputs.build(packed, self.device)
        if not self._truncate:
            data.set("terminated", data.get("done").clone())
        return data

    def _require_episode(self, doing: str) -> None:
        self._ready(doing)
        if not self._batch.started.all():
            raise RuntimeError(f"Cannot {doing} without an episode. Call reset() first.")

    def observe(self) -> TensorDict:
        """Returns the current observations and flags again, in the form of `reset`."""
        self._require_episode("observe")
        return self._emit(self._reset_outputs, self._batch.observe())

    @property
    def brax_state(self) -> Any:
        """Brax's current `State`, as JAX arrays with the env's batch size."""
        import jax

        self._require_episode("read the state")
        return jax.tree.map(lambda x: x if self.batch_size else x[0], self._batch.rows.state)

    def render(
        self, height: int = 240, width: int = 320, camera: str | None = None
    ) -> torch.Tensor:
        """Returns uint8 pictures of shape `(*batch_size, height, width, 3)`. Needs OpenGL."""
        from torchrl_envs_ext.brax.pictures import draw

        self._require_episode("render")
        state = self._batch.rows.state.pipeline_state
        pictures = draw(self._env, state, self._batch.size, height, width, camera)
        return torch.from_numpy(pictures if self.batch_size else pictures[0])

    def close(self, *, raise_if_closed: bool = True) -> None:
        """Releases the state. Closing twice is harmless."""
        self.is_closed = True
        self._batch.close()
