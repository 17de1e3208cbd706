"""What transforms remember outside the TensorDict, as part of a snapshot."""

from __future__ import annotations

import collections
import copy
import dataclasses
import numbers
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torchrl.envs
from tensordict import TensorDictBase
from torchrl.envs import CatFrames, TimeMaxPool, Transform

from torchrl_envs_ext.saving.snapshot import Snapshot

_ROW_AXES = {CatFrames: 0, TimeMaxPool: 1}
"""The transforms whose buffers have a part for each row, and the axis of the rows."""
_STATISTICS = torchrl.envs.VecNorm, torchrl.envs.VecNormV2
_VALUES = (
    *(type(None), numbers.Number, np.bool_, str, np.ndarray, torch.Tensor, TensorDictBase),
    *(random.Random, np.random.Generator, np.random.RandomState, torch.Generator),
)
_USUAL = frozenset(vars(Transform((), (), (), ())))


class TransformMemory:
    """The memory of the transforms around an env of `size` rows.

    Of TorchRL's, those remember that stack frames or keep statistics. Of any other transform, every
    attribute counts that holds numbers, tensors or a generator.
    """

    def __init__(self, transforms: Sequence[Transform], size: int, batched: bool) -> None:
        parts = [part for outer in transforms for part in outer.modules()]
        self._parts = [part for part in parts if _row_axis(part) is not None or _shared(part)]
        self._size, self._batched = size, batched

    def added_to(self, snapshot: Snapshot) -> Snapshot:
        columns = {
            f"transform {index} {name}": self._by_row(part, buffer).numpy(force=True).copy()
            for index, part in enumerate(self._parts)
            for name, buffer in _row_buffers(part)
        }
        shared = tuple((type(p).__name__, copy.deepcopy(_shared(p))) for p in self._parts)
        return dataclasses.replace(snapshot.with_columns(**columns), transforms=shared)

    def check(self, snapshot: Snapshot, targets: np.ndarray) -> None:
        """Refuses a snapshot from which these transforms would not play on as they did."""
        own = [type(part).__name__ for part in self._parts]
        saved = [name for name, _ in snapshot.transforms or ()]
        if own and own != saved:
            raise ValueError(
                f"The transforms {', '.join(own)} remember earlier steps, and the snapshot holds "
                f"the memory of {', '.join(saved) or 'none'}. Call snapshot() on an env with the "
                "same transforms."
            )
        for index, part in enumerate(self._parts):
            if _shared(part) and not len(snapshot) == len(targets) == self._size:
                raise ValueError(
                    f"The transform {own[index]} has one memory for all rows. Restore every row, "
                    "from a snapshot with as many, or keep its memory in the TensorDict."
                )
            for name, buffer in _row_buffers(part):
                column = snapshot.columns.get(f"transform {index} {name}")
                if torch.nn.parameter.is_lazy(buffer):
                    raise RuntimeError(
                        f"The transform {own[index]} has seen no frame. Call reset() first."
                    )
                if column is None or column.shape[1:] != self._by_row(part, buffer).shape[1:]:
                    raise ValueError(
                        f"The transform {own[index]} had other keys or sizes in the snapshot. "
                        "Build it as it was."
                    )

    def restore(self, snapshot: Snapshot, targets: np.ndarray, sources: np.ndarray) -> None:
        for index, part in enumerate(self._parts):
            for name, buffer in _row_buffers(part):
                saved = torch.from_numpy(snapshot.columns[f"transform {index} {name}"][sources])
                self._by_row(part, buffer)[targets.tolist()] = saved.to(buffer)
            assert snapshot.transforms is not None
            saved_values = copy.deepcopy(snapshot.transforms[index][1])
            for name in _shared(part).keys() - saved_values.keys():
                delattr(part, name)
            for name, value in saved_values.items():
                setattr(part, name, value)

    def _by_row(self, part: Any, buffer: torch.Tensor) -> torch.Tensor:
        """Returns a view with the row first."""
        return buffer.movedim(_row_axis(part) or 0, 0) if self._batched else buffer[None]


def _row_axis(part: Any) -> int | None:
    return next((axis for kind, axis in _ROW_AXES.items() if isinstance(part, kind)), None)


def _row_buffers(part: Any) -> Iterator[tuple[str, torch.Tensor]]:
    return iter(()) if _row_axis(part) is None else part.named_buffers(recurse=False)


def _shared(part: Any) -> dict[str, Any]:
    """Returns the attributes in which a transform may remember something of all rows together."""
    known = type(part).__module__.startswith(("torch.", "torchrl.", "torchrl_envs_ext."))
    if _row_axis(part) is not None or (known and not isinstance(part, _STATISTICS)):
        return {}
    attributes = {**vars(part), **dict(part.named_buffers(recurse=False))}
    return {name: v for name, v in attributes.items() if name not in _USUAL and _is_value(v)}


def _is_value(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_value, value.values()))
    if isinstance(value, list | tuple | set | collections.deque):
        return all(map(_is_value, value))
    return isinstance(value, _VALUES) and not getattr(value, "requires_grad", False)
