"""Plays a bare env into a collector's batch, with no TensorDict but the policy's input."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext._compat import entry, plain_entries, trusted_tensordict
from torchrl_envs_ext.collecting.tracks import CopiedTrack, PlacedTrack, StagedTrack, Track
from torchrl_envs_ext.core.env import SimulatorEnv
from torchrl_envs_ext.core.leaves import BufferedLeaf, DrawnLeaf, Leaf
from torchrl_envs_ext.core.transfer import is_remote
from torchrl_envs_ext.protocol import Key


class ArrayPolicy:
    """A policy that needs no TensorDict in mid-episode. It must not edit its observations.

    Attributes:
        reads: The paths of those; none if it needs a TensorDict after all.
    """

    reads: Sequence[Key] = ()

    def act_on(self, arrays: Sequence[Any], data: TensorDictBase) -> None:
        """Puts new actions in an earlier step's input, given the simulator's own arrays."""
        raise NotImplementedError


def can_play(env: Any, batch: TensorDictBase) -> bool:
    """Tells whether an env draws for itself, and `batch` has room for just what it gives."""
    if not (isinstance(env, SimulatorEnv) and env._has_shortcuts() and env._rows.pool.unbuffered):
        return False
    shown, paid = env._outputs.shown, env._outputs.paid

    def has_room(leaf: Leaf, *prefix: str) -> bool:
        room = entry(batch, (*prefix, *leaf.key))
        shape = (*batch.batch_size, *leaf.form[0][len(env.batch_size) :])
        return _is_like(room, shape, leaf.dtype) and room.is_contiguous()

    return (
        not is_remote(env.device)
        and len(batch.get("next").keys(True, True)) == len(shown) + len(paid)
        and all(has_room(leaf) for leaf in shown)
        and all(has_room(leaf, "next") for leaf in (*shown, *paid))
    )


def _is_like(value: Any, shape: tuple[int, ...], dtype: torch.dtype) -> bool:
    fits = type(value) is torch.Tensor and value.shape == shape and value.dtype == dtype
    return fits and value.is_cpu and not value.requires_grad


class _Tree:
    """Where the entries of a plain TensorDict are. Its nodes are numbered, parents first."""

    def __init__(self, data: TensorDictBase) -> None:
        self.children: list[tuple[int, str]] = []
        self.leaves: dict[Key, tuple[int, str]] = {}
        nodes: list[tuple[Key, Any]] = [((), data)]
        for number, (path, node) in enumerate(nodes):  # It grows meanwhile.
            for name, value in (plain_entries(node) or {}).items():
                if plain_entries(value) is None:
                    self.leaves[*path, name] = number, name
                else:
                    self.children.append((number, name))
                    nodes.append(((*path, name), value))
        self._count = len(self.children) + len(self.leaves)

    def open(self, data: TensorDictBase) -> tuple[list[Any], list[Any]] | None:
        """Returns the nodes and their dicts; None, or a `KeyError` later, for another structure."""
        nodes, dicts = [data], [plain_entries(data)]
        for parent, name in self.children:
            nodes.append((dicts[parent] or {}).get(name))
            dicts.append(plain_entries(nodes[-1]))
        if None in dicts or sum(map(len, dicts)) != self._count:  # type: ignore[arg-type]
            return None
        return nodes, dicts


class DirectLoop:
    """Takes a batch's steps for as long as the policy's results keep one plain form.

    Args:
        batch: Has passed `can_play`.
        large: The paths of the large observations.
        unread: Those of them that the policy does not read.
        blind: Whether it only sets random actions, or is an `ArrayPolicy`. It can then be given one
            input again and again.
    """

    def __init__(
        self,
        env: SimulatorEnv,
        batch: TensorDictBase,
        large: Collection[Key],
        unread: Collection[Key],
        blind: bool,
    ) -> None:
        self._env, self._batch, self._steps = env, batch, 0
        self._shows_from = batch.batch_size[-1] if blind else 0
        self._stale = False
        """Whether the policy's input shows an earlier step."""

        def track(leaf: Leaf) -> Track:
            if leaf.key not in large or leaf.is_cast or not isinstance(leaf, DrawnLeaf):
                return StagedTrack(leaf, batch)
            return (PlacedTrack if leaf.key in unread else CopiedTrack)(leaf, batch)

        self._shown = [track(leaf) for leaf in env._outputs.shown]
        self._by_key = {each.leaf.key: each for each in self._shown}
        self._paid = [StagedTrack(leaf, batch) for leaf in env._outputs.paid]
        self._drawn = [each for each in self._shown if isinstance(each.leaf, DrawnLeaf)]
        self._flags = [each for each in self._shown if isinstance(each.leaf, BufferedLeaf)]
        self._copied = [each for each in self._shown if isinstance(each, CopiedTrack)]
        self._given: list[Any] = [None] * len(self._shown)
        """The env's tensors in the policy's last input, if this loop made it."""
        self._tree: _Tree | None = None
        self._opened: tuple[list[Any], list[Any]] = [], []
        self._others: dict[Key, tuple[int, str]] = {}
        self._other_values: list[list[torch.Tensor]] = []
        """By step: the entries that are not the env's."""

    def asks(self, policy: Any, data: TensorDictBase) -> bool:
        """Has an `ArrayPolicy` act, unless `data` shows the present step."""
        if not (self._stale and isinstance(policy, ArrayPolicy)):
            return False
        policy.act_on([self._by_key[key].array(self._steps - 1) for key in policy.reads], data)
        return True

    def takes(self, data: TensorDictBase) -> bool:
        """Records what the policy made of a step's input, if `advance` can go on from it."""
        for track in self._copied:
            track.settle()
        if self._stale:  # Only the actions are new.
            dicts = self._opened[1]
            self._other_values.append([dicts[node][name] for node, name in self._others.values()])
            return True
        try:
            if self._tree is None:
                self._learn_form(data)
            assert self._tree is not None
            if data.is_locked or (opened := self._tree.open(data)) is None:
                return False
            self._opened = _, dicts = opened
            seen = [dicts[node][name] for node, name in self._places]
            others = [dicts[node][name] for node, name in self._others.values()]
        except KeyError:
            return False
        if {*map(type, others)} != {torch.Tensor}:
            return False
        if not all(map(operator.is_, seen, self._given)):
            pairs = zip(self._shown, seen, self._given, strict=True)
            new = [(track, value) for track, value, given in pairs if value is not given]
            if not all(_is_like(value, t.leaf.form[0], t.leaf.dtype) for t, value in new):
                return False
            for replaced, value in new:
                replaced.replace(self._steps, value)
        self._other_values.append(others)
        return True

    def _learn_form(self, data: TensorDictBase) -> None:
        """Raises `KeyError` if it lacks an entry of the env's, or has one that a step acts on."""
        tree, rewards = _Tree(data), [track.leaf.key for track in self._paid]
        self._others = dict(tree.leaves)
        self._places = [self._others.pop(track.leaf.key) for track in self._shown]
        for path in self._others:
            if path[0] in ("next", "_step") or path[-1] == "_reset" or path in rewards:
                raise KeyError(path)
        self._tree = tree

    def advance(self, data: TensorDictBase) -> tuple[TensorDictBase, bool]:
        """Returns the next step's input, and whether some of its rows have yet to be reset."""
        env, step = self._env, self._steps
        outs: tuple[dict[Key, Any], ...] = ({}, {}, {})
        for track in self._drawn:
            track.offer(step, outs)
        env._step_into(data, outs)
        for track in self._paid:
            track.read_buffer(step)
        if ended := env._any_ended():
            env._set_flags()
            for track in self._flags:
                track.read_buffer(step)
        self._steps += 1
        self._stale = True
        return self.up_to_date(data) if ended or self._steps >= self._shows_from else data, ended

    def up_to_date(self, data: TensorDictBase) -> TensorDictBase:
        """Returns the policy's last input with the env's present entries."""
        if not self._stale:
            return data
        self._given, self._stale = [track.shown(self._steps - 1) for track in self._shown], False
        assert self._tree is not None
        nodes, dicts = self._opened[0], [each.copy() for each in self._opened[1]]
        for (node, name), tensor in zip(self._places, self._given, strict=True):
            dicts[node][name] = tensor
        device = data.device
        for child, (parent, name) in enumerate(self._tree.children, 1):
            dicts[parent][name] = trusted_tensordict(dicts[child], nodes[child].batch_size, device)
        return trusted_tensordict(dicts[0], data.batch_size, device)

    def finish(self) -> TensorDictBase:
        """Returns the batch, once all its steps are taken."""
        self._finish_tracks()
        for path, values in zip(self._others, zip(*self._other_values, strict=True), strict=True):
            if (room := self._batch.get(path, None)) is not None:
                torch.stack(values, self._batch.ndim - 1, out=room)
        return self._batch

    def steps(self) -> Iterator[TensorDictBase]:
        """Yields the steps so far, for a loop that takes over."""
        self._finish_tracks()
        own = [track.leaf.key for track in self._shown]
        for index, values in enumerate(self._other_values):
            step = self._batch[..., index].select("next", *own, *self._others, strict=False).clone()
            step.names = None
            for path, value in zip(self._others, values, strict=True):
                step.set(path, value)
            yield step

    def _finish_tracks(self) -> None:
        for track in (*self._shown, *self._paid):
            track.finish(self._steps)
