"""Runs a policy's Python once for many episodes, and each of its torch operations for each.

A larger tensor would be rounded differently, and would share one stream of random numbers.
Here every episode gets the very operations, on the very tensors, of a call of its own.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from torchrl_envs_ext.meltingpot.bots.isolation import generators

_Tensor: Any = torch.Tensor
_SAME_IN_EVERY_ROW = {
    *(getattr(_Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device")),
    *(getattr(_Tensor, name) for name in ("dim", "size", "numel", "__len__", "is_floating_point")),
}
_NEVER_SHARED = {
    # Writes through `.data` leave no trace.
    _Tensor.data.__get__,
    _Tensor.data.__set__,
    # Its modules skip their fused kernel under a mode, and so round differently.
    torch.nn.functional.multi_head_attention_forward,
}
_IMMUTABLE = (
    *(type(None), int, float, str, numbers.Number, slice, range, type(...)),
    *(torch.Size, torch.dtype, torch.device, torch.layout, torch.memory_format),
)


class CannotShare(BaseException):
    """A policy did something for which each episode needs a call of its own.

    It is no `Exception`, so that the policy's own handlers let it pass.
    """


class RowTensors(torch.Tensor):
    """Looks like one episode's tensor, and stands for each episode's.

    It has no data of its own, so code that gets past `Lockstep` fails, and misreads nothing.
    """

    rows: Sequence[torch.Tensor]
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, rows: Sequence[torch.Tensor]) -> Any:
        first = rows[0]
        if len({row.shape for row in rows}) > 1:
            raise CannotShare
        new = _Tensor._make_wrapper_subclass(
            cls, first.shape, dtype=first.dtype, device=first.device
        )
        new.rows = rows
        return new

    @classmethod
    def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        raise CannotShare


def separate(tensor: Any, count: int) -> Sequence[torch.Tensor]:
    """Returns each row's tensor. No two share memory, as views of a parameter would."""
    if not isinstance(tensor, torch.Tensor):
        raise CannotShare
    rows = tensor.rows if isinstance(tensor, RowTensors) else [tensor] * count
    if len({row.untyped_storage().data_ptr() for row in rows}) < count:
        return [row.clone() for row in rows]
    return rows


def _joined(results: Sequence[Any]) -> Any:
    """Returns the rows' results as one. Python can follow only a value on which all agree."""
    first = results[0]
    if isinstance(first, torch.Tensor):
        if first.grad_fn is None:  # Gradients would add up over the rows.
            return RowTensors(results)
    elif isinstance(first, _IMMUTABLE):
        if results.count(first) == len(results):
            return first
    elif isinstance(first, tuple | list) and len(set(map(len, results))) == 1:
        return type(first)([_joined(parts) for parts in zip(*results, strict=True)])
    raise CannotShare


class Lockstep(TorchFunctionMode):
    """Gives row `i` the random numbers of `seeds[i]`. It seeds the global generators."""

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        super().__init__()
        self._seeds, self._generators = seeds, generators(device)
        self._states: dict[int, list[torch.Tensor]] = {}
        self._common: list[tuple[torch.Tensor, int]] = []
        """The tensors that all rows were given, and their versions then."""
        self._rest()

    def _lend(self, row: int) -> None:
        for place, generator in enumerate(self._generators):
            if row in self._states:
                generator.set_state(self._states[row][place])
            else:
                generator.manual_seed(self._seeds[row])

    def _keep(self, row: int) -> None:
        self._states[row] = [generator.get_state() for generator in self._generators]

    def _position(self) -> list[bytes]:
        return [generator.get_state().numpy().tobytes() for generator in self._generators]

    def _rest(self) -> None:
        """Between operations, the generators are the first row's."""
        self._lend(0)
        self._resting = self._position()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _SAME_IN_EVERY_ROW:
            tensor = args[0].rows[0] if isinstance(args[0], RowTensors) else args[0]
            return func(tensor, *args[1:], **kwargs or {})
        if func in _NEVER_SHARED or self._position() != self._resting:
            raise CannotShare
        try:
            return _joined(self._in_each_row(func, args, kwargs or {}))
        except Exception as error:  # It may be one row's alone, which the policy must not catch.
            raise CannotShare from error

    def _in_each_row(self, func: Callable[..., Any], args: Any, kwargs: Any) -> list[Any]:
        calls = zip(self._spread(args), self._spread(kwargs), strict=True)
        args, kwargs = next(calls)
        results = [func(*args, **kwargs)]
        if self._position() == self._resting:
            return results + [func(*args, **kwargs) for args, kwargs in calls]
        self._keep(0)
        for row, (args, kwargs) in enumerate(calls, 1):
            self._lend(row)
            results.append(func(*args, **kwargs))
            self._keep(row)
        self._rest()
        return results

    def _spread(self, value: Any) -> Sequence[Any]:
        """Returns an argument as each row sees it."""
        kind = type(value)
        if kind is RowTensors:
            return value.rows
        if kind in (tuple, list, dict):
            if value:
                parts = value.items() if kind is dict else value
                return list(map(kind, zip(*map(self._spread, parts), strict=True)))
        elif isinstance(value, torch.Tensor):
            self._common.append((value, value._version))
        elif not isinstance(value, _IMMUTABLE):  # A generator, say, which each row would move on.
            raise CannotShare
        return [value] * len(self._seeds)

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        written = any(tensor._version != version for tensor, version in self._common)
        if error[0] is None and (written or self._position() != self._resting):
            raise CannotShare
