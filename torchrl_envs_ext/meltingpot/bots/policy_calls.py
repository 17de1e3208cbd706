"""Runs a policy's own code: a copy and a call for each episode, or one of each for a batch."""

from __future__ import annotations

import functools
import itertools
import json
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from tensordict.nn import InteractionType, set_interaction_type

from torchrl_envs_ext.meltingpot.bots.base import Memory
from torchrl_envs_ext.meltingpot.bots.isolation import isolated
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, BotSlot, places_of
from torchrl_envs_ext.meltingpot.bots.policy_runner import PolicyRunner
from torchrl_envs_ext.meltingpot.bots.policy_traits import PolicyTraits
from torchrl_envs_ext.protocol import Failures, Key

_CPU = torch.device("cpu")


class PickledPolicy:
    """A policy as it is now, from which copies are made."""

    def __init__(self, name: str, policy: Any) -> None:
        try:
            self.data = cloudpickle.dumps(policy)
        except Exception as error:
            raise TypeError(
                f"The policy {name!r} cannot be copied ({error}). It must not hold an open "
                "file, a lock or a running collector."
            ) from error
        self.device = _CPU
        if isinstance(policy, torch.nn.Module):
            tensors = itertools.chain(policy.parameters(), policy.buffers())
            self.device = next((tensor.device for tensor in tensors), _CPU)

    def copy(self) -> Any:
        with isolated(0, self.device):
            policy = pickle.loads(self.data)
        return policy.eval() if isinstance(policy, torch.nn.Module) else policy


class _CallingRunner(PolicyRunner):
    _hint: str
    """What most often makes a policy fail when it is called in this way."""

    def __init__(
        self, traits: PolicyTraits, pickled: PickledPolicy, observations: BotObservations
    ) -> None:
        super().__init__(traits, observations)
        self._pickled, self._device = pickled, pickled.device

    def _blank(self, root: Sequence[int], players: Sequence[int]) -> TensorDict:
        """Returns an empty TensorDict of the given shape, and in it the policy's group."""
        data = TensorDict({}, root, device=self._device)
        if group := self.traits.group:
            data.set(group, TensorDict({}, players, device=self._device))
        return data

    def _call(
        self, policy: Any, data: TensorDict, slots: Sequence[BotSlot], seed: int, threads: int
    ) -> np.ndarray:
        """Returns the slots' actions, and leaves the policy's memory in `data`."""
        traits, places = self.traits, places_of(slots)
        own = data.get(traits.group) if traits.group else data
        seen = {name: self.observe(name, *places).unflatten(0, own.shape) for name in self.names}
        own.set("observation", TensorDict(seen, own.shape, device=self._device))
        kind = InteractionType["DETERMINISTIC" if traits.options.deterministic else "RANDOM"]
        with isolated(seed, self._device, threads), torch.no_grad(), set_interaction_type(kind):
            try:
                result = policy(data)
            except Exception as error:
                culprit = f"the policy {traits.name!r}, playing {len(own)} players"
                error.add_note(f"Raised by {culprit}. {self._hint}")
                raise
        if isinstance(result, TensorDictBase) and result is not data:
            data.update(result)
        action = data.pop((*traits.group, "action"), None)
        logits = data.pop((*traits.group, "logits"), None) if action is None else None
        if (upcoming := data.pop("next", None)) is not None:  # TorchRL's recurrent state.
            data.update(upcoming)
        shape = (*own.shape, self.observations.actions)
        if isinstance(logits, torch.Tensor) and logits.shape == shape:
            return self.sample(logits.flatten(0, -2).float().numpy(force=True), slots)
        return self._indices(action, logits, shape)

    def _indices(self, action: Any, logits: Any, shape: tuple[int, ...]) -> np.ndarray:
        players, choices = shape[:-1], shape[-1]
        got = "nothing" if logits is None else f"logits of shape {tuple(logits.shape)}"
        if isinstance(action, torch.Tensor):
            values = action.numpy(force=True)
            if values.shape == shape and (values == np.eye(choices)[values.argmax(-1)]).all():
                return values.argmax(-1).reshape(-1)
            if values.shape in (players, (*players, 1)) and {*values.flat} <= {*range(choices)}:
                return values.reshape(-1).astype(np.int64)
            got = f"shape {values.shape}: {np.array2string(values, threshold=200, separator=', ')}"
        raise ValueError(
            f"The policy {self.traits.name!r} must write {(*self.traits.group, 'action')} for its "
            f"{players[0]} players, as indices below {choices} or one-hot, or else {choices} "
            f'"logits" for each; it wrote {got}.'
        )


