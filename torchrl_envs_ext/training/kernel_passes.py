"""Runs the members' networks on the CPU, in the engine. Tests hold it to `TorchPasses`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from torchrl_envs_ext import _engine
from torchrl_envs_ext.tiles.cell_encoder import KernelTorso
from torchrl_envs_ext.tiles.kernel_calls import Computed, KernelWeights, as_array
from torchrl_envs_ext.training.actor_critics import ActorCritics
from torchrl_envs_ext.training.assignment import Assignment
from torchrl_envs_ext.training.minibatch import Minibatch
from torchrl_envs_ext.training.passes import Acted, TorchPasses

_HEAD_PARAMETERS, _LSTM_PARAMETERS = 8, 4


def _floats(*shape: int) -> np.ndarray:
    return np.empty(shape, np.float32)


def _vector(part: Any) -> np.ndarray:
    """The engine takes both kinds of float, and rounds as a cast does."""
    array = part if type(part) is np.ndarray else as_array(part)
    return array if array.dtype.char in "fd" else array.astype(np.float32)


class KernelPasses(TorchPasses):
    """A user's torso runs as its own module, and all that follows it as ours does.

    Our own torso keeps the views that it acted on, so a minibatch only names them.
    """

    def __init__(self, networks: ActorCritics) -> None:
        super().__init__(networks)
        members, network = self._members, self._members[0].network
        layers = [(*m.network.head[::2], m.critic[0], m.value) for m in members]
        self._head_weights = KernelWeights(
            [
                [
                    *(p for layer in own for p in (layer.weight, layer.bias)),
                    m.value_spread,
                    m.value_mean,
                ]
                for m, own in zip(members, layers, strict=True)
            ]
        )
        self._heads, self._width = (
            _engine.Heads(self._head_weights.arrays),
            layers[0][0].in_features,
        )
        self._actions, self._hidden = network.config["outputs"], network.config["hidden"]
        self._lstm = self._torso = None
        if network.has_memory:
            cells = [m.network.lstm for m in members]
            gates = [[c.weight_ih, c.bias_ih, c.weight_hh, c.bias_hh] for c in cells]
            self._lstm_weights = KernelWeights(gates)
            self._lstm = _engine.Recurrence(self._lstm_weights.arrays)
        # A transform may leave no two cells alike, and an encoder then chooses for itself.
        has_pixels = network.tile_renderer is None and not members[0].picture_options
        is_edited = network.game.transform and has_pixels
        if not (network.is_custom or is_edited) and network.torso._has_only_cell_layers():
            vectors = sum(map(math.prod, network.config["vectors"].values()))
            encoders = [m.network.torso for m in members]
            self._torso = KernelTorso(encoders, vectors, **members[0].picture_options)
        self.reads_arrays, self._edition = self._torso is not None, 0

    def _refresh(self, count: int) -> None:
        self._edition += 1
        self._head_weights.follow(count)
        self._heads.refresh(count)
        if self._lstm:
            self._lstm_weights.follow(count)
            self._lstm.refresh(count)
        if self._torso:
            self._torso.refresh(count)

    def begin(self, steps: int, rows: int, memory: Any) -> None:
        self._refresh(len(self._members))
        if self._torso:
            self._torso.engine.clear()
        self._step, self._memory = 0, None if memory is None else as_array(memory)
        self._draws, self._log_probs = torch.rand(steps, rows).numpy(), _floats(steps, rows)
        self._features, self._chosen = (
            _floats(steps, rows, self._width),
            np.empty((steps, rows), np.int64),
        )
        self._later = _floats(steps, rows, 2 * self._hidden if self._lstm else 0)
        self._views = np.arange(steps * rows).reshape(steps, rows)

    def act(self, rows: Assignment, seen: Sequence[Any], starts: torch.Tensor) -> torch.Tensor:
        step, members, self._step = self._step, rows.for_kernel, self._step + 1
        features, chosen = self._features[step], self._chosen[step]
        present = features[:, : self._width - self._hidden] if self._lstm else features
        if torso := self._torso:
            picture = seen[0] if type(seen[0]) is np.ndarray else as_array(seen[0])
            torso.engine.add(torso.cut(picture), [*map(_vector, seen[1:])])
            torso.engine.forward(members, self._views[step], present)
        else:
            present[...] = self._see(rows, [part.flatten(0, 1) for part in seen]).numpy()
        if self._lstm:
            later = self._later[step]
            self._lstm.forward(members, present, starts.numpy(), later, self._memory, features)
            self._memory = later
        self._heads.act(members, features, self._draws[step], chosen, self._log_probs[step])
        return torch.from_numpy(chosen.reshape(seen[0].shape[0], -1))

    def acted(self) -> Acted:
        later = torch.from_numpy(self._later) if self._lstm else None
        return Acted(torch.from_numpy(self._log_probs), torch.from_numpy(self._features), later)

    def features(self, rows: Assignment, seen: Sequence[torch.Tensor], memory: Any) -> torch.Tensor:
        if self._torso:
            views = self._torso.add(as_array(seen[0]), [*map(_vector, seen[1:])])
            present = self._torso(rows.for_kernel, views)
        else:
            present = self._see(rows, seen)
        return self._remember(rows.for_kernel, present, np.zeros((1, 1), np.bool_), memory)

    def values(
        self, rows: Assignment, features: torch.Tensor, extras: torch.Tensor
    ) -> torch.Tensor:
        out = _floats(len(features))
        self._heads.values(rows.for_kernel, as_array(features), as_array(extras), out)
        return torch.from_numpy(out)

    def mean_cells(self, member: int, batch: Any, places: torch.Tensor) -> list[torch.Tensor]:
        if self._torso:
            return [self._torso.mean_cells(member, places.numpy())]
        return super().mean_cells(member, batch, places)

    def outputs(self, minibatch: Minibatch, memory: Any) -> dict[str, torch.Tensor]:
        self._refresh(self._learners)
        rows, shape = Assignment(minibatch["member"], self._learners), minibatch["member"].shape
        members = rows.for_kernel
        if self._torso:
            features = self._torso(members, minibatch["row"].numpy().ravel())
        else:
            features = self._see(rows, self._seen_in(minibatch))
        if memory is not None:
            features = self._remember(
                members, features, as_array(minibatch["is_init"][..., 0]), memory
            )
        extras = self._networks.critic_extras(features, minibatch["history"], None)
        given = members, as_array(features), as_array(extras), minibatch["action"].numpy().ravel()
        logits, rated = _floats(shape.numel(), self._actions), _floats(3, shape.numel())
        self._heads.forward(*given, logits, *rated)
        edition = self._edition

        def backward(by_logits: Any, *by_rated: Any) -> list[Any]:
            self._check_edition(edition)
            by_features, zeros = np.empty_like(given[1]), np.zeros_like(rated[0])
            known = [zeros if each is None else as_array(each).ravel() for each in by_rated]
            passed = (
                logits[:, :0] if by_logits is None else as_array(by_logits).reshape(logits.shape)
            )
            arrays, tensors = self._head_weights.blank_gradients(members, _HEAD_PARAMETERS)
            self._heads.backward(*given, logits, passed, *known, by_features, arrays)
            return [torch.from_numpy(by_features), *tensors]

        arrays = logits.reshape(*shape, -1), *rated.reshape(3, *shape)
        parameters = self._head_weights.parameters(self._learners, _HEAD_PARAMETERS)
        outputs = Computed.apply(arrays, backward, features, *parameters)
        names = "logits", "new_log_prob", "entropy", "new_value"
        return dict(zip(names, outputs, strict=True), features=features.view(*shape, -1))

    def _remember(
        self, members: Any, present: torch.Tensor, starts: np.ndarray, memory: Any
    ) -> torch.Tensor:
        if not (lstm := self._lstm):
            return present
        count, edition = len(present), self._edition
        given = members, as_array(present), starts, _floats(count, 2 * self._hidden)
        lstm.forward(*given, as_array(memory), out := _floats(count, self._width))

        def backward(by_out: torch.Tensor) -> list[Any]:
            self._check_edition(edition)
            by_present = np.empty_like(given[1])
            arrays, tensors = self._lstm_weights.blank_gradients(members, _LSTM_PARAMETERS)
            lstm.backward(*given, as_array(by_out), by_present, arrays)
            return [torch.from_numpy(by_present), *tensors]

        parameters = self._lstm_weights.parameters(self._learners, _LSTM_PARAMETERS)
        return Computed.apply([out], backward, present, *parameters)[0]

    def _check_edition(self, edition: int) -> None:
        if edition != self._edition:
            raise RuntimeError(
                "A minibatch's outputs have gradients only until the next one. To add up several, "
                "call `backward` on each, and step later."
            )


def passes_for(networks: ActorCritics) -> TorchPasses:
    return (KernelPasses if networks.members[0].value_mean.is_cpu else TorchPasses)(networks)
