"""Shorter ways through TorchRL's `step_and_maybe_reset` and `rollout`, with the same results."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext.core import rollout
from torchrl_envs_ext.core.base import SeededEnv
from torchrl_envs_ext.core.compat import holds_only_tensors, plain_entries
from torchrl_envs_ext.core.lending import TensorLender

_BYPASSED = frozenset(
    "step reset maybe_reset any_done _step _reset _step_and_maybe_reset _post_step_mdp_hooks "  # noqa: SIM905
    "_compiled_step_and_maybe_reset _rollout_nonstop _rollout_stop_early".split()
)


class ShortcutEnv(SeededEnv):
    """The base of an env that knows on the host which rows have ended.

    Its direct subclass has the `_step` and `_reset` that the shortcuts count on: in a reset, the
    other rows show what they showed before. Whoever overrides more gets TorchRL's way.
    """

    _restarted = True
    """False if the last `step_and_maybe_reset` is known to have reset no row."""

    def _any_ended(self) -> bool:
        raise NotImplementedError

    def _ended_rows(self) -> np.ndarray:
        raise NotImplementedError

    def _has_shortcuts(self) -> bool:
        kind: type = type(self)
        overridden = _overrides(kind) or not _BYPASSED.isdisjoint(vars(self))
        return not (overridden or self.run_type_checks)

    @functools.cached_property
    def _rollout_storage(self) -> TensorLender:
        return TensorLender()

    def rollout(
        self, max_steps: int, policy: Any = None, callback: Any = None, **options: Any
    ) -> TensorDictBase:
        """As TorchRL's. With the usual options, the simulator draws straight into the result."""
        if callback is None and self._has_shortcuts() and rollout.is_usual(max_steps, options):
            return rollout.rollout(self, max_steps, policy, **options)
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
            self.__dict__["_restarted"] = True
            return super().step_and_maybe_reset(tensordict)
        entries["next"] = self._step(tensordict)
        following = self._step_mdp(tensordict)
        ended = self.__dict__["_restarted"] = self._any_ended()
        return tensordict, self._restart_ended(following) if ended else following

    def _restart_ended(self, data: TensorDictBase) -> TensorDictBase:
        if not holds_only_tensors(data):
            return self.maybe_reset(data)
        rows, done = self._ended_rows(), data.get("done")
        fresh = self._reset(TensorDict(_reset=torch.from_numpy(rows)))
        if not rows.all():
            # TorchRL blanks a restarted row's other entries, such as a recurrent state.
            for key in {*data.keys(True, True)} - {*fresh.keys(True, True)}:
                value = data.get(key)
                where = done.to(value.device).view(-1, *[1] * (value.ndim - 1))
                data.set(key, value.masked_fill(where, 0))
        return data.update(fresh)


@functools.cache
def _overrides(kind: type) -> bool:
    below = kind.__mro__[: kind.__mro__.index(ShortcutEnv)]
    inherited = [each for each in below if ShortcutEnv not in each.__bases__]
    return any(not _BYPASSED.isdisjoint(vars(each)) for each in inherited)
