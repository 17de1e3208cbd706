"""The parts of a batch that a loss is given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext import _checks


class Units:
    """A batch's focal players, as the frames or whole rows that minibatches are drawn from.

    Args:
        focal: The indices of those players; None for all.
    """

    def __init__(self, batch: TensorDictBase, whole_rows: bool, focal: Any) -> None:
        self.batch, self._whole_rows, self._focal = batch, whole_rows, focal
        self.count = batch.shape[: 1 if whole_rows else 2].numel()
        self._laid_out: dict[Any, Any] = {}

    def pick(self, key: Any, chosen: torch.Tensor) -> Any:
        """Returns None if the batch has no such entry."""
        if (units := self._laid_out.get(key)) is None:
            if (whole := self.batch.get(key, None)) is None:
                return None
            if isinstance(whole, TensorDictBase):
                entries = {name: self.pick((key, name), chosen) for name in whole.keys()}  # noqa: SIM118
                return TensorDict(entries, self.pick("member", chosen).shape)
            units = whole if self._focal is None else whole.index_select(2, self._focal)
            self._laid_out[key] = units = (
                units if self._whole_rows else units.flatten(0, 1)[:, None]
            )
        return units.index_select(0, chosen)


class Minibatch(Mapping[Any, Any]):
    """An entry is `(chosen, steps, players, ...)`, and is copied out when it is first read."""

    def __init__(self, units: Units, chosen: torch.Tensor) -> None:
        self._units, self._chosen = units, chosen
        self._known: dict[Any, Any] = {}

    def __getitem__(self, key: Any) -> Any:
        if (value := self._known.get(key)) is None:
            if (value := self._units.pick(key, self._chosen)) is None:
                try:
                    _checks.one_of("entry", str(key), [*map(str, self)])
                except ValueError as error:
                    raise KeyError(str(error)) from None
            self._known[key] = value
        return value

    def add(self, entries: Mapping[str, torch.Tensor]) -> None:
        self._known |= entries

    def __iter__(self) -> Iterator[Any]:
        return iter(dict.fromkeys([*self._units.batch.keys(), *self._known]))

    def __len__(self) -> int:
        return sum(1 for _ in self)
