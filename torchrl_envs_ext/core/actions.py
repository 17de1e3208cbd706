"""Checks a TensorDict's actions and writes them into the buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from tensordict import TensorDictBase

from torchrl_envs_ext._compat import entry
from torchrl_envs_ext.core import transfer
from torchrl_envs_ext.core.specs import Route
from torchrl_envs_ext.protocol import Arrays, Field, Key

_FEW = 64


def _integer_range(field: Field) -> tuple[Any, Any]:
    if field.low is not None:
        return field.low, field.high
    if np.dtype(field.dtype).kind == "b":
        return 0, 1
    return np.iinfo(field.dtype).min, np.iinfo(field.dtype).max


class _Action:
    """One action key."""

    def __init__(self, route: Route, field: Field, batch: torch.Size, one_hot: bool) -> None:
        self.route, self._field, self._batch = route, route.element(field), batch
        self.name = route.key if len(route.key) > 1 else route.key[0]
        self.text = np.dtype(field.dtype).hasobject
        self._integers = np.dtype(field.dtype).kind in "iub"
        self._range = _integer_range(field) if self._integers else None
        self._one_hot = one_hot and field.choices is not None
        self._shape = (*route.lead(batch), *self._field.shape)
        self._rows_shape = (*route.lead([batch.numel()]), *self._field.shape)
        whole = route.players is None or route.players == tuple(range(field.shape[0]))
        self.columns: Any = ... if whole else (slice(None), np.array(route.players))
        self._index_shape = self._shape if field.choices is not None and not one_hot else None
        self._choices = frozenset(range(min(field.choices or 0, _FEW)))

    def valid_indices(self, value: Any) -> np.ndarray | None:
        """Returns the usual action with the row first, and None for all that `decode` must see."""
        if type(value) is not torch.Tensor or value.dtype is not torch.int64 or not value.is_cpu:
            return None
        if (array := value.numpy()).shape != self._index_shape:
            return None
        if array.size <= _FEW:  # One of NumPy's loops takes longer to start than these take.
            valid = self._choices.issuperset(array.ravel().tolist())
        else:
            valid = not np.count_nonzero(array.view(np.uint64) >= (self._field.choices or 0))
        return array.reshape(self._rows_shape) if valid else None

    def decode(self, value: np.ndarray, active: np.ndarray | None) -> np.ndarray:
        """Returns the action with the row first, after checking the active rows."""
        choices = self._field.choices
        if self._one_hot:
            assert choices is not None
            self._check_shape(value, (*self._shape, choices))
            value = value.reshape(*self._rows_shape, choices)
            bad = ((value == 1).sum(-1) != 1) | ((value != 0).sum(-1) != 1)
            self._refuse(bad, value, active, f"a one-hot row: a single 1 among {choices}")
            return value.argmax(-1)
        if value.shape != (*self._shape, 1):
            self._check_shape(value, self._shape)
        value = value.reshape(self._rows_shape)
        if self.text:
            return value
        if self._integers and value.dtype.kind not in "iub":
            valid = "integers" if choices is None else f"integers from 0 to {choices - 1}"
            self._fail(f"has dtype {value.dtype}", f"{valid}; convert it with .long()")
        if choices is not None:
            bad = value.astype(np.uint64) >= choices  # A negative one becomes huge.
            if np.count_nonzero(bad):
                self._refuse(bad, value, active, f"an integer from 0 to {choices - 1}")
        elif self._range is None:
            if value.dtype != self._field.dtype:
                with np.errstate(over="ignore"):
                    value = value.astype(self._field.dtype)
            self._refuse(~np.isfinite(value), value, active, "a finite number")
        else:
            low, high = self._range
            bad = (value < low) | (value > high)
            if bad.any():  # Formatting arrays is slow.
                self._refuse(bad, value, active, f"an integer from {low} to {high}")
        return value

    def _check_shape(self, value: np.ndarray, shape: tuple[int, ...]) -> None:
        if value.shape != shape:
            each = ", one action per player" if self.route.players is not None else ""
            self._fail(f"has shape {value.shape}", f"shape {shape}{each}")

    def _fail(self, problem: str, valid: str) -> NoReturn:
        raise ValueError(f"Action {self.name!r}{self.owners()} {problem}; expected {valid}.")

    def owners(self) -> str:
        if self.route.players is None:
            return ""
        return " for " + ", ".join(f"player_{player}" for player in self.route.players)

    def _refuse(
        self, bad: np.ndarray, value: np.ndarray, active: np.ndarray | None, valid: str
    ) -> None:
        if active is not None:
            bad[~active] = False
        if bad.any():
            where = tuple(np.argwhere(bad)[0])
            players = self.route.players
            who = "" if players is None else f" of player_{players[where[1]]}"
            row = f" in row {where[0]}" if self._batch else ""
            raise ValueError(
                f"Action {self.name!r}{who}{row} is {value[where].tolist()}; expected {valid}."
            )


class Actions:
    """All the action keys of an env."""

    def __init__(
        self, fields: Mapping[Key, Field], routes: Sequence[Route], batch: torch.Size, one_hot: bool
    ) -> None:
        self._actions = [_Action(r, fields[r.source], batch, one_hot) for r in routes]

    def write(self, tensordict: TensorDictBase, active: np.ndarray | None, out: Arrays) -> None:
        """Fills `out`. Rows that are not `active` may hold anything."""
        given = []
        for action in self._actions:
            value = entry(tensordict, action.route.key)
            if value is None:
                raise KeyError(
                    f"No action under {action.name!r}{action.owners()}. Set it as "
                    "env.full_action_spec describes, or call env.rand_action(tensordict)."
                )
            if (indices := action.valid_indices(value)) is None:
                given.append((action, value))
            else:
                out[action.route.source][action.columns] = indices
        if not given:
            return
        numbers = iter(transfer.download([v for _, v in given if isinstance(v, torch.Tensor)]))
        for action, value in given:
            array = next(numbers) if isinstance(value, torch.Tensor) else value.tolist()
            array = np.asarray(array, object if action.text else None)
            out[action.route.source][action.columns] = action.decode(array, active)
