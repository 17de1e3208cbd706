"""Makes the TensorDicts that an env returns."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict
from torchrl.data import TensorSpec, Unbounded

from torchrl_envs_ext.core import transfer
from torchrl_envs_ext.core.compat import trusted_tensordict
from torchrl_envs_ext.core.lending import Lender
from torchrl_envs_ext.core.mosaic import Mosaic
from torchrl_envs_ext.core.recording import Recording
from torchrl_envs_ext.core.specs import Route, torch_dtype
from torchrl_envs_ext.protocol import BatchSimulator, Field, Key

_LEND_FROM_BYTES = 32 * 1024


class Leaf:
    """One tensor of the output."""

    def __init__(self, route: Route, field: Field, spec: TensorSpec, batch: torch.Size) -> None:
        self.key, self.dtype = route.key, spec.dtype
        self.lead = torch.Size(route.lead(batch))
        self.parent, self.name = route.key[:-1], route.key[-1]
        self.text = np.dtype(field.dtype).hasobject
        self._route, self._field, self._shape = route, field, tuple(spec.shape)
        self.form = self._shape, field.dtype
        self._whole = route.players is None or route.players == tuple(range(field.shape[0]))
        self.blank: Callable[[], np.ndarray] = functools.partial(np.empty, self._shape, field.dtype)
        if math.prod(self._shape) * np.dtype(field.dtype).itemsize >= _LEND_FROM_BYTES:
            self.blank = Lender(self._shape, field.dtype).take


class BufferedLeaf(Leaf):
    """A copy of a buffer, or of some players' part of it."""

    def __init__(self, route: Route, buffer: np.ndarray, spec: TensorSpec, batch: torch.Size):
        super().__init__(route, Field(buffer.shape[1:], buffer.dtype), spec, batch)
        self._buffer, self._players = buffer, np.array(route.players)
        self._view = buffer.reshape(self._shape) if self._whole else None

    def view(self) -> np.ndarray:
        if self._view is not None:
            return self._view
        return self._buffer[:, self._players].reshape(self._shape)

    def copy(self) -> np.ndarray:
        array = self.blank()
        array[...] = self.view()
        return array


class DrawnLeaf(Leaf):
    """An observation that the simulator writes into the tensor's own memory."""

    def __init__(self, route: Route, field: Field, spec: TensorSpec, batch: torch.Size) -> None:
        super().__init__(route, field, spec, batch)
        self._batch = batch
        self._rows_shape = (*route.lead([batch.numel()]), *route.element(field).shape)
        self.uncast = self._shape, torch_dtype(field.dtype)

    def offer(self, array: np.ndarray, out: dict[Key, Any]) -> None:
        """Enters an array in what `BatchSimulator.draw` is given."""
        rows = array.reshape(self._rows_shape)
        if self._whole:
            out[self._route.source] = rows
        else:
            by_player = out.setdefault(self._route.source, [None] * self._field.shape[0])
            for place, player in enumerate(self._route.players or ()):
                by_player[player] = rows[:, place]

    def as_codes(self, simulator: BatchSimulator) -> DrawnLeaf:
        """Returns the leaf of this picture's cells, or else itself."""
        if self._route.source not in simulator.celled:
            return self
        *lead, height, width, _ = self._field.shape
        grid = height // simulator.cell_size, width // simulator.cell_size
        route = dataclasses.replace(self._route, source=(*self._route.source, "codes"))
        spec = Unbounded((*self._shape[:-3], *grid), dtype=torch.int32)
        return DrawnLeaf(route, Field((*lead, *grid), np.int32), spec, self._batch)


def _text(values: np.ndarray, depth: int, device: torch.device | None) -> Any:
    if depth == 0:
        return NonTensorData(values.tolist(), device=device)
    return NonTensorStack(*(_text(values[i, ...], depth - 1, device) for i in range(len(values))))


