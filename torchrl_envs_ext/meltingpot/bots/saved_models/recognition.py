"""Tells whether a graph is a network that the kernel runs, and takes its weights.

Every node that leads to the action, the next key or the next state must be as is written here,
down to the rounds of the random generator. Only the sizes, the number of dense layers and the
vectors that are read may vary.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.bots.saved_models.graph import (
    KEY,
    OBSERVATION,
    STATE,
    TIMESTEP,
    Graph,
)
from torchrl_envs_ext.meltingpot.bots.saved_models.network import LAST_ACTION, Layer, Network
from torchrl_envs_ext.meltingpot.bots.saved_models.terms import (
    Algebra,
    Term,
    Unrecognised,
    parts_of,
)
from torchrl_envs_ext.meltingpot.bots.saved_models.tracing import Tracer

_NEXT_KEY, _OUTPUTS, _NEXT_STATE, _FIRST_STATE = (0,), (1, 0), (1, 1), (1,)
_TURNS = (13, 15, 26, 6), (17, 29, 16, 24)


def recognise(graph: Graph) -> Network:
    """Raises `Unrecognised`, with the reason."""
    try:
        return _Matcher(graph).network()
    except (LookupError, ValueError) as error:
        raise Unrecognised("its arguments or its results are of another kind") from error


def _expect(holds: object, what: str) -> None:
    if not holds:
        raise Unrecognised(f"{what} differs")


def _args(term: Term, op: str, what: str) -> tuple[Any, ...]:
    _expect(term.op == op, what)
    return term.args


def _below(root: tuple[int | str, ...], terms: dict[Any, Any]) -> dict[Any, Term]:
    """Returns the terms whose paths start with `root`, by the rest of their paths."""
    found = {path[len(root) :]: term for path, term in terms.items() if path[: len(root)] == root}
    for term in found.values():
        if isinstance(term, Unrecognised):
            raise term
    return found


class _Matcher:
    """Peels layers off the results, and compares all else with terms that it builds itself."""

    def __init__(self, graph: Graph) -> None:
        self._algebra = Algebra()
        self._each, tracer = self._algebra.each, Tracer(graph, self._algebra)
        self._given, self._results = tracer.trace(graph.step)
        self._seeds, self._initial = tracer.trace(graph.initial_state)
        self._leaves = {leaf.path: leaf for leaf in graph.step.arguments}
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._step_type = self._given[*TIMESTEP, "step_type"]

    def network(self) -> Network:
        before, after = _below(STATE, self._given), _below(_NEXT_STATE, self._results)
        self._check_start(before)
        _expect(list(before) == list(after), "its state")
        # Each part of the state, by the term that takes its place.
        replaced = {after[path]: term for path, term in before.items()}
        actions, choice, logits = self._policy()
        mixer = None
        if logits.op == "mix":
            logits, shares = logits.args
            goal, mixer = self._dense(self._scores(shares))
            _expect(self._observation(goal) == "GOAL", "what mixes its logits")
        x, last = self._dense(logits)
        x, head = self._rectified_layers(x)
        x, gates = self._lstm(x, replaced)
        x, torso = self._rectified_layers(x)
        picture, *appended = parts_of(x)
        one_hot = self._one_hot(replaced[choice], len(actions)) if choice in replaced else None
        vectors = [LAST_ACTION if part is one_hot else self._observation(part) for part in appended]
        _expect(torso and "RGB" not in vectors, "its first dense layer")
        cells, windows, stride = self._convolutions(picture)
        layers = [cells, windows, *torso, gates, *head, last, *([mixer] if mixer else [])]
        if not all(np.isfinite(array).all() for layer in layers for array in layer):
            raise FloatingPointError("it has weights that are infinite or NaN")
        return Network(
            self._shapes, vectors, stride, actions, cells, windows, torso, gates, head, last, mixer
        )

    def _check_start(self, state: dict[Any, Term]) -> None:
        """The state starts as zeros. So nothing need be reset in an episode's first frame."""
        (seed,), first = self._seeds.values(), _below(_FIRST_STATE, self._initial)
        zeros = {path: self._algebra.constant(0, term.dtype) for path, term in state.items()}
        _expect(first == zeros, "its first state")
        _expect(_below(_NEXT_KEY, self._initial) == {(): self._split(seed)[0]}, "its first key")

    def _policy(self) -> tuple[list[int], Term, Term]:
        """Returns the action of each logit, the index that is drawn, and the logits."""
        path, *_ = (path for path in self._results if path[:2] == _OUTPUTS)
        _expect(len(path) == 3, "its action")  # It is the first of a pair.
        each, action = self._each, _below(path, self._results)[()]
        choice, actions = action, None
        if action.op == "take":
            table, count, index = action.args
            choice, actions = (
                _args(index, "SelectV2", "its action")[2],
                table.values(count).tolist(),
            )
            wrapped = each(
                "SelectV2", each("Less", choice, 0), each("AddV2", choice, count), choice
            )
            _expect(index is wrapped, "its action")
        drawn = choice.args[1] if choice.op == "SelectV2" else choice
        noise, scores = _args(_args(drawn, "argmax", "its sampling")[0], "AddV2", "its sampling")
        kept, spent = self._split(self._given[KEY])
        _expect(_below(_NEXT_KEY, self._results) == {(): kept}, "its next key")
        _expect(noise is self._gumbel(self._split(spent)[1], scores.size), "its noise")
        if choice is not drawn:  # It gives -1 for probabilities that are not numbers.
            shares, total = self._softmax(scores), self._algebra.reduce
            finite, positive = each("IsFinite", shares), each("GreaterEqual", shares, 0)
            valid = each("LogicalAnd", total("All", finite), total("All", positive))
            _expect(choice is each("SelectV2", valid, drawn, -1), "its sampling")
        logits = scores
        if scores.op == "Sub":  # Log-probabilities, which differ from the logits by one number.
            logits = _args(scores.args[0], "Sub", "its sampling")[0]
            lowered = self._lowered(logits)
            summed = self._algebra.reduce("Sum", each("Exp", lowered))
            _expect(scores is each("Sub", lowered, each("Log", summed)), "its sampling")
        _expect(actions is None or len(actions) == logits.size, "its action")
        return actions or [*range(logits.size)], choice, logits

    def _lowered(self, x: Term) -> Term:
        return self._each("Sub", x, self._algebra.reduce("Max", x))

    def _softmax(self, x: Term) -> Term:
        powers = self._each("Exp", self._lowered(x))
        return self._each("RealDiv", powers, self._algebra.reduce("Sum", powers))

    def _scores(self, shares: Term) -> Term:
        """Undoes a softmax."""
        scores = shares
        for op in ("RealDiv", "Exp", "Sub"):
            scores = _args(scores, op, "the mixing of its logits")[0]
        _expect(shares is self._softmax(scores), "the mixing of its logits")
        return scores

    def _dense(self, y: Term) -> tuple[Term, Layer]:
        product, bias = _args(y, "AddV2", "a dense layer")
        x, weights = _args(product, "dot", "a dense layer")
        matrix = weights.values(x.size * product.size).reshape(x.size, product.size)
        return x, Layer(matrix, bias.values(product.size))

    def _before_relu(self, y: Term) -> Term:
        x = _args(y, "Maximum", "an activation")[0]
        _expect(y is self._each("Maximum", x, 0), "an activation")
        return x

    def _rectified_layers(self, x: Term) -> tuple[Term, list[Layer]]:
        layers: list[Layer] = []
        while x.op == "Maximum" and any(part.op == "dot" for part in _terms(x.args[0])):
            x, layer = self._dense(self._before_relu(x))
            layers.insert(0, layer)
        return x, layers

    def _lstm(self, hidden: Term, replaced: dict[Term, Term]) -> tuple[Term, Layer]:
        each, width = self._each, hidden.size
        cell = _args(_args(hidden, "Mul", "its LSTM")[1], "Tanh", "its LSTM")[0]
        candidate = _args(_args(cell, "AddV2", "its LSTM")[1], "Mul", "its LSTM")[1]
        gates = _args(_args(candidate, "Tanh", "its LSTM")[0], "cut", "its LSTM")[0]
        joined, layer = self._dense(gates)
        *inputs, last_output = parts_of(joined)
        restarts = self._restarting(replaced[hidden], last_output)

        def sigmoid(x: Term) -> Term:
            return each("RealDiv", 1, each("AddV2", 1, each("Exp", each("Neg", x))))

        i, g, f, o = (self._algebra.cut(gates, k * width, (k + 1) * width) for k in range(4))
        kept = each("Mul", sigmoid(each("AddV2", f, 1)), restarts(replaced[cell]))
        expected = each("AddV2", kept, each("Mul", sigmoid(i), each("Tanh", g)))
        _expect(hidden is each("Mul", sigmoid(o), each("Tanh", expected)), "its LSTM")
        _expect(len(inputs) == 1 and gates.size == 4 * width, "its LSTM")
        order = np.arange(4 * width).reshape(4, width)[[0, 2, 1, 3]].ravel()
        bias = layer.bias[order]
        bias[width : 2 * width] += 1
        return inputs[0], Layer(np.ascontiguousarray(layer.weights[:, order]), bias)

    def _restarting(self, state: Term, used: Term) -> Callable[[Term], Term]:
        """Returns what made `used` of `state`: a way to put zeros in an episode's first frame."""
        each = self._each
        is_first = each("Equal", self._step_type, 0)
        ways = is_first, each("NotEqual", self._algebra.cast(is_first, "f4"), 0)
        condition = _args(used, "SelectV2", "its LSTM")[0]
        _expect(condition in ways and used is each("SelectV2", condition, 0, state), "its LSTM")
        return lambda other: each("SelectV2", condition, 0, other)

    def _one_hot(self, last_choice: Term, count: int) -> Term:
        each, cast = self._each, self._algebra.cast
        index = each("Mul", last_choice, cast(each("NotEqual", self._step_type, 0), "i4"))
        return cast(each("Equal", index, np.arange(count)), "f4")

    def _observation(self, x: Term) -> str:
        """Returns the name of an observation that is used as it is, but for a cast to float32."""
        given = x.args[0] if x.op == "Cast" and x.dtype == "f4" else x
        (path,) = _args(given, "input", "the use of an observation")
        _expect(path[:-1] == OBSERVATION, "the use of an observation")
        self._shapes[path[-1]] = self._leaves[path].shape
        return path[-1]

    def _convolution(self, y: Term) -> tuple[Term, tuple[int, ...], Layer, int]:
        convolved, bias = _args(self._before_relu(y), "AddV2", "a convolution")
        x, x_shape, filters, shape, stride = _args(convolved, "convolve", "a convolution")
        weights = filters.values(int(np.prod(shape))).reshape(shape)
        return x, x_shape, Layer(weights, bias.values(shape[-1])), stride

    def _convolutions(self, y: Term) -> tuple[Layer, Layer, int]:
        x, grid, windows, stride = self._convolution(y)
        scaled, view, cells, side = self._convolution(x)
        pixels = _args(scaled, "RealDiv", "the scaling of its picture")[0]
        _expect(scaled is self._each("RealDiv", pixels, 255), "the scaling of its picture")
        _expect(self._observation(pixels) == "RGB" and self._shapes["RGB"] == view, "its picture")
        _expect(
            cells.weights.shape == (side, side, 3, grid[2])
            and view[:2] == (grid[0] * side, grid[1] * side),
            "its first convolution",
        )
        return cells, windows, stride

    def _bits(self, key: Term, count: int) -> Term:
        """Returns JAX's random words: Threefry-2x32 of the two halves of a count."""
        algebra, each, half = self._algebra, self._each, (count + 1) // 2
        numbers = np.array([*range(count), 0][: 2 * half], "u4").reshape(2, half)
        keys = [algebra.cut(key, 0, 1), algebra.cut(key, 1, 2)]
        keys.append(each("BitwiseXor", each("BitwiseXor", *keys), 0x1BD11BDA))
        left, right = (each("AddV2", numbers[side], keys[side]) for side in (0, 1))
        for group in range(1, 6):
            for turn in _TURNS[(group - 1) % 2]:
                left = each("AddV2", left, right)
                high, low = each("LeftShift", right, turn), each("RightShift", right, 32 - turn)
                right = each("BitwiseXor", left, each("BitwiseOr", high, low))
            left = each("AddV2", left, keys[group % 3])
            right = each("AddV2", each("AddV2", right, keys[(group + 1) % 3]), group)
        return algebra.cut(algebra.join((left, half), (right, half)), 0, count)

    def _split(self, key: Term) -> tuple[Term, Term]:
        _expect((key.size, key.dtype) == (2, "u4"), "its key")
        bits = self._bits(key, 4)
        return self._algebra.cut(bits, 0, 2), self._algebra.cut(bits, 2, 4)

    def _gumbel(self, key: Term, count: int) -> Term:
        each, tiny = self._each, np.finfo("f4").tiny
        mantissa = each("BitwiseOr", each("RightShift", self._bits(key, count), 9), 0x3F800000)
        unit = each("Sub", self._algebra.term("Bitcast", (mantissa,), count, "f4"), 1)
        uniform = each("Maximum", tiny, each("AddV2", each("Mul", unit, 1), tiny))
        return each("Neg", each("Log", each("Neg", each("Log", uniform))))


def _terms(term: Term) -> list[Term]:
    return [each for each in term.args if isinstance(each, Term)]
