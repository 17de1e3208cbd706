"""TorchRL's `Collector`, without its copies."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torchrl.collectors
from tensordict import TensorDict, TensorDictBase
from torchrl.envs.utils import set_exploration_type

from torchrl_envs_ext import _compat
from torchrl_envs_ext.collecting.direct import ArrayPolicy, DirectLoop, can_play
from torchrl_envs_ext.core import shortcuts
from torchrl_envs_ext.core.base import SeededEnv
from torchrl_envs_ext.core.env import SimulatorEnv
from torchrl_envs_ext.core.stale_inputs import shows_present
from torchrl_envs_ext.protocol import Key
from torchrl_envs_ext.rollouts.array_pool import TensorPool
from torchrl_envs_ext.rollouts.loop import Policy, RolloutLoop, unwrap
from torchrl_envs_ext.rollouts.recording import large_entries

_DISPATCH = ("backend", "backend_options", "num_collectors", "sync")
_END = object()


class _Dispatching(type(torchrl.collectors.Collector)):  # type: ignore[misc]
    """TorchRL builds other kinds of collector for some arguments, but not for a subclass."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is Collector:
            if kwargs.get("backend") == "direct":
                rest = {name: value for name, value in kwargs.items() if name != "backend"}
                kwargs = rest if all(rest.get(name) is None for name in _DISPATCH) else kwargs
            env = args[0] if args else kwargs.get("create_env_fn")
            if isinstance(env, Sequence) or any(kwargs.get(name) is not None for name in _DISPATCH):
                return torchrl.collectors.Collector(*args, **kwargs)
        return super().__call__(*args, **kwargs)