class Uploader:
    """Sends an env's outputs to a device in one parcel, pictures as their cells' codes."""

    def __init__(self, drawn: Sequence[DrawnLeaf], simulator: BatchSimulator | None) -> None:
        self._drawn, self._simulator = drawn, simulator
        self._sent = [leaf.as_codes(simulator) for leaf in drawn] if simulator else []
        self._mosaics: dict[torch.device, Mosaic] = {}

    def send(
        self,
        copied: Sequence[BufferedLeaf],
        draw: Callable[[Sequence[dict[Key, Any]]], None],
        device: torch.device,
    ) -> list[torch.Tensor]:
        """Returns the drawn leaves, and then the copied ones."""
        parcel = transfer.Parcel([leaf.form for leaf in (*self._sent, *copied)], device)
        out: dict[Key, Any] = {}
        for sent, array in zip(self._sent, parcel.arrays, strict=False):
            sent.offer(array, out)
        if out:
            draw([out])
        for leaf, array in zip(copied, parcel.arrays[len(self._sent) :], strict=True):
            array[...] = leaf.view()
        tensors = parcel.send()
        if coded := [i for i, leaf in enumerate(self._drawn) if leaf is not self._sent[i]]:
            mosaic = self._mosaic(device)
            for index in coded:
                tensors[index] = mosaic.draw(tensors[index])
        return tensors

    def _mosaic(self, device: torch.device) -> Mosaic:
        assert self._simulator is not None
        if device not in self._mosaics:
            self._mosaics[device] = Mosaic(self._simulator.cell_pictures, device)
        self._mosaics[device].catch_up()
        return self._mosaics[device]


class Outputs:
    """Builds TensorDicts that share no memory with the buffers or each other.

    Args:
        draw: Has the simulator fill some `out`s, if there are drawn leaves.
        stepped: Whether these are a step's outputs, and not a reset's.
    """

    def __init__(
        self,
        leaves: Iterable[Leaf],
        batch: torch.Size,
        draw: Callable[[Sequence[dict[Key, Any]]], None],
        uploader: Uploader | None = None,
        stepped: bool = False,
    ) -> None:
        leaves, self._draw, self._uploader, self._stepped = list(leaves), draw, uploader, stepped
        self._drawn = [leaf for leaf in leaves if isinstance(leaf, DrawnLeaf)]
        self._copied = [leaf for leaf in leaves if isinstance(leaf, BufferedLeaf) and not leaf.text]
        self._texts = [leaf for leaf in leaves if isinstance(leaf, BufferedLeaf) and leaf.text]
        self._numbers: list[Leaf] = [*self._drawn, *self._copied]
        self._sizes: dict[tuple[str, ...], torch.Size] = {(): batch}
        for leaf in leaves:
            for depth in range(1, len(leaf.key)):
                self._sizes.setdefault(leaf.key[:depth], leaf.lead)

    def build(self, device: torch.device | None, recording: Recording | None = None) -> TensorDict:
        if device is not None and transfer.is_remote(device):
            assert self._uploader is not None
            tensors = self._uploader.send(self._copied, self._draw, device)
        else:
            tensors = self._draw_all(recording) if self._drawn else []
            tensors += [torch.from_numpy(leaf.copy()) for leaf in self._copied]
        nodes: dict[tuple[str, ...], dict[str, Any]] = {path: {} for path in self._sizes}
        for leaf, tensor in zip(self._numbers, tensors, strict=True):
            value = tensor if tensor.dtype is leaf.dtype else tensor.to(leaf.dtype)
            nodes[leaf.parent][leaf.name] = value
        for text in self._texts:
            values = text.view()
            nodes[text.parent][text.name] = _text(values, values.ndim, device)
        for path in reversed(self._sizes):  # Children first; the root comes last.
            built = trusted_tensordict(nodes[path], self._sizes[path], device)
            if path:
                nodes[path[:-1]][path[-1]] = built
        return built

    def _draw_all(self, recording: Recording | None) -> list[torch.Tensor]:
        """Returns the drawn leaves. Their places in a recording are filled in the same pass."""
        outs: tuple[dict[Key, Any], ...] = ({}, {}, {}) if recording else ({},)
        tensors: list[torch.Tensor] = []
        filled = []
        for leaf in self._drawn:
            places = recording.places(leaf.key, leaf.uncast, self._stepped) if recording else ()
            for index, (column, step) in enumerate(places, 1):
                leaf.offer(shown := column.slots[step], outs[index])
                filled.append((column, step, len(tensors)))
            if not (recording and places and recording.may_show_slot(leaf.key)):
                leaf.offer(shown := leaf.blank(), outs[0])
            tensors.append(torch.from_numpy(shown))
        self._draw(outs)
        for column, step, index in filled:
            column.written[step] = tensors[index]
        return tensors
