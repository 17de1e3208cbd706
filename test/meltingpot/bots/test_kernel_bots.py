"""Stock bots on the kernel, with a generated model of each family."""

import io
import random
import zlib

import numpy as np
import pytest
import torch
from collecting import assert_collects_alike
from generated_bots import FAMILIES
from paths import FIXTURES
from scenario_policies import ACTION, some_actions

from torchrl_envs_ext import MeltingpotScenarioEnv
from torchrl_envs_ext.meltingpot import env as meltingpot_env
from torchrl_envs_ext.meltingpot.bots import models
from torchrl_envs_ext.meltingpot.bots.base import stock_timesteps
from torchrl_envs_ext.meltingpot.bots.catalogue import bot_configs
from torchrl_envs_ext.meltingpot.bots.saved_models import bot as stock_bot
from torchrl_envs_ext.meltingpot.scenarios.simulator import ScenarioSimulator
from torchrl_envs_ext.meltingpot.stock.seeding import seeded_globals

SCENARIO, PLAIN = FAMILIES["plain"]
PUPPET = FAMILIES["puppet"][1]
MIXED = [PLAIN, PUPPET, "random"]


@pytest.fixture
def make(generated, closing):
    def make(name=SCENARIO, background=MIXED, seed=3, **options):
        return closing(MeltingpotScenarioEnv(name, background=background, seed=seed, **options))

    return make


def played(env, actions):
    """Returns a checksum of each row's world after each action. Ended rows are reset."""
    data, worlds = env.observe(), []
    for action in actions:
        data = env.step_and_maybe_reset(data.set(ACTION, action))[1]
        pictures = env.render().numpy()
        worlds.append([zlib.crc32(each) for each in pictures.reshape(env.batch_size.numel(), -1)])
    return np.array(worlds)


@pytest.mark.parametrize("family", FAMILIES)
def test_actions_and_logits_are_those_of_stocks_classes(make, family):
    from meltingpot.utils.policies import puppet_policy, saved_model_policy

    name, bot = FAMILIES[family]
    env, config = make(name, bot), bot_configs()[bot]
    games, logits, chosen = env._rows.pool.simulator, [], set()
    runner = games._teams["background"]._runners[bot]
    network = saved_model_policy.SavedModelPolicy(str(models.locate(bot)))
    step = network._model.step
    network._model.step = lambda *a: logits.append((out := step(*a))[1][0][1]["policy"]) or out
    for _ in range(2):
        data, slot, policy = env.reset(), runner.slots[0], network
        with seeded_globals(slot.draws.getrandbits(64)):
            if config.puppeteer_builder:
                policy = puppet_policy.PuppetPolicy(config.puppeteer_builder(), network)
            state = policy.initial_state()
        for action in some_actions(25, 1):
            with seeded_globals(slot.draws.getrandbits(64)):
                theirs, state = policy.step(stock_timesteps(games.observations, slot)[0], state)
            data = env.step(data.set(ACTION, action))["next"]
            assert games._actions[0, slot.players[0]] == theirs
            np.testing.assert_allclose(runner._model.logits[0], logits.pop(), atol=2e-5, rtol=0)
            chosen.add(theirs)
    assert len(chosen) > 4


def test_an_episode_depends_on_neither_the_batch_nor_the_engine(make):
    actions, before = some_actions(30, 1), random.getstate()
    batch = make(num_envs=8, num_threads=2)
    batch.reset()
    seeds, worlds = batch._rows.episodes.streams, played(batch, actions[:, None].expand(-1, 8, -1))
    names = batch.background_names()
    assert not batch.worker_pids and random.getstate() == before
    for bot, engine in zip(MIXED, ("lua", "lua", "native"), strict=True):
        row = names.index([bot])
        alone = make(seed=seeds[row], engine=engine, prefetch=False)
        alone.reset()
        assert played(alone, actions)[:, 0].tolist() == worlds[:, row].tolist()


def test_256_rows_run_in_this_process_in_both_collectors(make):
    def make_batch():
        env = make(num_envs=256, max_steps=5, observations="tiles")
        assert not env.worker_pids
        return env

    assert_collects_alike(make_batch, batches=1)


def test_the_random_bot_draws_as_randrange_does(make):
    env = make("clean_up", "random", is_focal=[True] + [False] * 6, observations="tiles")
    data, games = env.reset().set(ACTION, torch.zeros(1).long()), env._rows.pool.simulator
    draws = random.Random(games._teams["background"]._runners["random"].slots[0].first_seed)
    for frame in range(300):
        if frame in (256, 270):
            env.restore(env.snapshot())
        env._step(data)
        assert games._actions[0, 1:].tolist() == [draws.randrange(9) for _ in range(6)]


