"""Reading saved models: which the kernel takes, the cache, and damaged or dangerous files."""

import io
import subprocess
import sys

import numpy as np
import pytest
from generated_bots import FAMILIES

from torchrl_envs_ext import MeltingpotScenarioEnv, _cache
from torchrl_envs_ext.cli import doctor
from torchrl_envs_ext.meltingpot.bots import models
from torchrl_envs_ext.meltingpot.bots.saved_models import conversion
from torchrl_envs_ext.meltingpot.bots.saved_models.bot import StockBot
from torchrl_envs_ext.meltingpot.bots.saved_models.graph import Graph
from torchrl_envs_ext.meltingpot.bots.saved_models.recognition import recognise
from torchrl_envs_ext.meltingpot.bots.saved_models.schema import saved_model_class
from torchrl_envs_ext.meltingpot.bots.saved_models.terms import Unrecognised

SCENARIO, BOT = FAMILIES["plain"]


def file_of(bot):
    return models.locate(bot) / "saved_model.pb"


def parsed(bot):
    """Returns a model, and its functions from the smallest up: the last is the network."""
    model = saved_model_class().FromString(file_of(bot).read_bytes())
    functions = model.meta_graphs[0].graph_def.library.function
    return model, sorted(functions, key=lambda function: len(function.node_def))


def with_op(bot, old, new):
    model, functions = parsed(bot)
    next(node for node in functions[-1].node_def if node.op == old).op = new
    file_of(bot).write_bytes(model.SerializeToString())


def stored(network):
    network.write(file := io.BytesIO())
    return file.getvalue()


def changes(node):
    """Changes what a node computes, and yields after each way of doing so."""
    swaps = {"AddV2": "Sub", "Mul": "AddV2", "Maximum": "Mul", "Tanh": "Exp", "Exp": "Tanh"}
    swaps |= {"Log": "Neg", "Neg": "Log", "RealDiv": "Mul", "Sub": "AddV2", "Sum": "Max"}
    swaps |= {"Equal": "NotEqual", "NotEqual": "Equal", "Less": "Greater", "Greater": "Less"}
    swaps |= {"BitwiseXor": "BitwiseOr", "LeftShift": "RightShift", "Max": "Sum"}
    if node.op in swaps:
        node.op = swaps[node.op]
        yield
    elif node.op == "SelectV2":
        node.input[1:] = node.input[:0:-1]
        yield
    elif "dimension_numbers" in node.attr:
        node.attr["dimension_numbers"].s += b"\x08\x01"
        yield
    elif node.op == "Const":
        tensor = node.attr["value"].tensor
        if values := tensor.float_val or tensor.uint32_val:
            values[0] = 3 if values[0] != 3 else 4
            yield


@pytest.mark.parametrize("every", [41, pytest.param(1, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_with_one_node_changed_is_not_recognised(generated, family, every):
    graph, tried = Graph(file_of(FAMILIES[family][1]).read_bytes()), 0
    recognise(graph)
    nodes = [
        node
        for name, function in graph.functions.items()
        if any(part in name for part in ("compiled", "keep_best", "initial_state"))
        for node in function.node_def
    ]
    for node in nodes[::every]:
        original = node.SerializeToString()
        for _ in changes(node):
            tried += 1
            with pytest.raises(Unrecognised):
                recognise(graph)
                pytest.fail(f"{node.name} was not looked at")
        node.ParseFromString(original)
    assert tried > 400 // every


def test_a_model_is_converted_once_and_again_if_that_is_damaged(generated, monkeypatch):
    model = StockBot(BOT).model
    whole = model.converted.read_bytes()
    with monkeypatch.context() as patched:
        patched.setattr(conversion, "recognise", None)
        conversion._examine.cache_clear()
        network = StockBot(BOT).model.network()
    assert network.vectors == ["last action", "READY_TO_SHOOT", "INVENTORY"]
    middle = whole.index(network.gates.weights.tobytes())
    for damaged in (b"", whole[:-99], whole[:middle] + b"flip" + whole[middle + 4 :]):
        model.converted.write_bytes(damaged)
        assert stored(model.network()) == stored(network) == model.converted.read_bytes()


def test_a_cache_that_cannot_be_written_still_serves(generated):
    (_cache.cache_dir() / conversion._FOLDER).write_text("in the way")
    assert StockBot(BOT).model.network().shapes["RGB"] == (40, 40, 3)


@pytest.mark.parametrize("damage", ["empty", "cut short", "text", "NaN"])
def test_a_damaged_model_is_named_with_the_way_to_fetch_it(generated, damage):
    whole, weights = file_of(BOT).read_bytes(), StockBot(BOT).model.network().logits.weights
    file_of(BOT).write_bytes(
        {
            "empty": b"",
            "cut short": whole[: len(whole) // 2],
            "text": b"version https://git-lfs.github.com/spec/v1\n",
            "NaN": whole.replace(weights.tobytes(), np.full_like(weights, np.nan).tobytes()),
        }[damage]
    )
    with pytest.raises(
        OSError, match=r"free_0/saved_model\.pb is damaged.*torchrl-envs fetch --bots"
    ):
        MeltingpotScenarioEnv(SCENARIO, background=BOT)


@pytest.mark.parametrize("op", ["WriteFile", "MatchingFiles", "Rpc", "PyFunc", "XlaCallModule"])
def test_an_op_that_is_not_known_harmless_keeps_a_model_from_tensorflow(generated, op):
    with_op(BOT, "Tanh", op)
    with pytest.raises(PermissionError, match=rf"free_0 is not run.*\({op}\)"):
        StockBot(BOT)


def test_the_function_that_saves_a_model_counts_once_it_is_called(generated):
    with_op(BOT, "Tanh", "Sigmoid")
    assert StockBot(BOT).runs_on == "tensorflow"
    model, functions = parsed(BOT)
    call = functions[-1].node_def.add(name="save", op="StatefulPartitionedCall")
    call.attr["f"].func.name = next(
        f for f in functions if "_save_" in f.signature.name
    ).signature.name
    file_of(BOT).write_bytes(model.SerializeToString())
    with pytest.raises(PermissionError, match="SaveV2"):
        StockBot(BOT)


def test_doctor_says_how_each_model_runs(generated):
    with_op(BOT, "Tanh", "Sigmoid")
    file_of(FAMILIES["cooking"][1]).write_bytes(b"")
    summary, damaged, other = doctor._bots()
    assert summary.detail.startswith("3 of 177 models, of which 1 run on the kernel")
    assert damaged.state == "PROBLEM" and "chef_0/saved_model.pb is damaged" in damaged.detail
    assert other.detail.endswith("free_0 runs in TensorFlow, since it has the op Sigmoid")


def test_reading_a_model_imports_neither_tensorflow_nor_torch(generated):
    script = f"""
import sys
from torchrl_envs_ext.meltingpot.scenarios.population import named_bot
assert named_bot({FAMILIES["puppet"][1]!r}).runs_on == "kernel"
assert not {{"tensorflow", "torch"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
