"""`transform=`: a user's transform, with the game's own rewards kept and its results checked."""

from __future__ import annotations

from typing import Any

import torch
from tensordict import TensorDictBase
from torchrl.data import Composite, Unbounded
from torchrl.envs import Compose, Transform, TransformedEnv

from torchrl_envs_ext import _pieces
from torchrl_envs_ext.meltingpot.keys import PLAYERS, RAW_REWARD

GROUP = "agents"
_REWARD, _RAW, _SEEN = ((GROUP, name) for name in ("reward", RAW_REWARD, PLAYERS))


def check_maker(make: Any) -> None:
    if not callable(make) or isinstance(make, torch.nn.Module):
        raise TypeError(
            "transform must be a function of no arguments that makes a TorchRL transform, since "
            f"each env needs its own; got {type(make).__name__}. Try `lambda: YourTransform()`."
        )


def transformed(env: Any, make: Any) -> TransformedEnv:
    """Appends what `make()` gives to an env whose players are one group."""
    with _pieces.blaming("transform", make):
        checked = _Checked(*_parts(_made_by(make)))
        checked.piece = _pieces.name_of(make)
        wrapped = env.append_transform(checked)
        wrapped.output_spec  # noqa: B018  (TorchRL works the specs out on demand.)
        if wrapped.full_action_spec != env.full_action_spec:
            raise _pieces.fault(
                "transform", make, "changes the actions, which must stay as they are."
            )
    return wrapped


def trial_parts(make: Any) -> list[Transform]:
    """Makes a transform only to look at its parts, and leaves torch's generator as it was."""
    with _pieces.blaming("transform", make), torch.random.fork_rng(devices=[]):
        return _parts(_made_by(make))


def _made_by(make: Any) -> Transform:
    if not isinstance(made := make(), Transform):
        raise _pieces.fault("transform", make, f"must return a Transform, got {made!r:.60}.")
    return made


def _parts(transform: Transform) -> list[Transform]:
    """TorchRL cannot find the `parent` of a transform that lies deep in `Compose`s."""
    if type(transform) is not Compose:
        return [transform]
    for each in transform.transforms:
        each.reset_parent()
    return [part for each in transform.transforms for part in _parts(each)]


class _Checked(Compose):
    piece = ""
    _only_composes = True

    def transform_output_spec(self, output_spec: Composite) -> Composite:
        reward = output_spec["full_reward_spec"][_REWARD].clone()
        output_spec = super().transform_output_spec(output_spec)
        seen = output_spec["full_observation_spec"]
        seen[_RAW] = Unbounded(reward.shape, reward.device, reward.dtype)
        self._shapes = {(*_SEEN, name): spec.shape for name, spec in seen[_SEEN].items()}
        if nested := [name for name, spec in seen[_SEEN].items() if isinstance(spec, Composite)]:
            raise self._fault(f"adds the nested observation {nested[0]!r}. Make it one tensor.")
        self._raw = seen[_RAW]
        return output_spec

    def _reset(self, given: TensorDictBase, fresh: TensorDictBase) -> TensorDictBase:
        with _pieces.blaming("transform", self.piece):
            fresh = super()._reset(given, fresh)
        self._check(fresh, self._shapes, " in `_reset`")
        return fresh.set(_RAW, self._raw.zero())

    def _inv_call(self, given: TensorDictBase) -> TensorDictBase:
        with _pieces.blaming("transform", self.piece):
            return super()._inv_call(given)

    def _step(self, before: TensorDictBase, after: TensorDictBase) -> TensorDictBase:
        if after.get(_RAW, None) is None:  # Else `shaping` has kept it.
            after.set(_RAW, after.get(_REWARD).clone())
        with _pieces.blaming("transform", self.piece):
            after = super()._step(before, after)
        self._check(after, {**self._shapes, _REWARD: self._raw.shape}, " in `_step`")
        return after

    def _check(self, data: Any, shapes: dict[Any, torch.Size], when: str) -> None:
        if not isinstance(data, TensorDictBase):
            raise self._fault(f"must return the TensorDict{when}, got {data!r:.60}.")
        for key, shape in shapes.items():
            value = data.get(key, None)
            if value is None or value.shape != shape:
                got = "nothing" if value is None else tuple(value.shape)
                raise self._fault(f"must give {key} the shape {tuple(shape)}{when}, got {got}.")
        for name in data.get(_SEEN).keys():  # noqa: SIM118  (A TensorDict iterates its rows.)
            if (*_SEEN, name) not in shapes:
                raise self._fault(
                    f"adds the observation {name!r}, which no network would see. Declare it in "
                    "`transform_observation_spec`."
                )

    def _fault(self, what: str) -> Exception:
        return _pieces.fault("transform", self.piece, what)
