"""The one TorchRL base class: masks, seeds, devices, validation and closing."""

from __future__ import annotations

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.collectors import Collector
from torchrl.envs import FrameSkipTransform

from torchrl_envs_ext import _checks
from torchrl_envs_ext._compat import holds_only_tensors, plain_entries
from torchrl_envs_ext.core import callers, shortcuts
from torchrl_envs_ext.core.actions import Actions
from torchrl_envs_ext.core.base import SeededEnv, batch_shape, check_float_dtype
from torchrl_envs_ext.core.leaves import BufferedLeaf, DrawnLeaf, Leaf
from torchrl_envs_ext.core.outputs import Drawing, Outputs
from torchrl_envs_ext.core.rows import Rows
from torchrl_envs_ext.core.specs import Route, composite_spec
from torchrl_envs_ext.core.stale_inputs import Jump
from torchrl_envs_ext.pool.buffers import Buffers
from torchrl_envs_ext.pool.cores import usable_cores
from torchrl_envs_ext.pool.local import LocalPool
from torchrl_envs_ext.pool.loop import SimulatorLoop
from torchrl_envs_ext.pool.shard import Factory
from torchrl_envs_ext.protocol import Layout, Outs, RowConfig
from torchrl_envs_ext.rollouts import rollout
from torchrl_envs_ext.rollouts.array_pool import TensorPool
from torchrl_envs_ext.rollouts.recording import Recording

_WORKER_TIMEOUT = 300.0
_Method = TypeVar("_Method", bound=Callable[..., Any])


def one_at_a_time(method: _Method) -> _Method:
    """Makes a call from a second thread wait: the two would get each other's results."""

    @functools.wraps(method)
    def locked(env: SimulatorEnv, *args: Any, **kwargs: Any) -> Any:
        if not env.is_closed:
            env._rows.adopt()  # The lock's holder may have stayed behind in a parent process.
        with env._rows.lock:
            return method(env, *args, **kwargs)

    return cast(_Method, locked)


