"""The TorchRL side of a batch of Brax episodes."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext import _checks
from torchrl_envs_ext.brax import arguments, library
from torchrl_envs_ext.core.base import SeededEnv, check_float_dtype
from torchrl_envs_ext.core.specs import Route, composite_spec, field_spec
from torchrl_envs_ext.protocol import Field
from torchrl_envs_ext.saving import state_format

if TYPE_CHECKING:
    from torchrl_envs_ext.brax.programs import Packed, Programs
    from torchrl_envs_ext.brax.rows import BraxRows

_VERSION = 1
_MODES = ("normal", "fast", "envpool", "disabled")
_NOT_OBSERVED = ("reward", "done", "terminated", "truncated", "stepped")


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
    _rows: BraxRows
    _resumes = True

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
        requires_grad: bool = False,
        allow_done_after_reset: bool = False,
        cache_clear_frequency: int | None = None,
        categorical_action_encoding: bool = False,
        from_pixels: bool = False,
        pixels_only: bool = False,
    ) -> None:
        arguments.check_no_pixels(from_pixels, pixels_only)
        # Either value holds, since no action is discrete.
        _checks.flag("categorical_action_encoding", categorical_action_encoding)
        truncate = _checks.flag("truncate", truncate)
        requires_grad = _checks.flag("requires_grad", requires_grad)
        allow_done_after_reset = _checks.flag("allow_done_after_reset", allow_done_after_reset)
        self._clear_every, self._steps = arguments.clearing_period(cache_clear_frequency), 0
        if seed is not None:
            seed = _checks.integer("seed", seed, minimum=0)
        check_float_dtype(float_dtype)
        shape = arguments.batch_shape(num_envs, batch_size, num_workers)
        frame_skip = arguments.frame_skip(frame_skip)
        mode = _checks.one_of("autoreset mode", autoreset, _MODES)
        rules = arguments.time_limit(episode_length, max_steps), arguments.discount(discount)
        device = None if device is None else torch.device(device)
        programs = build(frame_skip)

        # These import JAX, which `build` has shown to be installed.
        from torchrl_envs_ext.brax.autograd import Graph
        from torchrl_envs_ext.brax.bridge import TorchToJax, physics_device
        from torchrl_envs_ext.brax.rows import BraxRows

        jax_device, shared = physics_device(device)
        self._rows = BraxRows(programs, shape.numel(), seed, mode, rules, jax_device)
        self._graph: Graph | None = Graph(self._rows, shape) if requires_grad else None
        self._mode, self._rules, self._lock = mode, rules, threading.RLock()
        self._truncate, self._float_dtype = truncate, float_dtype
        low, high = library.action_range(programs.env, action_bounds)
        self._action = Field(low.shape, programs.float_dtype, low, high)
        self._actions = TorchToJax(self._action, shape, shared)
        super().__init__(
            device=device or shared,
            batch_size=shape,
            frame_skip=frame_skip,
            allow_done_after_reset=allow_done_after_reset or self._idles,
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
    def requires_grad(self) -> bool:
        """Whether gradients flow through a step."""
        return self._graph is not None

    @property
    def _idles(self) -> bool:
        """Whether a row may stay done through a reset, and sit out a step."""
        return self._mode in ("envpool", "disabled")

    def _make_specs(self, env: None) -> None:
        batch, device = self.batch_size, self.device
        fields = {key: _shown(field) for key, field in self._rows.programs.fields.items()}
        keys = [key for key in fields if key[0] not in _NOT_OBSERVED]
        routes = [Route(key, key) for key in keys + [("stepped",)] * self._idles]
        floats: dict[str, Any] = {"float_dtype": self._float_dtype, "device": device}
        self.observation_spec = composite_spec(fields, routes, batch, **floats)
        self.reward_spec = field_spec(fields["reward",], batch, **floats)
        self.action_spec = field_spec(self._action, batch, device=device)
        self.full_done_spec = self._done_spec(self._truncate)
        if self._graph:
            programs = self._rows.programs
            field = Field((programs.derivatives.width,), programs.float_dtype)
            self.observation_spec["state"] = field_spec(field, batch, device=device)
            self.state_spec["state"] = field_spec(field, batch, device=device)

    def _init_env(self) -> None:
        from torchrl_envs_ext.brax.bridge import JaxToTorch

        specs = {
            key if isinstance(key, tuple) else (key,): spec
            for composite in (self.observation_spec, self.full_done_spec)
            for key, spec in composite.items(True, True)
        }
        programs, paid = self._rows.programs, {("reward",): self.reward_spec}
        self._reset_outputs = JaxToTorch(programs, specs, self.batch_size)
        self._step_outputs = JaxToTorch(programs, specs | paid, self.batch_size)

    @contextlib.contextmanager
    def _turn(self, doing: str, *, in_episode: bool = False) -> Iterator[None]:
        """Checks that the env can be used, and makes other threads wait until it has been."""
        if self._rows.pid != os.getpid():
            raise RuntimeError(
                f"Cannot {doing} in a forked process, where JAX would hang. Batch with "
                "num_envs, or start processes with the 'spawn' method."
            )
        with self._lock:
            self._require_open(doing)
            if in_episode and not self._rows.started.all():
                raise RuntimeError(f"Cannot {doing} without an episode. Call reset() first.")
            yield

    def _reset(
        self, tensordict: TensorDictBase | None = None, *, seed: int | None = None, **options: Any
    ) -> TensorDict:
        options.pop("set_state", None)
        if options:
            raise TypeError(f"A Brax env's reset takes only seed, got {', '.join(options)}.")
        mask = self._mask(tensordict, "_reset")
        with self._turn("reset"):
            if seed is not None:
                self._reseed_rows(seed, self._selected(mask))
            if not self._graph or mask is None:
                return self._show(self._rows.reset(mask))
            held = self._rows.held(mask)
            data = self._show(self._rows.reset(mask))
            self._graph.keep_history(data, held)
            return data

    def _step(self, tensordict: TensorDictBase) -> TensorDict:
        with self._turn("step"):
            data = self._advance(tensordict)
            self._steps += 1
            if self._clear_every and self._steps % self._clear_every == 0:
                self.clear_cache()
            return data

    def _advance(self, tensordict: TensorDictBase) -> TensorDict:
        mask = self._mask(tensordict, "_step")
        if mask is None:
            mask = np.ones(self._rows.size, np.bool_)
        moving, graph = self._rows.moving(mask), self._graph
        actions = self._actions.read(tensordict, moving)
        if not graph:
            return self._emit(self._step_outputs, self._rows.step(actions, mask)[0])
        before = graph.read(tensordict, moving)
        packed, transition = self._rows.step(actions, mask)
        action = tensordict.get("action")
        data = self._emit(self._step_outputs, *graph.link(before, action, transition, packed))
        graph.remember(data if self._idles else None)
        return data

    def _show(self, packed: Packed) -> TensorDict:
        return self._emit(self._reset_outputs, packed, self._graph.state() if self._graph else None)

    def _emit(self, outputs: Any, packed: Packed, state: torch.Tensor | None = None) -> TensorDict:
        data = outputs.build(packed, self.device)
        if state is not None:
            data.set("state", state.to(self.device))
        if not self._truncate:
            data.set("terminated", data.get("done").clone())
        return data

    def observe(self) -> TensorDict:
        """Returns the current observations and flags again, in the form of `reset`."""
        with self._turn("observe", in_episode=True):
            return self._show(self._rows.observe())

    def _identity(self) -> dict[str, Any]:
        from torchrl_envs_ext.brax.physics_bytes import layout_digest

        return {
            **library.describe(self._env),
            "arrays": layout_digest(self._rows.programs.row_shapes),
            "batch_size": list(self.batch_size),
            "frame_skip": self.frame_skip,
            "episode_length": self.episode_length,
            "autoreset": self.autoreset,
            "discount": repr(self.discount),  # A collector would round a float.
        }

    def state_dict(self, **module_options: Any) -> collections.OrderedDict[str, Any]:
        """Returns every row's physics and its place in its stream, as tensors and plain values."""
        if module_options.get("destination") is not None:
            # A module that holds this env is saving its weights, and would not load a game.
            return super().state_dict(**module_options)
        with self._turn("save the state"):
            (places, physics), seeded = self._rows.save(), self._rows.seeded
        return state_format.seal(_VERSION, places, "physics", physics, self._identity(), {}, seeded)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Goes on from a saved state; see `observe`. An empty state changes nothing.

        `strict` is accepted for TorchRL, and a state is checked in full whatever its value.

        Raises:
            ValueError: The state is damaged, or comes from another version or kind
                of env. The env is then as it was.
        """
        if state_format.is_blank(state_dict):
            return
        with self._turn("load a state"):
            saved = state_format.unseal(state_dict, "physics", self._identity(), _VERSION)
            self._rows.restore(*saved)
            self._note_seeding(bool(state_dict["seeded"]))
            if self._graph:
                self._graph.remember(None)

    def clear_cache(self) -> None:
        """Empties JAX's caches, as TorchRL's wrapper does. The next step compiles again."""
        import jax

        jax.clear_caches()

    @property
    def brax_state(self) -> Any:
        """Brax's current `State`, as JAX arrays with the env's batch size."""
        import jax

        with self._turn("read the state", in_episode=True):
            state = self._rows.states.state
        return jax.tree.map(lambda x: x.reshape((*self.batch_size, *x.shape[1:])), state)

    def render(
        self,
        height: int = 240,
        width: int = 320,
        camera: str | None = None,
        *,
        mode: str = "rgb_array",
    ) -> Any:
        """Returns uint8 pictures of shape `(*batch_size, height, width, 3)`. Needs OpenGL."""
        from torchrl_envs_ext.brax.pictures import draw

        with self._turn("render", in_episode=True):
            state = self._rows.states.state.pipeline_state
        pictures = draw(self._env, state, self._rows.size, height, width, camera)
        shaped = torch.from_numpy(pictures).view(*self.batch_size, *pictures.shape[1:])
        return self._present(shaped, mode)

    def close(self, *, raise_if_closed: bool = True) -> None:
        """Releases the state. Closing twice is harmless."""
        self.is_closed = True
        self._screen.close()
        self._rows.close()
        if self._graph:
            self._graph.remember(None)
