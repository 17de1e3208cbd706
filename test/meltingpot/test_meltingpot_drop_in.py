"""With the incumbent's arguments, the specs and the data's form are the incumbent's."""

import pytest
import reference
import torch
import torchrl.envs
from cases import conformance_checks
from torchrl.envs import MarlGroupMapType, check_env_specs

from torchrl_envs_ext import MeltingpotEnv, MeltingpotWrapper
from torchrl_envs_ext._compat import EnvWrapper
from torchrl_envs_ext.meltingpot import catalogue

COOKING = "collaborative_cooking__cramped"
MATRIX = "prisoners_dilemma_in_the_matrix__repeated"


def form(data):
    return {k: (v.shape, v.dtype, v.device) for k, v in data.items(True)}


def assert_alike(ours, theirs):
    for name in ("observation", "action", "reward", "done"):
        assert getattr(ours, f"full_{name}_spec") == getattr(theirs, f"full_{name}_spec")
    for name in ("agent_names", "agent_names_to_indices_map", "group_map", "device", "batch_size"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert form(ours.rollout(4)) == form(theirs.rollout(4))
    picture, expected = ours.get_rgb_image(), theirs.get_rgb_image()
    assert (picture.shape, picture.dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"categorical_actions": False, "device": "cpu"},
        {"group_map": MarlGroupMapType.ONE_GROUP_PER_AGENT, "max_steps": 2},
        {"group_map": {"both": ["player_1", "player_0"]}, "frame_skip": 2},
    ],
)
def test_specs_and_data_match_the_incumbent(arguments, closing):
    theirs = closing(torchrl.envs.MeltingpotEnv(MATRIX, **arguments))
    assert_alike(closing(MeltingpotEnv(MATRIX, **arguments)), theirs)
    stock = reference.build(MATRIX, seed=0, episode_seed=1)
    assert_alike(closing(MeltingpotWrapper(stock, **arguments)), theirs)


def test_classes_and_catalogue_match_the_incumbent():
    assert issubclass(MeltingpotEnv, EnvWrapper) and issubclass(MeltingpotWrapper, EnvWrapper)
    assert MeltingpotEnv.available_envs == sorted(torchrl.envs.MeltingpotEnv.available_envs)
    assert len(MeltingpotWrapper.available_envs) == 49


@pytest.mark.sweep
@pytest.mark.parametrize("name", catalogue.substrates())
def test_every_substrate_passes_check_env_specs(name, closing):
    env = closing(MeltingpotEnv(name))
    check_env_specs(env)
    assert env.engine == "native"
    assert len(set(env.action_names)) == env.full_action_spec["agents", "action"].n
    described = {key.removeprefix("WORLD.") for key in catalogue.describe(name)["observations"]}
    assert described == set(env.observation_spec["agents", "observation"].keys())


@pytest.mark.oldest
@pytest.mark.parametrize("check", conformance_checks())
def test_conformance(check):
    check(lambda **kwargs: MeltingpotEnv(COOKING, max_steps=6, **kwargs), 8)


def test_the_wrapper_passes_on_the_stock_episode(closing):
    env = closing(MeltingpotWrapper(reference.build(MATRIX, seed=0, episode_seed=5)))
    stock = reference.build(MATRIX, seed=0, episode_seed=5)
    data = env.reset()
    reference.assert_frame(data, stock.reset())
    for _ in range(20):
        data = env.step(env.rand_action(data))
        reference.assert_frame(data["next"], stock.step(data["agents", "action"].tolist()))
        data = env.step_mdp(data)
    assert torch.equal(env.render(), data["RGB"])
    assert env.events() == stock.events()  # Forwarded to the substrate.


def test_the_wrapper_says_that_it_cannot_be_seeded(closing):
    stock = reference.build(COOKING, seed=0, episode_seed=1)
    env = closing(MeltingpotWrapper(stock))
    for attempt in (
        lambda: env.set_seed(0),
        lambda: env.reset(seed=0),
        lambda: MeltingpotWrapper(stock, seed=0),
    ):
        with pytest.raises(NotImplementedError, match="MeltingpotEnv"):
            attempt()
    check_env_specs(env)
    with pytest.raises(TypeError, match="use MeltingpotEnv"):
        MeltingpotWrapper(COOKING)
    with pytest.raises(TypeError, match="use MeltingpotWrapper"):
        MeltingpotEnv(stock)


def test_the_wrapper_truncates_at_the_frame_limit(closing):
    config = catalogue.get_config(COOKING)
    build = config.lab2d_settings_builder
    config.lab2d_settings_builder = lambda **k: {**build(**k), "maxEpisodeLengthFrames": 3}
    stock = reference.build(config, seed=0, episode_seed=1)
    last = closing(MeltingpotWrapper(stock, truncate=True)).rollout(9)["next"]
    assert last["truncated"].flatten().tolist() == [False, False, True]
    assert not last["terminated"].any()