def reloaded(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def in_mid_episode(make, **options):
    """Returns a state whose rows are at different frames, and what followed it."""
    env = make(num_envs=6, max_steps=40, **options)
    data = env.reset()
    played(env, some_actions(7, 6, 1))
    env.reset(data.set("_reset", torch.arange(6)[:, None] < 2))
    played(env, some_actions(11, 6, 1))
    state, facts = reloaded(env.state_dict()), (env.observe(), env.background_returns())
    return state, facts, played(env, some_actions(30, 6, 1))


@pytest.mark.parametrize("options", [{}, {"frame_skip": 2, "events": True}], ids=str)
def test_a_state_goes_on_without_playing_anything_again(make, monkeypatch, options):
    state, (seen, returns), later = in_mid_episode(make, **options)
    env = make(num_envs=6, max_steps=40, seed=9, **options)
    with monkeypatch.context() as patched:
        patched.setattr(ScenarioSimulator, "step", None)
        env.load_state_dict(state)
    assert (env.observe() == seen).all() and env.background_returns() == returns
    assert played(env, some_actions(30, 6, 1)).tolist() == later.tolist()


def test_another_build_plays_the_actions_and_a_changed_copy_is_refused(make, monkeypatch):
    state, _, later = in_mid_episode(make)
    monkeypatch.setattr(meltingpot_env, "build_id", lambda: "another")
    monkeypatch.setattr(ScenarioSimulator, "copy_in", None)
    env, flipped = make(num_envs=6, max_steps=40), state["copies"].clone()
    flipped[len(flipped) // 2] ^= 1
    for copies in (flipped, state["copies"][:-1], None):
        with pytest.raises(ValueError, match="damaged: 'copies'"):
            env.load_state_dict({**state, "copies": copies})
    with pytest.warns(RuntimeWarning, match="played again"):
        env.load_state_dict(state)
    assert played(env, some_actions(30, 6, 1)).tolist() == later.tolist()


def test_a_state_moves_between_the_engines_but_not_to_other_weights(make):
    native, lua = make(background=PLAIN), make(background=PLAIN, engine="lua", prefetch=False)
    native.rollout(20)
    with pytest.warns(RuntimeWarning, match="played again"):
        lua.load_state_dict(state := native.state_dict())
    assert played(lua, some_actions(9, 1)).tolist() == played(native, some_actions(9, 1)).tolist()
    native.load_state_dict(lua.state_dict())

    file, weights = (
        models.locate(PLAIN) / "saved_model.pb",
        stock_bot.StockBot(PLAIN).model.network().logits.weights,
    )
    file.write_bytes(file.read_bytes().replace(weights.tobytes(), (-weights).tobytes()))
    with pytest.warns(RuntimeWarning), pytest.raises(ValueError, match="chose other actions"):
        make(background=PLAIN).load_state_dict(state)


def test_a_state_without_the_bots_memory_opens(make):
    """It was saved with these models in TensorFlow."""
    saved = torch.load(FIXTURES / "scenario_state_v2.pt", weights_only=True)
    env = make(num_envs=6, seed=0)
    env.load_state_dict(saved["state"])
    assert played(env, some_actions(60, 6, 1)).tolist() == saved["later"]
    assert env.background_returns() == saved["returns"]


@pytest.mark.filterwarnings("ignore:The state comes from another engine")
def test_a_stored_state_with_the_bots_memory_opens(make):
    saved = torch.load(FIXTURES / "scenario_state_v2_with_copies.pt", weights_only=True)
    env = make(num_envs=2, max_steps=40)
    env.load_state_dict(saved["state"])
    assert "copies" in saved["state"]
    assert played(env, some_actions(30, 2, 1)).tolist() == saved["later"]


@pytest.mark.parametrize(
    ("name", "bot", "fact"),
    [
        ("coins_0", PLAIN, "reads READY_TO_SHOOT, which this game does not show"),
        ("coins_0", FAMILIES["cooking"][1], r"reads RGB of shape \(40, 40, 3\), and this game's"),
    ],
)
def test_a_bot_of_another_substrate_is_refused(make, name, bot, fact):
    with pytest.raises(ValueError, match=f"{bot} {fact}"):
        make(name, bot).reset()