class Collector(torchrl.collectors.Collector, metaclass=_Dispatching):
    """A drop-in for `torchrl.collectors.Collector`: the same arguments, methods and batches.

    Simulators draw straight into a batch's memory, and a batch is handed over without a copy.
    Its memory is used again once the batch, and every view and NumPy array of it, is gone.
    For other packages' envs, and where it has no faster way, it runs TorchRL's code.
    """

    return_same_td: bool
    _carrier: TensorDictBase

    @functools.wraps(torchrl.collectors.Collector.__init__, assigned=())  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._storage = TensorPool()
        self._lent: dict[Key, torch.Tensor] = {}
        """Those tensors of TorchRL's buffer that the caller may hold."""
        self._handing_over = False
        super().__init__(*args, **kwargs)

    def iterator(self) -> Iterator[TensorDictBase]:
        with contextlib.closing(super().iterator()) as batches:
            while (batch := self._next_of(batches)) is not _END:
                yield batch

    def _next_of(self, batches: Iterator[Any]) -> Any:
        if self.return_same_td or not self._large_paths():
            return next(batches, _END)
        # This stops TorchRL from cloning the batch. `_postproc` clones what is not lent.
        self.return_same_td = self._handing_over = True
        try:
            return next(batches, _END)
        finally:
            self.return_same_td = self._handing_over = False

    def _postproc(self, tensordict_out: TensorDictBase) -> TensorDictBase:
        batch = super()._postproc(tensordict_out)
        if not self._handing_over:
            return batch
        return _clone_except(batch, {id(tensor) for tensor in self._lent.values()})

    def _large_paths(self) -> list[Key]:
        """Returns the buffer's large observations, if each batch overwrites them on the CPU."""
        if self.closed or not self._fills_buffer():
            return []
        buffer, carrier = self._final_rollout, self._carrier
        if buffer.is_locked or not all(value.is_cpu for value in buffer.values(True, True)):
            return []
        return [
            path
            for path in self._large_entries
            if type(_compat.entry(buffer, path)) is torch.Tensor
            and _compat.entry(carrier, path[path[0] == "next" :]) is not None
        ]

    @functools.cached_property
    def _large_entries(self) -> list[Key]:
        return list(large_entries(self.env))

    def _fills_buffer(self) -> bool:
        return (
            self._use_buffers
            and self.interruptor is None
            and self.replay_buffer is None
            and isinstance(unwrap(self.env)[0], SeededEnv)
        )

    @torch.no_grad()
    def rollout(self) -> TensorDictBase:
        """Collects one batch into the collector's buffer, and returns that."""
        self._follow_jump()
        large = self._large_paths()
        self._renew_storage(large)
        if not self._has_fast_loop():
            return super().rollout()
        options = _compat.CollectorOptions(self)
        options.before_batch()
        buffer, length = self._final_rollout, self.frames_per_batch
        random = self._should_use_random_frames()
        policy = self.env.rand_action if random else self._wrapped_policy
        stacked = {path: buffer.get(path) for path in large if not buffer.get(path).requires_grad}
        loop = RolloutLoop(self.env, policy, self._carrier, length, stacked)
        direct = None
        if self._carrier.device in (None, self.env.device) and can_play(self.env, buffer):
            blind = loop.is_random or bool(isinstance(policy, ArrayPolicy) and policy.reads)
            direct = DirectLoop(self.env, buffer, stacked, loop.unread, blind)
        try:
            with set_exploration_type(self.exploration_type):
                for _ in range(length):
                    if not (direct and direct.asks(policy, self._carrier)):
                        self._ask(loop.policy, options)
                    if direct and not direct.takes(self._carrier):
                        for step in direct.steps():
                            loop.recording.keep(step)
                        direct = None
                    if direct:
                        self._advance_directly(direct, options)
                    else:
                        self._advance(loop, options)
        except BaseException:
            self._carrier = direct.up_to_date(self._carrier) if direct else self._carrier
            self._carrier = self._carrier.clone()  # It may show storage that is written again.
            raise
        batch = direct.finish() if direct else loop.recording.stack_into(buffer)
        return self._maybe_set_truncated(batch)

    def _renew_storage(self, large: Sequence[Key]) -> None:
        lent = {}
        for path in {*self._lent, *(large if self._handing_over else ())}:
            if (old := _compat.entry(self._final_rollout, path)) is not None:
                lent[path] = self._storage.take(path, old.shape, old.dtype)
                _compat.replace_entry(self._final_rollout, path, lent[path])
        self._lent = lent if self._handing_over else {}

    def _has_fast_loop(self) -> bool:
        return (
            self._fills_buffer()
            and not (self.reset_at_each_iter or self.compiled_policy or self.cudagraphed_policy)
            and not (self._cast_to_policy_device or getattr(self, "compact_obs", False))
            and self.storing_device in (None, self.env.device)
            and _compat.holds_only_tensors(self._carrier)
        )

    def _ask(self, policy: Policy, options: _compat.CollectorOptions) -> None:
        with options.weights_lock:
            chosen = policy(self._carrier)
        if chosen is not self._carrier:
            self._carrier.update(chosen, keys_to_update=self._policy_output_keys)

    def _advance(self, loop: RolloutLoop, options: _compat.CollectorOptions) -> None:
        env, step = self.env, self._carrier
        given = step if step.device == env.device else step.to(env.device, non_blocking=False)
        stepped, following, restarted = loop.advance(given)
        if step.device is None and env.device is not None:
            stepped.get("next").clear_device_()
            following.clear_device_()
        if stepped is not step:
            step.set("next", stepped.get("next"))
        loop.recording.keep(step)
        self._carrier = following
        options.count_frames(self.n_env)
        if options.tracks_trajectories and (restarted or given is not step):
            following.set("collector", step.get("collector").copy())
        if options.tracks_trajectories and restarted:  # This waits for the device.
            self._update_traj_ids(stepped)

    def _advance_directly(self, direct: DirectLoop, options: _compat.CollectorOptions) -> None:
        self._carrier, ended = direct.advance(self._carrier)
        options.count_frames(self.n_env)
        if not ended:
            return
        last = self._carrier.copy()
        self._carrier = self.env._restart_ended(self._carrier)
        if options.tracks_trajectories:
            self._carrier.set("collector", last.pop("collector"))
            self._update_traj_ids(TensorDict(next=last, batch_size=last.batch_size))

    def _follow_jump(self) -> None:
        """Starts new trajectories in the rows that were restored since the last batch."""
        env, carrier = self.env, self._carrier
        if not isinstance(env, SimulatorEnv) or env._jump is None or not env._rows.has_episode():
            return
        rows, env._jump = torch.from_numpy(env._jump.rows), None
        if shows_present(env, carrier):
            return
        present, moved = env.observe(), rows.view(*env.batch_size, 1).to(env.device)
        following = carrier.exclude("collector")
        shortcuts.blank_rows(following, present, moved)
        carrier.update(env.maybe_reset(following.update(present)))
        if _compat.CollectorOptions(self).tracks_trajectories:
            ended = env.full_done_spec.zero().set("done", moved)
            self._update_traj_ids(TensorDict(next=ended, batch_size=env.batch_size))

    def shutdown(self, *args: Any, **kwargs: Any) -> None:
        super().shutdown(*args, **kwargs)
        self._storage, self._lent = TensorPool(), {}


def _clone_except(node: Any, spared: set[int]) -> Any:
    """Clones a batch, but takes over the tensors with the given ids, once each."""
    if id(node) in spared:
        spared.remove(id(node))
        return node
    if type(node) is not TensorDict:
        return node.clone()
    entries = {name: _clone_except(value, spared) for name, value in node.items()}
    return _compat.with_entries(node, entries)