class EpisodeCalls(_CallingRunner):
    """Each episode has its own copy of the policy, and its own TensorDict."""

    _hint = "The size of its group changes with the scenario and the draw."

    def choose(self, slot: BotSlot) -> np.ndarray:
        group, players = self.traits.group, [len(slot.players)]
        if slot.state is None:
            slot.state = self._pickled.copy(), self._blank([] if group else players, players)
        policy, data = slot.state
        if (frame := int(self.observations.frames[slot.row])) <= self.traits.frame_skip:
            for level in (data, data.get(group) if group else data):
                level.set("is_init", torch.full((*level.shape, 1), frame == 0))
        return self._call(policy, data, [slot], slot.seed, threads=1)


class BatchCalls(_CallingRunner):
    """One copy plays all episodes. Each player is a row of its TensorDict, and a group of one."""

    _hint = "With `batched = True`, each player is a row of the batch, and a group of one."

    def __init__(
        self, traits: PolicyTraits, pickled: PickledPolicy, observations: BotObservations
    ) -> None:
        super().__init__(traits, pickled, observations)
        self._memory: dict[Key, torch.Tensor] = {}  # By row, then player.

    @functools.cached_property
    def _policy(self) -> Any:
        return self._pickled.copy()

    def start(self, slot: BotSlot) -> None:
        super().start(slot)
        for kept in self._memory.values():
            kept[slot.row].zero_()

    def act(self, slots: Sequence[BotSlot], actions: np.ndarray) -> Failures:
        (rows, players), group = places_of(slots), self.traits.group
        data, at = self._blank(rows.shape, (*rows.shape, 1)), (rows, players)
        where = tuple(torch.from_numpy(indices).to(self._device) for indices in at)
        for key, kept in self._memory.items():
            data.set(key, kept[where])
        is_init = torch.from_numpy(self.observations.frames[rows] == 0)
        for level in (data, data.get(group) if group else data):
            level.set("is_init", is_init.reshape(*level.shape, 1))
        seed = sum(slot.seed for slot in slots) % 2**63
        actions[at] = self._call(self._policy, data, slots, seed, self.observations.threads)
        left = data.exclude("is_init", (*group, "is_init"), (*group, "observation"))
        for key, value in left.items(include_nested=True, leaves_only=True, is_leaf=_is_leaf):
            self._kept(key if isinstance(key, tuple) else (key,), value)[where] = value
        return {}

    def _kept(self, key: Key, like: Any) -> torch.Tensor:
        """Returns where one entry of the memory is kept, given some players' values of it."""
        kept = self._memory.get(key)
        if kept is None and isinstance(like, torch.Tensor):
            shape = *self.observations.rewards.shape, *like.shape[1:]
            kept = self._memory[key] = torch.zeros(shape, dtype=like.dtype, device=self._device)
        if kept is None or (kept.shape[2:], kept.dtype) != (like.shape[1:], like.dtype):
            raise ValueError(
                f"The policy {self.traits.name!r} has `batched = True`, so its {key} must be a "
                "tensor with the same dtype and shape for each player at every call."
            )
        return kept

    def save(self, row: int) -> Memory:
        saved = {}
        for key, kept in self._memory.items():
            # As bytes, since NumPy lacks some of torch's dtypes.
            data = kept[row, ..., None].cpu().view(torch.uint8)
            saved[json.dumps([key, str(kept.dtype)])] = data.numpy().copy()
        return saved

    def load(self, row: int, saved: Memory) -> None:
        super().load(row, saved)
        for name, data in saved.items():
            key, dtype = json.loads(name)
            value = torch.tensor(data).view(getattr(torch, dtype.removeprefix("torch.")))[..., 0]
            self._kept(tuple(key), value)[row].copy_(value)


def _is_leaf(kind: type) -> bool:
    """By default, `items` would pass over text and other entries that are not tensors."""
    return not issubclass(kind, TensorDictBase)
