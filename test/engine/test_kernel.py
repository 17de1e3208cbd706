"""The networks' kernel: right against float64, and the same bits however a row is run."""

import numpy as np
import pytest

from torchrl_envs_ext import _engine

ROWS = 203
KERNEL = _engine.Kernel(1)


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def dense(inputs, outputs, relu):
    weights, bias, x = numbers(inputs, outputs), numbers(outputs), numbers(ROWS, inputs).clip(0.5)
    x[x == 0.5], x[7], bias[0] = 0, 0, -0.0
    layer, exact = _engine.Dense(weights, bias, relu), x.astype(float) @ weights + bias
    return lambda k, rows, out: k.dense(layer, x[rows], out), exact.clip(0) if relu else exact


def windows(channels, stride):
    table, bias = numbers(9, 4, 3, channels), numbers(channels)
    codes = np.random.default_rng(0).integers(9, size=(ROWS, 9, 8), dtype=np.int32)
    seen = np.lib.stride_tricks.sliding_window_view(codes, (4, 3), (1, 2))[:, ::stride, ::stride]
    exact = table.astype(float)[seen, np.arange(4)[:, None], np.arange(3)].sum((3, 4)) + bias

    def run(kernel, rows, out):
        kernel.window_sums(codes[rows], table, bias, stride, out)

    return run, exact.clip(0).reshape(ROWS, -1)


def lstm(width):
    gates = numbers(ROWS, 4 * width) * np.geomspace(1e-3, 300, ROWS, dtype=np.float32)[:, None]
    before = numbers(ROWS, width, seed=1)
    i, f, g, o = np.split(gates.astype(float), 4, 1)
    cell = sigmoid(f) * before + sigmoid(i) * np.tanh(g)

    def run(kernel, rows, out):
        out[:, :width] = before[rows]
        kernel.lstm(gates[rows], out[:, :width], out[:, width:])

    return run, np.hstack([cell, sigmoid(o) * np.tanh(cell)])


def mix(sets, width):
    values, scores = numbers(ROWS, sets * width), 20 * numbers(ROWS, sets)
    shares = np.exp(scores.astype(float))
    exact = np.einsum("ns,nsw->nw", shares, values.reshape(ROWS, sets, -1)) / shares.sum(1)[:, None]
    return lambda kernel, rows, out: kernel.mix(values[rows], scores[rows], out), exact


CASES = {
    "one weight": (dense, 1, 1, False, 1e-6),
    "odd sizes": (dense, 37, 9, False, 1e-5),
    "wide and narrow columns": (dense, 130, 151, True, 2e-5),
    "windows": (windows, 32, 1, 5e-6),
    "odd windows": (windows, 39, 2, 5e-6),
    "lstm": (lstm, 128, 1e-6),
    "odd lstm": (lstm, 19, 1e-6),
    "mix": (mix, 16, 9, 2e-6),
    "odd mix": (mix, 19, 21, 2e-6),
}


@pytest.mark.parametrize("name", CASES)
def test_a_row_is_right_and_has_the_same_bits_in_any_batch_on_any_kernel(name):
    make, *sizes, tolerance = CASES[name]
    run, exact = make(*sizes)

    def result(kernel, rows):
        room = np.full((len(rows), exact.shape[1] + 2), 7, np.float32)
        run(kernel, rows, room[:, 1:-1])
        assert (room[:, [0, -1]] == 7).all()
        return room[:, 1:-1].copy()

    whole = result(KERNEL, np.arange(ROWS))
    np.testing.assert_allclose(whole, exact, atol=tolerance, rtol=0)
    shuffled = np.random.default_rng(0).permutation(ROWS)
    for instructions in _engine.instruction_sets():
        kernel = _engine.Kernel(3, instructions)
        for rows in [shuffled, np.array([7]), *(shuffled[:size] for size in range(8))]:
            assert result(kernel, rows).tobytes() == whole[rows].tobytes(), instructions


@pytest.mark.parametrize("count", [1, 8, 9])
def test_sampling_is_that_of_jax(count):
    jax = pytest.importorskip("jax")

    def draw(key, logits):
        kept, spent = jax.random.split(key)
        return kept, jax.random.categorical(jax.random.split(spent)[1], logits)

    logits, choices = numbers(ROWS, count), np.empty(ROWS, np.int64)
    keys = np.random.default_rng(0).integers(2**32, size=(ROWS, 2), dtype=np.uint32)
    with jax.threefry_partitionable(False):
        next_keys, expected = map(np.asarray, jax.jit(jax.vmap(draw))(keys, logits))
    assert _engine.next_key(*keys[0].tolist()) == tuple(next_keys[0])
    KERNEL.sample(logits, keys, choices)
    assert keys.tolist() == next_keys.tolist() and choices.tolist() == expected.tolist()


def test_what_does_not_fit_is_refused():
    layer, out = _engine.Dense(numbers(3, 2), numbers(2), False), numbers(4, 2)
    codes, table = np.full((4, 1, 1), 5, np.int32), numbers(5, 1, 1, 2)
    calls = {
        "NaN": lambda: _engine.Dense(np.full((1, 1), np.inf, np.float32), numbers(1), False),
        "needs a bias": lambda: _engine.Dense(numbers(3, 2), numbers(3), False),
        "fit the layer": lambda: KERNEL.dense(layer, numbers(5, 3), out),
        "side by side": lambda: KERNEL.dense(layer, numbers(3, 4).T, out),
        "beyond the table": lambda: KERNEL.window_sums(codes, table, numbers(2), 1, out),
        "code is beyond": lambda: KERNEL.window_sums(-codes, table, numbers(2), 1, out),
        "fit the table": lambda: KERNEL.window_sums(codes, numbers(9, 2, 2, 2), numbers(2), 1, out),
        "four gates": lambda: KERNEL.lstm(numbers(4, 7), out, out),
        "set of values": lambda: KERNEL.mix(numbers(4, 7), numbers(4, 3), out),
        "two words": lambda: KERNEL.sample(out, np.zeros((3, 2), np.uint32), np.zeros(4, np.int64)),
        "lacks those": lambda: _engine.Kernel(1, "mmx"),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
