"""Formulas over flat vectors. Two that were built alike are one object, so `is` compares them."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

_LARGEST = 2**26
_FOLDED = {
    "AddV2": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Less": np.less,
    "GreaterEqual": np.greater_equal,
    "LogicalAnd": np.logical_and,
}
COMPARISONS = ("Less", "Greater", "GreaterEqual", "Equal", "NotEqual", "IsFinite")


class Unrecognised(Exception):
    """Says where a graph is not that of a network that the kernel runs."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Term:
    """`size` numbers. Where more are needed, they repeat: that is how a vector broadcasts."""

    op: str
    args: tuple[Any, ...]
    size: int
    dtype: np.dtype

    def values(self, size: int | None = None) -> np.ndarray:
        if self.op != "constant":
            raise Unrecognised(f"it has {self.op} in a constant's place")
        size = self.size if size is None else size
        if size % self.size or not 0 <= size <= _LARGEST:
            raise Unrecognised("a constant has the wrong size")
        return np.tile(np.frombuffer(self.args[0], self.dtype), size // self.size)


class Algebra:
    """Makes terms, and works out those that depend on no input."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Term] = {}

    def term(self, op: str, args: tuple[Any, ...], size: int, dtype: Any) -> Term:
        fields = op, args, size, np.dtype(dtype)
        return self._known.get(fields) or self._known.setdefault(fields, Term(*fields))

    def constant(self, values: Any, dtype: Any = None) -> Term:
        flat = np.asarray(values, dtype).ravel()
        if not flat.size or (flat == flat[0]).all():
            flat = flat[:1] if flat.size else np.zeros(1, flat.dtype)
        return self.term("constant", (flat.tobytes(),), flat.size, flat.dtype)

    def each(self, op: str, *given: Any) -> Term:
        """Applies one of TensorFlow's elementwise ops. A number takes the last term's dtype."""
        dtype = next(each.dtype for each in reversed(given) if isinstance(each, Term))
        args = [each if isinstance(each, Term) else self.constant(each, dtype) for each in given]
        size = max(each.size for each in args)
        if any(size % each.size for each in args):
            raise Unrecognised(f"it has {op} of sizes that do not fit")
        if op == "SelectV2" and args[0].op == "constant" and args[0].size == 1:
            return args[1] if args[0].values()[0] else args[2]
        if op in _FOLDED and all(each.op == "constant" for each in args):
            return self.constant(_FOLDED[op](*(each.values(size) for each in args)))
        return self.term(op, tuple(args), size, "?" if op in COMPARISONS else dtype)

    def cast(self, x: Term, dtype: Any) -> Term:
        if x.op == "constant":
            return self.constant(x.values().astype(dtype))
        return x if x.dtype == dtype else self.term("Cast", (x,), x.size, dtype)

    def repeated(self, x: Term, size: int) -> Term:
        """Returns a term whose own size is `size`."""
        return x if x.size == size else self.term("repeat", (x,), size, x.dtype)

    def cut(self, x: Term, first: int, end: int) -> Term:
        if x.op == "constant":
            return self.constant(x.values(-(-end // x.size) * x.size)[first:end])
        if (first, end) == (0, x.size):
            return x
        return self.term("cut", (x, first), end - first, x.dtype)

    def join(self, *sized: tuple[Term, int]) -> Term:
        """Concatenates terms, each of which is given with its length."""
        if all(x.op == "constant" for x, _ in sized):
            return self.constant(np.concatenate([x.values(size) for x, size in sized]))
        wholes = [self.repeated(x, size) for x, size in sized]
        parts = tuple(part for x in wholes for part in parts_of(x))
        size = sum(part.size for part in parts)
        return parts[0] if len(parts) == 1 else self.term("join", parts, size, parts[0].dtype)

    def reduce(self, op: str, x: Term) -> Term:
        return self.term(op, (x,), 1, "i4" if op == "argmax" else x.dtype)


def parts_of(x: Term) -> tuple[Term, ...]:
    return x.args if x.op == "join" else (x,)
