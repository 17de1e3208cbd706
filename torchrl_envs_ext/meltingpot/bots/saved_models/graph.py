"""A saved model's functions, parsed and not run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from torchrl_envs_ext.meltingpot.bots.saved_models.schema import DTYPES, saved_model_class, shape_of

# Ops that compute and do nothing else. One that is not listed might read a file or a socket.
_HARMLESS = """
Abs Acos Acosh Add AddN AddV2 All Any ArgMax ArgMin Asin Asinh AssignVariableOp Atan Atan2 Atanh
AvgPool BatchMatMul BatchMatMulV2 BatchMatMulV3 BiasAdd Bitcast BitwiseAnd BitwiseOr BitwiseXor
BroadcastArgs BroadcastTo Case Cast Ceil CheckNumerics ClipByValue ConcatV2 Const Conv2D Cos Cosh
Cumprod Cumsum CumulativeLogsumexp DepthwiseConv2dNative Digamma Div DivNoNan Einsum Elu EnsureShape
Equal Erf Erfc Erfinv Exp ExpandDims Expm1 Fill Floor FloorDiv FloorMod FusedBatchNormV3 GatherNd
GatherV2 Greater GreaterEqual Identity IdentityN If Invert IsFinite IsInf IsNan LeakyRelu LeftShift
Less LessEqual Lgamma Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul MatrixBandPart Max
MaxPool Maximum Mean Min Minimum Mod Mul MulNoNan Neg NextAfter NoOp NotEqual OneHot OnesLike Pack
Pad PadV2 PartitionedCall PopulationCount Pow PreventGradient Prod Range Rank ReadVariableOp RealDiv
Reciprocal Relu Relu6 Reshape ResourceGather ReverseV2 RightShift Rint Round Rsqrt ScatterNd Select
SelectV2 Selu Shape Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign Split SplitV Sqrt
Square SquaredDifference Squeeze StatefulPartitionedCall StatelessCase StatelessIf
StatelessMultinomial StatelessRandomGetKeyCounter StatelessRandomNormalV2 StatelessRandomUniformV2
StatelessWhile StopGradient StridedSlice Sub Sum Tan Tanh TensorScatterAdd TensorScatterUpdate Tile
TopKV2 Transpose TruncateDiv TruncateMod Unpack While XlaBroadcastHelper XlaConv XlaConvV2 XlaDot
XlaDotV2 XlaDynamicSlice XlaDynamicUpdateSlice XlaEinsum XlaGather XlaIf XlaPad XlaReduce
XlaReduceWindow XlaRngBitGenerator XlaScatter XlaSelectAndScatter XlaSharding XlaSort
XlaVariadicReduce XlaVariadicReduceV2 XlaVariadicSort XlaWhile ZerosLike
"""

KeyPath = tuple[int | str, ...]
KEY, TIMESTEP, STATE = (0, 0), (0, 1), (0, 2)
"""Where each of the arguments of `step` is."""
OBSERVATION = (*TIMESTEP, "observation")


class Leaf(NamedTuple):
    """One tensor among a function's arguments or results."""

    path: KeyPath
    shape: tuple[int, ...]
    dtype: str | None


class Entry(NamedTuple):
    """One of a model's public functions."""

    function: Any
    arguments: list[Leaf]
    results: list[Leaf]


class Graph:
    """Raises `ValueError` unless `data` is a saved model with a bot's two functions.

    Attributes:
        functions: By name.
    """

    def __init__(self, data: bytes) -> None:
        from google.protobuf.message import DecodeError

        try:
            (whole,) = saved_model_class().FromString(data).meta_graphs
            self._objects, self._library = whole.object_graph_def, whole.graph_def.library.function
            self.functions = {function.signature.name: function for function in self._library}
            self.initial_state, self.step = self._entry("initial_state"), self._entry("step")
        except (DecodeError, LookupError, ValueError) as error:
            raise ValueError("it is no saved model with `initial_state` and `step`") from error

    def _entry(self, name: str) -> Entry:
        nodes = self._objects.nodes
        children = {child.local_name: child.node_id for child in nodes[0].children}
        (traced,) = nodes[children[name]].function.concrete_functions
        described = self._objects.concrete_functions[traced]
        arguments, results = described.canonicalized_input_signature, described.output_signature
        return Entry(self.functions[traced], [*_leaves(arguments)], [*_leaves(results)])

    def unsafe_ops(self) -> list[str]:
        """Returns the ops that TensorFlow could come to run, and that are not known harmless.

        Every model has functions that save and restore it, but nothing that is loaded names them.
        """
        harmless, found = set(_HARMLESS.split()), set()
        texts = [each.SerializeToString() for each in (*self._library, self._objects)]
        for index, function in enumerate(self._library):
            ops, name = {node.op for node in function.node_def} - harmless, function.signature.name
            if ops and any(name.encode() in text for text in texts[:index] + texts[index + 1 :]):
                found |= ops
        return sorted(found)


def _leaves(structure: Any, path: KeyPath = ()) -> Iterator[Leaf]:
    """Yields tensors in the order in which a function takes or returns them."""
    if structure.HasField("tensor_spec_value"):
        spec = structure.tensor_spec_value
        yield Leaf(path, shape_of(spec.shape), DTYPES.get(spec.dtype))
    items = [
        *enumerate([*structure.list_value.values, *structure.tuple_value.values]),
        *sorted(structure.dict_value.fields.items()),
        *((item.key, item.value) for item in structure.named_tuple_value.values),
    ]
    for step, item in items:
        yield from _leaves(item, (*path, step))
