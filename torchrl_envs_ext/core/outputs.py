"""Makes the TensorDicts that an env returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict

from torchrl_envs_ext._compat import trusted_tensordict
from torchrl_envs_ext.core import transfer
from torchrl_envs_ext.core.cell_renderer import CellRenderer
from torchrl_envs_ext.core.leaves import BufferedLeaf, DrawnLeaf, Leaf
from torchrl_envs_ext.protocol import BatchSimulator, Key
from torchrl_envs_ext.rollouts.recording import Column, Recording


def _text(values: np.ndarray, depth: int, device: torch.device | None) -> Any:
    if depth == 0:
        return NonTensorData(values.tolist(), device=device)
    return NonTensorStack(*(_text(values[i, ...], depth - 1, device) for i in range(len(values))))


class _Uploader:
    """Sends an env's outputs to a device in one copy, pictures as their cells' codes."""

    def __init__(self, drawn: Sequence[DrawnLeaf], simulator: BatchSimulator | None) -> None:
        self._drawn, self._simulator = drawn, simulator
        self._sent = [leaf.as_codes(simulator) for leaf in drawn] if simulator else []
        self._renderers: dict[torch.device, CellRenderer] = {}

    def send(
        self,
        copied: Sequence[BufferedLeaf],
        draw: Callable[[Sequence[dict[Key, Any]]], None],
        device: torch.device,
    ) -> list[torch.Tensor]:
        """Returns the drawn leaves, and then the copied ones."""
        staged = transfer.StagingBuffer([leaf.form for leaf in (*self._sent, *copied)], device)
        out: dict[Key, Any] = {}
        for sent, array in zip(self._sent, staged.arrays, strict=False):
            sent.offer(array, out)
        if out:
            draw([out])
        for leaf, array in zip(copied, staged.arrays[len(self._sent) :], strict=True):
            array[...] = leaf.view()
        tensors = staged.send()
        if coded := [i for i, leaf in enumerate(self._drawn) if leaf is not self._sent[i]]:
            renderer = self._renderer(device)
            for index in coded:
                tensors[index] = renderer.draw(tensors[index])
        return tensors

    def _renderer(self, device: torch.device) -> CellRenderer:
        assert self._simulator is not None
        if device not in self._renderers:
            self._renderers[device] = CellRenderer(self._simulator.cell_pictures, device)
        self._renderers[device].catch_up()
        return self._renderers[device]


class Drawing(NamedTuple):
    """Memory for the drawn leaves, and for their places in a recording."""

    outs: Sequence[dict[Key, Any]]
    tensors: list[torch.Tensor]
    filled: list[tuple[Column, int, torch.Tensor]]


class _Builder:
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
        uploader: _Uploader,
        stepped: bool,
    ) -> None:
        leaves, self._draw, self._uploader, self._stepped = list(leaves), draw, uploader, stepped
        self._drawn = [leaf for leaf in leaves if isinstance(leaf, DrawnLeaf)]
        self._copied = [leaf for leaf in leaves if isinstance(leaf, BufferedLeaf) and not leaf.text]
        self._texts = [leaf for leaf in leaves if isinstance(leaf, BufferedLeaf) and leaf.text]
        self._cast = [
            (index, leaf.dtype)
            for index, leaf in enumerate((*self._drawn, *self._copied))
            if leaf.is_cast
        ]
        sizes: dict[Key, torch.Size] = {(): batch}
        for leaf in leaves:
            for depth in range(1, len(leaf.key)):
                sizes.setdefault(leaf.key[:depth], leaf.lead)
        # The values of a build are the leaves', and then the nodes': children first, the root last.
        paths = [leaf.key for leaf in (*self._drawn, *self._copied, *self._texts)]
        paths += reversed(sizes)
        self._nodes = [
            (size, [(path[-1], at) for at, path in enumerate(paths) if path and path[:-1] == node])
            for node, size in reversed(sizes.items())
        ]

    def build(
        self, device: torch.device | None, recording: Recording | None, drawing: Drawing | None
    ) -> TensorDict:
        values: list[Any]
        if device is not None and transfer.is_remote(device):
            values = self._uploader.send(self._copied, self._draw, device)
        else:
            if drawing is None and (drawing := self.prepare(recording)):
                self._draw(drawing.outs)
            values = [torch.from_numpy(leaf.copy()) for leaf in self._copied]
            if drawing:
                values[:0] = drawing.tensors
                for column, step, tensor in drawing.filled:
                    column.written[step] = tensor
        for index, dtype in self._cast:
            values[index] = values[index].to(dtype)
        for text in self._texts:
            strings = text.view()
            values.append(_text(strings, strings.ndim, device))
        for size, members in self._nodes:
            values.append(
                trusted_tensordict({name: values[at] for name, at in members}, size, device)
            )
        return values[-1]

    def prepare(self, recording: Recording | None) -> Drawing | None:
        if not self._drawn:
            return None
        outs, tensors, filled = drawing = Drawing(({}, {}, {}) if recording else ({},), [], [])
        for leaf in self._drawn:
            places = recording.places(leaf.key, leaf.uncast, self._stepped) if recording else ()
            for index, (column, step) in enumerate(places, 1):
                leaf.offer(shown := column.slots[step], outs[index])
            if not (recording and places and recording.may_show_slot()):
                leaf.offer(shown := leaf.blank(), outs[0])
            tensors.append(torch.from_numpy(shown))
            for column, step in places:
                filled.append((column, step, tensors[-1]))
        return drawing


class Outputs:
    """What an env returns from a reset or a step.

    Args:
        shown: The observations and the flags.
        paid: The rewards, which only a step has.
        simulator: The one that draws, if it is in this process.
    """

    def __init__(
        self,
        shown: Sequence[Leaf],
        paid: Sequence[Leaf],
        batch: torch.Size,
        draw: Callable[[Sequence[dict[Key, Any]]], None],
        simulator: BatchSimulator | None,
    ) -> None:
        self.shown, self.paid = shown, paid
        uploader = _Uploader([leaf for leaf in shown if isinstance(leaf, DrawnLeaf)], simulator)
        self._of_reset = _Builder(shown, batch, draw, uploader, stepped=False)
        self._of_step = _Builder([*shown, *paid], batch, draw, uploader, stepped=True)
        self._recording: Recording | None = None

    def prepare_step(self, device: torch.device | None) -> Drawing | None:
        """Returns memory into which the simulator may draw as it steps, if that can be used."""
        return None if transfer.is_remote(device) else self._of_step.prepare(self._recording)

    def build(
        self, stepped: bool, device: torch.device | None, drawing: Drawing | None = None
    ) -> TensorDict:
        """`drawing` is what `prepare_step` gave, once it has been filled."""
        builder = self._of_step if stepped else self._of_reset
        return builder.build(device, self._recording, drawing)

    def record(self, recording: Recording, step: Callable[[Any], Any], data: Any) -> Any:
        """Calls `step`, and draws what it shows into the recording too.

        A `TransformedEnv` hands no argument on to the env inside it.
        """
        self._recording = recording
        try:
            return step(data)
        finally:
            self._recording = None
