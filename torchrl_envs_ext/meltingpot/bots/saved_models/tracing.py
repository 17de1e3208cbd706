"""Turns a saved model's functions into terms. What only reshapes a tensor leaves no trace."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from torchrl_envs_ext.meltingpot.bots.saved_models.graph import Entry, Graph, KeyPath
from torchrl_envs_ext.meltingpot.bots.saved_models.schema import DTYPES, shape_of
from torchrl_envs_ext.meltingpot.bots.saved_models.terms import (
    COMPARISONS,
    Algebra,
    Term,
    Unrecognised,
)

_ELEMENTWISE = {
    *COMPARISONS,
    *("AddV2", "Sub", "Mul", "RealDiv", "Neg", "Maximum", "Exp", "Log", "Tanh", "SelectV2"),
    *("LogicalAnd", "LogicalOr", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"),
}
_SAME = ("Identity", "IdentityN", "PreventGradient", "StopGradient")
# XLA's descriptions of which axis is which, as it serialises them.
CONV_NHWC = b"\x18\x02\x20\x032\x02\x00\x01@\x03P\x03Z\x02\x01\x02b\x02\x01\x02"
DOT_ROW_BY_MATRIX = b"\n\x01\x01\x12\x01\x00"
DOT_SETS_BY_SHARES = b'\n\x01\x01\x12\x01\x01\x1a\x01\x00"\x01\x00'
GATHER_ONE = b"\x12\x01\x00\x1a\x01\x00\x20\x01"
_DEEPEST_CALL = 16
_MOST_NODES = 50_000


class _Tensor(NamedTuple):
    term: Term
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def integers(self) -> list[int]:
        return self.term.values(self.size).tolist()


def _require(holds: object, what: str) -> None:
    if not holds:
        raise Unrecognised(f"it has {what}")


class Tracer:
    """Follows the nodes that lead to a function's results. The others may be anything."""

    def __init__(self, graph: Graph, algebra: Algebra) -> None:
        self._graph, self._algebra, self._depth, self._nodes = graph, algebra, 0, 0

    def trace(self, entry: Entry) -> tuple[dict[KeyPath, Term], dict[KeyPath, Any]]:
        """Returns the arguments and the results by path. A result may be an `Unrecognised`."""
        given = {
            path: _Tensor(self._algebra.term("input", (path,), math.prod(shape), dtype), shape)
            for path, shape, dtype in entry.arguments
        }
        results = zip(entry.results, self._call(entry.function, [*given.values()]), strict=True)
        return (
            {path: tensor.term for path, tensor in given.items()},
            {leaf.path: getattr(result, "term", result) for leaf, result in results},
        )

    def _call(self, function: Any, given: Sequence[Any]) -> list[Any]:
        self._nodes += len(function.node_def)
        _require(self._depth < _DEEPEST_CALL and self._nodes < _MOST_NODES, "too many nodes")
        names = [argument.name for argument in function.signature.input_arg]
        _require(len(names) == len(given), "variables")
        outputs: dict[str, Any] = {name: [each] for name, each in zip(names, given, strict=True)}

        def find(reference: str) -> Any:
            node, *output = reference.split(":")
            found = outputs.get(node, Unrecognised("it has nodes out of order"))
            return found[int(output[-1]) if output else 0] if isinstance(found, list) else found

        self._depth += 1
        for node in function.node_def:
            try:
                inputs = [find(each) for each in node.input if not each.startswith("^")]
                outputs[node.name] = self._apply(node, inputs)
            except Unrecognised as error:
                outputs[node.name] = Unrecognised(*error.args)
            except (ArithmeticError, LookupError, TypeError, ValueError):
                outputs[node.name] = Unrecognised(f"it has an unusual {node.op}")
        self._depth -= 1
        return [find(function.ret.get(each.name, "")) for each in function.signature.output_arg]

    def _apply(self, node: Any, inputs: list[Any]) -> list[Any] | Unrecognised:
        op = node.op
        if op in _SAME:
            return inputs
        if op in ("PartitionedCall", "StatefulPartitionedCall"):
            return self._call(self._graph.functions[node.attr["f"].func.name], inputs)
        for each in inputs:
            if isinstance(each, Unrecognised):
                return each
        if op in _ELEMENTWISE:
            shape = np.broadcast_shapes(*(each.shape for each in inputs))
            return [_Tensor(self._algebra.each(op, *(_spread(x, shape) for x in inputs)), shape)]
        if op in ("Max", "Sum", "All"):
            return [self._reduce(op, inputs[0], inputs[1].integers())]
        if op == "XlaVariadicReduceV2":
            return [Unrecognised("it has a largest score"), self._argmax(node.attr, *inputs)]
        rule = self._RULES.get(op)
        return [rule(self, node.attr, *inputs)] if rule else Unrecognised(f"it has the op {op}")

    def _whole(self, x: _Tensor) -> Term:
        return self._algebra.repeated(x.term, x.size)

    def _constant(self, attributes: Any) -> _Tensor:
        tensor = attributes["value"].tensor
        dtype, shape = DTYPES[tensor.dtype], shape_of(tensor.tensor_shape)
        listed = [*tensor.float_val, *tensor.int_val, *tensor.int64_val, *tensor.bool_val]
        values = np.frombuffer(tensor.tensor_content, dtype)
        if not values.size and dtype != "f8":
            values = np.array([*listed, *tensor.uint32_val] or [0], dtype)
        _require(values.size in (1, math.prod(shape)), "a constant of the wrong size")
        return _Tensor(self._algebra.constant(values), shape)

    def _range(self, attributes: Any, *bounds: _Tensor) -> _Tensor:
        numbers = range(*(bound.integers()[0] for bound in bounds))
        _require(len(numbers) < 2**16, "a long range")
        return _Tensor(self._algebra.constant(numbers, bounds[0].term.dtype), (len(numbers),))

    def _pack(self, attributes: Any, *parts: _Tensor) -> _Tensor:
        _require(all(not part.shape for part in parts), "a stack of tensors")
        return _Tensor(self._algebra.join(*((part.term, 1) for part in parts)), (len(parts),))

    def _reshape(self, attributes: Any, x: _Tensor, shape: _Tensor) -> _Tensor:
        sizes = shape.integers()
        sizes = [x.size // -math.prod(sizes) if size == -1 else size for size in sizes]
        _require(math.prod(sizes) == x.size, "a reshape that does not fit")
        return _Tensor(x.term, tuple(sizes))

    def _broadcast(self, attributes: Any, x: _Tensor, shape: _Tensor) -> _Tensor:
        sizes = tuple(shape.integers())
        return _Tensor(_spread(x, sizes), sizes)

    def _transpose(self, attributes: Any, x: _Tensor, order: _Tensor) -> _Tensor:
        _require(order.integers() == [*range(len(x.shape))], "a transpose")
        return x

    def _cast(self, attributes: Any, x: _Tensor) -> _Tensor:
        return _Tensor(self._algebra.cast(x.term, DTYPES[attributes["DstT"].type]), x.shape)

    def _bitcast(self, attributes: Any, x: _Tensor) -> _Tensor:
        dtype = np.dtype(DTYPES[attributes["type"].type])
        _require(dtype.itemsize == x.term.dtype.itemsize, "a bitcast to another width")
        return _Tensor(self._algebra.term("Bitcast", (x.term,), x.term.size, dtype), x.shape)

    def _concatenate(self, attributes: Any, *given: _Tensor) -> _Tensor:
        *parts, last = given
        shape, axis = list(parts[0].shape), last.integers()[0]
        _require(math.prod(shape[:axis]) == 1, "tensors joined across their rows")
        shape[axis] = sum(part.shape[axis] for part in parts)
        return _Tensor(self._algebra.join(*((x.term, x.size) for x in parts)), tuple(shape))

    def _strided_slice(self, attributes: Any, x: _Tensor, *bounds: _Tensor) -> _Tensor:
        begin, end, strides = (bound.integers() for bound in bounds)
        masks = [value.i for name, value in attributes.items() if name.endswith("_mask")]
        _require(not any(masks) and set(strides) == {1}, "a slice with masks or strides")
        return self._stretch(x, begin, end)

    def _stretch(self, x: _Tensor, begin: Sequence[int], end: Sequence[int]) -> _Tensor:
        """Returns a slice whose numbers lie side by side."""
        shape = tuple(b - a for a, b in zip(begin, end, strict=True))
        first = int(np.ravel_multi_index(begin, x.shape))
        last = int(np.ravel_multi_index([each - 1 for each in end], x.shape))
        _require(min(shape) > 0 and last + 1 - first == math.prod(shape), "a slice with gaps")
        whole = x.term if x.term.op == "constant" else self._whole(x)
        return _Tensor(self._algebra.cut(whole, first, last + 1), shape)

    def _gather(self, attributes: Any, x: _Tensor, index: _Tensor, sizes: _Tensor) -> _Tensor:
        _require(index.size == 1, "a gather of several slices")
        if index.term.op == "constant":
            _require(index.integers() == [0], "a gather from the middle")
            start = self._stretch(x, [0] * len(x.shape), sizes.integers())
            _require(sum(size > 1 for size in start.shape) <= 1, "a gather of a matrix")
            return _Tensor(start.term, (start.size,))
        _require(attributes["dimension_numbers"].s == GATHER_ONE, "an unusual gather")
        _require(sizes.integers() == [1], "an unusual gather")
        return _Tensor(
            self._algebra.term("take", (x.term, x.size, index.term), 1, x.term.dtype), (1,)
        )

    def _reduce(self, op: str, x: _Tensor, axes: Sequence[int]) -> _Tensor:
        (axis,) = axes
        _require(x.shape[axis] == x.size, f"{op} over a part of a tensor")
        return _Tensor(self._algebra.reduce(op, self._whole(x)), (1,) * (len(x.shape) - 1))

    def _argmax(self, attributes: Any, x: _Tensor, indices: _Tensor, *initial: _Tensor) -> _Tensor:
        make, each = self._algebra.term, self._algebra.each
        a, i, b, j = given = [make("input", (n,), 1, "i4" if n % 2 else "f4") for n in range(4)]
        reducer = self._graph.functions[attributes["reducer"].func.name]
        results = self._call(reducer, [_Tensor(term, ()) for term in given])
        wins = each("LogicalOr", each("Greater", a, b), each("NotEqual", a, a))
        first = each("LogicalOr", wins, each("LogicalAnd", each("Equal", a, b), each("Less", i, j)))
        _require(
            [result[0] for result in results if isinstance(result, _Tensor)]
            == [each("SelectV2", wins, a, b), each("SelectV2", first, i, j)]
            and indices.integers() == [*range(x.size)]
            and [start.integers() for start in initial] == [[-math.inf], [0]],
            "a reduction that is no argmax",
        )
        return self._reduce("argmax", x, attributes["dimensions_to_reduce"].list.i)

    def _dot(self, attributes: Any, x: _Tensor, y: _Tensor) -> _Tensor:
        axes, width = attributes["dimension_numbers"].s, x.shape[-1]
        if axes == DOT_SETS_BY_SHARES and x.shape == (1, y.size, width):
            return _Tensor(
                self._algebra.term("mix", (self._whole(x), self._whole(y)), width, "f4"), (1, width)
            )
        _require(axes == DOT_ROW_BY_MATRIX and x.shape == (1, width), "an unusual product")
        _require(y.shape[:-1] == (width,) and y.term.dtype == "f4", "an unusual product")
        term = self._algebra.term("dot", (self._whole(x), y.term), y.shape[1], "f4")
        return _Tensor(term, (1, y.shape[1]))

    def _convolve(self, attributes: Any, x: _Tensor, filters: _Tensor, *given: _Tensor) -> _Tensor:
        (stride, across), *others = (each.integers() for each in given)
        _require(
            attributes["dimension_numbers"].s == CONV_NHWC
            and others == [[0] * 4, [1, 1], [1, 1], [1]]
            and (x.shape[0], x.shape[3], stride) == (1, filters.shape[2], across)
            and filters.term.dtype == "f4",
            "a convolution with padding, dilation or other axes",
        )
        sides = ((x.shape[1 + axis] - filters.shape[axis]) // stride + 1 for axis in (0, 1))
        shape = 1, *sides, filters.shape[3]
        args = self._whole(x), x.shape[1:], filters.term, filters.shape, stride
        return _Tensor(self._algebra.term("convolve", args, math.prod(shape), "f4"), shape)

    _RULES: dict[str, Any] = {
        "Const": _constant,
        "Range": _range,
        "Pack": _pack,
        "Reshape": _reshape,
        "BroadcastTo": _broadcast,
        "Transpose": _transpose,
        "Cast": _cast,
        "Bitcast": _bitcast,
        "ConcatV2": _concatenate,
        "StridedSlice": _strided_slice,
        "XlaGather": _gather,
        "XlaDotV2": _dot,
        "XlaConvV2": _convolve,
    }


def _spread(x: _Tensor, shape: tuple[int, ...]) -> Term:
    """A term repeats by itself, which is right if only its leading axes grow."""
    own = x.shape[next((axis for axis, size in enumerate(x.shape) if size != 1), len(x.shape)) :]
    _require(shape[len(shape) - len(own) :] == own, "a broadcast along an inner axis")
    return x.term
