"""Small saved models with random weights, one in each family of DeepMind's bots.

Tests read them from fixtures/generated_bots.tar.xz, which `python generated_bots.py` wrote.
"""

import collections
import functools
import inspect
import tarfile
import tempfile
from pathlib import Path

import dm_env
import numpy as np
from paths import FIXTURES

ARCHIVE = FIXTURES / "generated_bots.tar.xz"
MATRIX = "running_with_scissors_in_the_matrix__repeated"
# Each family's scenario, and the stock bot whose model it stands in for.
FAMILIES = {
    "plain": (f"{MATRIX}_0", f"{MATRIX}__free_0"),
    "puppet": (f"{MATRIX}_0", f"{MATRIX}__resp2prev_margin_0"),  # Its puppeteer draws.
    "cooking": ("collaborative_cooking__cramped_0", "collaborative_cooking__cramped__chef_0"),
}
ACTIONS, GOALS, SETS, WIDTH = 8, 9, 3, 12
Memory = collections.namedtuple("Memory", "hidden cell")


def save(path, initial_state, step, seen, state, timestep=(None, None)):
    """Saves two functions with the interface of DeepMind's models."""
    import tensorflow as tf

    key = tf.TensorSpec([2], tf.uint32)
    timestep = dm_env.TimeStep(tf.TensorSpec([], tf.int32), *timestep, seen)
    kind = int(inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signatures = {
        "initial_state": [("key", kind)],
        "step": [(name, kind) for name in ("key", "timestep", "prev_state")],
    }
    function = functools.partial(tf.function, autograph=False)
    model = tf.Module()
    model.step, model.initial_state = function(step), function(initial_state)
    model.step.get_concrete_function(key, timestep, state)
    model.initial_state.get_concrete_function(key)
    model.function_signatures = function(lambda: signatures, input_signature=[])
    model.function_tables = function(lambda: {}, input_signature=[])
    tf.saved_model.save(model, str(path))


def save_family(path, family):
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla

    from torchrl_envs_ext.meltingpot.bots.saved_models import tracing

    bit, cooks = tf.bitwise, family == "cooking"

    def cut(x, first, end):
        lead = [1] * (len(x.shape) - 1)
        return tf.strided_slice(x, [0] * len(lead) + [first], [*lead, end], [*lead, 1])

    def words(key, count):
        keys = [cut(key, 0, 1), cut(key, 1, 2)]
        keys.append(bit.bitwise_xor(bit.bitwise_xor(*keys), 0x1BD11BDA))
        a, b = (
            tf.constant(n, tf.uint32) + k
            for n, k in zip(np.arange(count).reshape(2, -1), keys, strict=False)
        )
        for group in range(1, 6):
            for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
                a += b
                b = bit.bitwise_xor(
                    a, bit.bitwise_or(bit.left_shift(b, turn), bit.right_shift(b, 32 - turn))
                )
            a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
        return tf.concat([a, b], 0)

    def split(key):
        both = words(key, 4)
        return cut(both, 0, 2), cut(both, 2, 4)

    def gumbel(key):
        mantissa = bit.bitwise_or(bit.right_shift(words(key, ACTIONS), 9), 0x3F800000)
        tiny = np.finfo("f4").tiny
        uniform = tf.maximum(tiny, (tf.bitcast(mantissa, tf.float32) - 1) * 1 + tiny)
        return -tf.math.log(-tf.math.log(uniform))

    def lowered(x):
        return x - tf.reduce_max(x, [1])

    def softmax(x):
        return tf.exp(lowered(x)) / tf.reduce_sum(tf.exp(lowered(x)), [1])

    def sigmoid(x):
        return 1 / (1 + tf.exp(-x))

    def keep_best(a, i, b, j):
        wins = (a > b) | (a != a)
        return tf.where(wins, a, b), tf.where(wins | ((a == b) & (i < j)), i, j)

    def argmax(x):
        pair = tf.TensorSpec([], tf.float32), tf.TensorSpec([], tf.int32)
        reducer = tf.function(keep_best, autograph=False).get_concrete_function(*pair, *pair)
        indices, starts = (
            tf.reshape(tf.range(ACTIONS), [1, -1]),
            [tf.constant(-np.inf), tf.constant(0)],
        )
        return xla.xla_variadic_reduce_v2([x, indices], starts, [1], reducer)[1]

    def dot(x, y, axes):
        return xla.xla_dot_v2(x, y, axes, b"", tf.float32)

    @tf.function(autograph=False, jit_compile=True)
    def compiled(key, step_type, seen, state):
        numbers = np.random.default_rng(sorted(FAMILIES).index(family))

        def weights(*shape):
            spread = 2 / np.prod(shape[:-1]) ** 0.5 if shape[:-1] else 0.25
            return tf.constant(numbers.normal(0, spread, shape), tf.float32)

        def dense(x, width):
            y = dot(x, weights(x.shape[1], width), tracing.DOT_ROW_BY_MATRIX)
            return y + weights(width)

        def convolve(x, side, stride, channels):
            geometry = [stride] * 2, [[0, 0]] * 2, [1, 1], [1, 1], 1
            filters = weights(side, side, x.shape[3], channels)
            y = xla.xla_conv_v2(x, filters, *geometry, tracing.CONV_NHWC, b"", tf.float32)
            size = (x.shape[1] - side) // stride + 1
            return tf.maximum(tf.reshape(y, [1, size, size, channels]) + weights(channels), 0)

        def row(x):
            return tf.cast(tf.reshape(x, [1, -1]), tf.float32)

        pixels = tf.cast(tf.reshape(seen["RGB"], [1, 40, 40, 3]), tf.float32) / 255
        x, first = row(convolve(convolve(pixels, 8, 8, 5), 4, 1, 6)), step_type == 0
        if cooks:
            first = tf.cast(first, tf.float32) != 0
        else:
            last = row(state["last"] * tf.cast(step_type != 0, tf.int32) == tf.range(ACTIONS))
            x = tf.concat([x, last, row(seen["READY_TO_SHOOT"]), row(seen["INVENTORY"])], 1)
            x = tf.maximum(dense(x, 10), 0)
        x = tf.maximum(dense(x, 10), 0)
        hidden, cell = (tf.where(first, 0.0, row(each)) for each in state["memory"])
        gates = dense(tf.concat([x, hidden], 1), 4 * WIDTH)
        i, g, f, o = (cut(gates, k * WIDTH, (k + 1) * WIDTH) for k in range(4))
        cell = sigmoid(f + 1) * cell + sigmoid(i) * tf.tanh(g)
        hidden = sigmoid(o) * tf.tanh(cell)
        x = tf.maximum(dense(hidden, 10), 0)
        if family == "puppet":
            sets = tf.reshape(dense(x, SETS * ACTIONS), [1, SETS, ACTIONS])
            logits = dot(sets, softmax(dense(row(seen["GOAL"]), SETS)), tracing.DOT_SETS_BY_SHARES)
        else:
            logits = dense(x, ACTIONS)
        key, spent = split(key)
        noise = gumbel(split(spent)[1])
        after = {"memory": Memory(tf.reshape(hidden, [-1]), tf.reshape(cell, [-1]))}
        if cooks:
            scores = lowered(logits) - tf.math.log(tf.reduce_sum(tf.exp(lowered(logits)), [1]))
            valid = tf.reduce_all(tf.math.is_finite(softmax(scores)), [1])
            valid &= tf.reduce_all(softmax(scores) >= 0, [1])
            action = tf.where(valid, argmax(noise + scores), -1)
        else:
            choice = argmax(noise + logits)
            after["last"] = tf.reshape(choice, [])
            index = tf.reshape(tf.where(choice < 0, choice + ACTIONS, choice), [1, 1])
            table = tf.constant(numbers.permutation(ACTIONS), tf.int32)
            action = xla.xla_gather(table, index, [1], tracing.GATHER_ONE, False)
        return key, ((tf.reshape(action, []), {"policy": tf.reshape(logits, [-1])}), after)

    def initial_state(key):
        return split(key)[0], tf.nest.map_structure(lambda x: tf.zeros(x.shape, x.dtype), state)

    def step(key, timestep, prev_state):
        return compiled(key, timestep.step_type, timestep.observation, prev_state)

    seen = {"RGB": tf.TensorSpec([40, 40, 3], tf.uint8)}
    state = {"memory": Memory(*[tf.TensorSpec([WIDTH])] * 2)}
    if not cooks:
        seen |= {"INVENTORY": tf.TensorSpec([3]), "READY_TO_SHOOT": tf.TensorSpec([])}
        state["last"] = tf.TensorSpec([], tf.int32)
    if family == "puppet":
        seen["GOAL"] = tf.TensorSpec([GOALS], tf.int32)
    save(path, initial_state, step, seen, state)


if __name__ == "__main__":
    from torchrl_envs_ext.meltingpot.bots import models

    with tempfile.TemporaryDirectory() as folder, tarfile.open(ARCHIVE, "w:xz") as archive:
        for family, (_, bot) in FAMILIES.items():
            save_family(Path(folder, family), family)
            archive.add(Path(folder, family), models.model_of(bot))