class SimulatorEnv(SeededEnv):
    """A TorchRL env over one `Simulator`, or a batch of them.

    Args:
        factory: Builds one `Simulator`, or a `BatchSimulator` for all the rows of one
            process. With workers, it is sent by cloudpickle.
        seed: Names the stream of episodes. None draws one, shown by `seeds`.
        num_envs: If given, the batch size is `(num_envs,)`.
        num_workers: Worker processes; 0 runs in this process. A batch defaults
            to the usable cores. Given alone, it also sets `num_envs`.
        max_steps: Ends an episode after this many frames.
        frame_skip: Frames per step. Rewards are summed, and the skip stops at
            the end of an episode.
        truncate: Whether time limits set a `truncated` key, or `terminated`.
        categorical_actions: Whether discrete actions are indices, or one-hot.
        float_dtype: The dtype of floating observations and rewards, if not the
            simulator's own.
        device: Where outputs are put. Actions may come from any device.
        worker_timeout: Seconds that a worker may take over one step or reset
            of all its rows, before it counts as hung.
        on_worker_failure: "raise", or "restart" to end the lost rows as done,
            with a warning, and go on.
    """

    _rows: Rows
    _one_simulator_per_worker = False
    """Set for engines that allow one instance a process."""

    def __init__(
        self,
        factory: Factory,
        *,
        seed: int | None = None,
        num_envs: int | None = None,
        num_workers: int | None = None,
        max_steps: int | None = None,
        frame_skip: int = 1,
        truncate: bool = True,
        categorical_actions: bool = True,
        float_dtype: torch.dtype | None = None,
        device: Any = None,
        worker_timeout: float = _WORKER_TIMEOUT,
        on_worker_failure: str = "raise",
        batch_size: Sequence[int] | None = None,
        allow_done_after_reset: bool = False,
    ) -> None:
        num_envs, workers = self._plan_workers(num_envs, num_workers)
        shape = batch_shape(num_envs, batch_size)
        if max_steps is not None:
            max_steps = _checks.integer("max_steps", max_steps, minimum=1)
        if seed is not None:
            seed = _checks.integer("seed", seed, minimum=0)
        frame_skip = _checks.integer("frame_skip", frame_skip, minimum=1)
        check_float_dtype(float_dtype)
        worker_timeout = _checks.seconds("worker_timeout", worker_timeout)
        if worker_timeout != _WORKER_TIMEOUT and not workers:
            warnings.warn(
                "worker_timeout has no effect, since this env starts no workers. Pass num_workers "
                "too, or leave it out.",
                RuntimeWarning,
                stacklevel=3,
            )
        policy = _checks.one_of("on_worker_failure", on_worker_failure, ("raise", "restart"))
        self.categorical_actions = _checks.flag("categorical_actions", categorical_actions)
        self.max_steps, self._float_dtype = max_steps, float_dtype
        self._truncate = _checks.flag("truncate", truncate)
        allow_done_after_reset = _checks.flag("allow_done_after_reset", allow_done_after_reset)
        config = RowConfig(frame_skip, max_steps)
        self._rows = Rows(
            factory, config, num_envs or 1, seed, workers, worker_timeout, policy == "restart"
        )
        try:
            super().__init__(
                device=device,
                batch_size=shape,
                frame_skip=frame_skip,
                allow_done_after_reset=allow_done_after_reset,
            )
        except BaseException:
            self._rows.pool.close()
            raise

    def _plan_workers(self, envs: int | None, workers: int | None) -> tuple[int | None, int]:
        if workers is not None:
            workers = _checks.integer("num_workers", workers, minimum=0)
        if envs is not None:
            envs = _checks.integer("num_envs", envs, minimum=1)
        elif workers:
            envs = workers
        if self._one_simulator_per_worker:
            if workers not in (None, envs or 1):
                raise ValueError(
                    f"{type(self).__name__} needs one worker per env, since its engine allows "
                    "one instance a process. Pass num_envs alone."
                )
            return envs, envs or 1
        if os.name != "posix":
            if workers:
                raise ValueError("Workers need Linux or macOS. Pass num_workers=0.")
            return envs, 0
        return envs, min(envs or 0, usable_cores() if workers is None else workers)

    def _routes(self, layout: Layout) -> tuple[list[Route], list[Route], list[Route]]:
        """Places the observations, actions and rewards; by default under their own keys."""
        observations, actions, rewards = (
            [Route(key, key) for key in fields]
            for fields in (layout.observations, layout.actions, layout.rewards)
        )
        return observations, actions, rewards

    def _make_specs(self, env: None) -> None:
        layout, batch, device = self._layout, self.batch_size, self.device
        self._placed = observations, actions, rewards = self._routes(layout)
        floats = {"float_dtype": self._float_dtype, "device": device}
        one_hot = not self.categorical_actions
        self.observation_spec = composite_spec(layout.observations, observations, batch, **floats)
        self.full_reward_spec = composite_spec(layout.rewards, rewards, batch, **floats)
        self.full_action_spec = composite_spec(
            layout.actions, actions, batch, one_hot=one_hot, device=device
        )
        self.full_done_spec = self._done_spec(self._truncate)
        flags = self.full_done_spec.keys(leaves_only=True)
        self._flags = {name: np.zeros(self._rows.size, np.bool_) for name in flags}
        self._actions = Actions(layout.actions, actions, batch, one_hot)

    def _init_env(self) -> None:
        self._arrays = buffers = self._rows.pool.buffers
        observations, _, rewards = self._placed
        shown = [*self._observation_leaves(observations), *self._flag_leaves()]
        paid = self._leaves(rewards, buffers.rewards, self.full_reward_spec)
        simulator = getattr(self._rows.pool, "simulator", None)
        self._outputs = Outputs(shown, paid, self.batch_size, self._rows.draw, simulator)
        self._rollout_pool = TensorPool()

    def _leaves(self, routes: Sequence[Route], arrays: Any, spec: Any) -> list[Leaf]:
        return [BufferedLeaf(r, arrays[r.source], spec[r.key], self.batch_size) for r in routes]

    def _flag_leaves(self) -> list[Leaf]:
        """A flag under a group repeats the root's for each player."""
        leaves: list[Leaf] = []
        for key, spec in self.full_done_spec.items(True, True):
            path = (key,) if isinstance(key, str) else key
            flags = self._flags[path[-1]]
            if path[1:]:
                flags = np.broadcast_to(flags[:, None], (len(flags), spec.shape[-2]))
            leaves.append(BufferedLeaf(Route(path, path), flags, spec, self.batch_size))
        return leaves

    def _observation_leaves(self, routes: Sequence[Route]) -> list[Leaf]:
        fields, spec = self._layout.observations, self.observation_spec
        if self._rows.pool.unbuffered:
            return [DrawnLeaf(r, fields[r.source], spec[r.key], self.batch_size) for r in routes]
        return self._leaves(routes, self._arrays.observations, spec)

    @property
    def _layout(self) -> Layout:
        return self._rows.pool.layout

    @property
    def _local_simulator(self) -> Any:
        """The simulator of a single env that runs in this process, or None."""
        batch = self.__dict__["_rows"]
        if not isinstance(batch.pool, LocalPool) or batch.size > 1:
            return None
        simulator = batch.pool.simulator
        return simulator.simulators[0] if isinstance(simulator, SimulatorLoop) else simulator

    @property
    def seeds(self) -> list[int]:
        """Each row's seed: a single env with that seed plays the same episodes."""
        if not self.is_closed:
            self._rows.adopt()
        return super().seeds

    @property
    def worker_pids(self) -> list[int]:
        """The process ids of the live workers."""
        return self._rows.pool.pids

    def _ready(self, doing: str) -> None:
        self._require_open(doing)
        self._rows.adopt()
        if self._arrays is not self._rows.pool.buffers:
            self._init_env()

    @one_at_a_time
    def _reset(
        self, tensordict: TensorDictBase | None = None, *, seed: int | None = None, **options: Any
    ) -> TensorDict:
        self._ready("reset")
        rows = self._selected(self._mask(tensordict, "_reset"))
        if seed is not None:
            self._reseed_rows(seed, rows)
        options.pop("set_state", None)
        self._reset_rows(rows, options)
        if self._jump is not None and len(rows) == self._rows.size:
            self._jump = None
        return self._emit(stepped=False)

    def _reset_proc_data(self, tensordict: Any, tensordict_reset: TensorDict) -> TensorDict:
        if tensordict is None:
            return tensordict_reset  # There is nothing to merge, and every row has just started.
        return super()._reset_proc_data(tensordict, tensordict_reset)

    def _reset_rows(self, rows: Sequence[int], options: dict[str, Any]) -> None:
        self._rows.reset(rows, options)

    @one_at_a_time
    def _step(self, tensordict: TensorDictBase) -> TensorDict:
        self._ready("step")
        mask = self._mask(tensordict, "_step")
        rows = self._selected(mask)
        if self._any_ended() and callers.outermost(FrameSkipTransform) is not None:
            # It steps on past an episode's end. Those rows stand still, unpaid.
            mask = self._rows.mask(rows) & (self._arrays.endings == 0)
            rows = self._selected(mask)
        drawing = self._outputs.prepare_step(self.device) if mask is None else None
        self._play(tensordict, mask, rows, drawing.outs if drawing else ())
        if mask is not None:
            for reward in self._arrays.rewards.values():
                reward[~mask] = 0
        return self._emit(True, drawing)

    @one_at_a_time
    def _step_into(self, tensordict: TensorDictBase, outs: Outs) -> None:
        """Steps every row. The caller reads the rewards and endings from the arrays."""
        self._require_open("step")
        self._play(tensordict, None, range(self._rows.size), outs)

    def _play(
        self, tensordict: TensorDictBase, mask: np.ndarray | None, rows: Sequence[int], outs: Outs
    ) -> None:
        self._rows.check_steppable(rows)
        if self._jump is not None:
            self._jump.check(self, tensordict)
            self._jump = None
        self._actions.write(tensordict, mask, self._arrays.actions)
        self._step_rows(rows, outs)

    def _note_jump(self, rows: Sequence[int], through: Any = None) -> None:
        """Says that rows went to another moment, which whoever steps them may not know."""
        if callers.outermost(Collector) is None:  # Else its policy looks ahead, or it is loading.
            earlier = False if self._jump is None else self._jump.rows
            self._jump = Jump(self._rows.mask(rows) | earlier, through)

    def _step_rows(self, rows: Sequence[int], outs: Outs = ()) -> None:
        self._rows.step(rows, outs)

    def _emit(self, stepped: bool, drawing: Drawing | None = None) -> TensorDict:
        self._set_flags()
        return self._outputs.build(stepped, self.device, drawing)

    def _set_flags(self) -> None:
        endings, flags = self._arrays.endings, self._flags
        flags["done"][:] = endings
        if self._truncate:
            flags["terminated"][:] = endings & 1
            flags["truncated"][:] = endings & 2
        else:
            flags["terminated"][:] = endings

    @one_at_a_time
    def _record(self, recording: Recording, step: Callable[[Any], Any], data: Any) -> Any:
        return self._outputs.record(recording, step, data)

    def _any_ended(self) -> bool:
        return self._rows.any_ended()

    def _has_shortcuts(self) -> bool:
        return shortcuts.are_safe(self, SimulatorEnv)

    def rollout(
        self, max_steps: int, policy: Any = None, callback: Any = None, **options: Any
    ) -> TensorDictBase:
        """As TorchRL's. With the usual options, the simulator draws straight into the result."""
        if callback is None and self._has_shortcuts() and rollout.is_usual(max_steps, options):
            return rollout.rollout(self, int(max_steps), policy, **options)
        return super().rollout(max_steps, policy, callback, **options)

    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """As TorchRL's, but it asks no tensor whether an episode has ended."""
        entries = plain_entries(tensordict)
        if (
            entries is None
            or "next" in entries
            or "_step" in entries
            or tensordict.is_locked
            or (tensordict.batch_size, tensordict.device) != (self.batch_size, self.device)
            or not self._has_shortcuts()
        ):
            return super().step_and_maybe_reset(tensordict)
        entries["next"] = self._step(tensordict)
        following = self._step_mdp(tensordict)
        return tensordict, self._restart_ended(following) if self._any_ended() else following

    def _restart_ended(self, data: TensorDictBase) -> TensorDictBase:
        if not holds_only_tensors(data):
            return self.maybe_reset(data)
        ended = self._arrays.endings != 0
        fresh = self._reset(TensorDict(_reset=torch.from_numpy(ended)))
        if not ended.all():
            shortcuts.blank_rows(data, fresh, data.get("done"))
        return data.update(fresh)

    @one_at_a_time
    def observe(self) -> TensorDict:
        """Returns the current observations and flags again, in the form of `reset`."""
        self._require_episode("observe")
        return self._emit(stepped=False)

    def _require_episode(self, doing: str) -> None:
        self._ready(doing)
        if not self._rows.has_episode():
            raise RuntimeError(f"Cannot {doing} without an episode. Call reset() first.")

    @one_at_a_time
    def _call(self, method: str, *args: Any) -> list[Any]:
        """Calls a method of every row's simulator, wherever that runs."""
        self._ready(method)
        return self._rows.call(method, range(self._rows.size), *args)

    @one_at_a_time
    def _pictures(self, method: str, *args: Any) -> torch.Tensor:
        """Returns what the simulators' `method` draws, with the env's batch size."""
        self._require_episode("render")
        pictures = np.stack(self._call(method, *args))
        return torch.from_numpy(pictures if self.batch_size else pictures[0])

    def close(self, *, raise_if_closed: bool = True) -> None:
        """Ends the workers and releases the simulators. Closing twice is harmless."""
        self.is_closed = True
        self._rows.pool.close()
        self._screen.close()
        self._release_buffers()

    def _release_buffers(self) -> None:
        """Drops every view of the buffers: shared memory is freed with the last one."""
        unobserved = dataclasses.replace(self._layout, observations={})
        shared, self._arrays = self._arrays, Buffers(unobserved, self._rows.size)
        self._arrays.frames[:] = shared.frames
        self._outputs = Outputs([], [], self.batch_size, self._rows.draw, None)
        self._rollout_pool = TensorPool()
