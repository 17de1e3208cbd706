"""What `Collector` and `rollout` share: asking a policy, and stepping into a recording."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from tensordict import TensorDictBase
from tensordict.nn import TensorDictModuleBase
from torchrl import envs
from torchrl.data import Categorical, Composite
from torchrl.envs import EnvBase, ObservationTransform, Transform, TransformedEnv

from torchrl_envs_ext._compat import RandomPolicy, entry, plain_entries
from torchrl_envs_ext.protocol import Key
from torchrl_envs_ext.rollouts.recording import Recording

Policy = Callable[[TensorDictBase], TensorDictBase]
_Result = TypeVar("_Result")
_KNOWN_PACKAGES = ("torchrl.", "torchrl_envs_ext.")
_FLAGS_UNTOUCHED = (
    *(envs.InitTracker, envs.TensorDictPrimer, envs.DoubleToFloat, envs.TimeMaxPool),
    *(envs.RewardSum, envs.RewardScaling, envs.RewardClipping),
)


def unwrap(env: Any) -> tuple[Any, list[Transform]]:
    """Returns the env inside all `TransformedEnv`s, and their transforms from the outside in."""
    transforms = []
    while isinstance(env, TransformedEnv):
        transforms.append(env.transform)
        env = env.base_env
    return env, transforms


def _random_spec(policy: Any) -> Composite | None:
    """Returns the spec that a policy draws from, if that is all that it does."""
    if getattr(policy, "__func__", None) is EnvBase.rand_action:
        return policy.__self__.full_action_spec
    if type(policy) is RandomPolicy and type(policy.action_spec) is Composite:
        return policy.action_spec
    return None


def _sampler(spec: Any) -> Callable[[], torch.Tensor]:
    """Returns `spec.rand`, or for plain choices the same draw without the spec's checks."""
    if (
        type(spec) is not Categorical
        or spec.mask is not None
        or min(spec.space.n, *spec.shape, 0) < 0
    ):
        return spec.rand
    return functools.partial(
        torch.randint, spec.space.n, spec.shape, dtype=spec.dtype, device=spec.device
    )


def _draw_actions(samplers: list[tuple[Key, Any]], data: TensorDictBase) -> TensorDictBase:
    for path, sample in samplers:
        action, entries = sample(), plain_entries(entry(data, path[:-1]))
        if entries is None or data.device not in (None, action.device):
            data.set(path, action)
        else:
            entries[path[-1]] = action
    return data


def _reads(policy: Any, path: Key) -> bool:
    if _random_spec(policy) is not None:
        return False
    if not (isinstance(policy, TensorDictModuleBase) and policy.in_keys):
        return True
    keys = ((key,) if isinstance(key, str) else tuple(key) for key in policy.in_keys)
    return any(path[: len(key)] == key for key in keys)


def _ends_no_episode(transform: Any) -> bool:
    """Tells whether a transform is known to leave the done flags alone."""
    kind = type(transform)
    if kind is envs.Compose or getattr(transform, "_only_composes", False):
        return all(map(_ends_no_episode, transform))
    if kind is envs.StepCounter:
        return transform.max_steps is None
    observes = kind.__module__.startswith("torchrl.") and issubclass(kind, ObservationTransform)
    return observes or kind in _FLAGS_UNTOUCHED or kind.__module__.startswith("torchrl_envs_ext.")


class RolloutLoop:
    """Plays `length` steps of an env of this package, or of transforms around one.

    Args:
        first: The first step's input.
        stacked: Where the large entries go, by path.

    Attributes:
        policy: Does what the given one does.
        is_random: Whether it draws actions from a spec, and does nothing else.
        unread: Those of `stacked` that it does not read.
    """

    def __init__(
        self,
        env: Any,
        policy: Policy,
        first: TensorDictBase,
        length: int,
        stacked: Mapping[Key, torch.Tensor],
    ) -> None:
        self._base, transforms = unwrap(env)
        # A transform may show an observation's memory under another key.
        blind = not transforms or _random_spec(policy) is not None
        self.unread = unread = [path for path in stacked if blind and not _reads(policy, path)]
        self.recording = Recording(length, len(env.batch_size), stacked, unread, not transforms)
        # Other transforms might edit an observation through NumPy, which leaves no trace.
        self._mirrors = self._base._has_shortcuts() and all(
            type(part).__module__.startswith(_KNOWN_PACKAGES)
            for transform in transforms
            for part in transform.modules()
        )
        self._env, self._knows_endings = env, self._base._has_shortcuts()
        if transforms:
            plain = type(env) is TransformedEnv and "_compiled_step_and_maybe_reset" not in vars(
                env
            )
            self._knows_endings &= plain and all(map(_ends_no_episode, transforms))
        self.policy, self.is_random = policy, _random_spec(policy) is not None
        if (spec := _random_spec(policy)) is not None:
            leaves = list(spec.items(True, True))
            if all(key in first.keys(True) for key in {*spec.keys(True)} - {*dict(leaves)}):
                # The same draws, without a TensorDict to carry them.
                # A transform may give a spec a mask at any step.
                samplers = [
                    (
                        (key,) if isinstance(key, str) else key,
                        own.rand if transforms else _sampler(own),
                    )
                    for key, own in leaves
                ]
                self.policy = functools.partial(_draw_actions, samplers)

    def advance(self, data: TensorDictBase) -> tuple[TensorDictBase, TensorDictBase, bool]:
        """As `step_and_maybe_reset`, but a device is not asked what the host knows.

        The flag is False if no row was reset.
        """
        env, base = self._env, self._base
        if env is base or not self._knows_endings:
            resets = base._rows.resets if self._knows_endings else None
            stepped, following = self.record(env.step_and_maybe_reset, data)
            return stepped, following, resets is None or base._rows.resets != resets
        stepped = self.record(env.step, data)
        following = env._step_mdp(stepped)
        if ended := base._any_ended():
            following = self.record(env.maybe_reset, following)
        return stepped, following, ended

    def record(self, step: Callable[[TensorDictBase], _Result], data: TensorDictBase) -> _Result:
        """Calls one of the env's step methods; its simulator draws into the recording."""
        if not self._mirrors:
            return step(data)
        return self._base._record(self.recording, step, data)


def checked_transforms(through: Any, base: Any) -> list[Transform]:
    """Returns the transforms of a `through` argument, which must be None or lead to `base`."""
    inner, transforms = unwrap(base if through is None else through)
    if inner is not base:
        raise ValueError("`through` must be a TransformedEnv around this env.")
    return transforms
