"""`variants`, and `group_done`."""

import collections
import pickle

import both_engines
import numpy as np
import pytest
import torch
import torchrl.collectors
from tensordict import assert_close
from torchrl.envs import check_env_specs

from torchrl_envs_ext import (
    Collector,
    MeltingpotEnv,
    MeltingpotScenarioEnv,
    gymnasium_vector_env,
    pettingzoo_env,
)
from torchrl_envs_ext.meltingpot.variants import VariantWeights
from torchrl_envs_ext.protocol import Episode

HARVEST = "commons_harvest__open"
ROOM, WIDE = "WWWWW\nWAAAW\nWQAQW\nWPAPW\nWWWWW", "WWWWWWW\nWQPAAQW\nWWWWWWW"
RICH = {"component_overrides": {"Edible": {"rewardForEating": 3.0}}}
VARIANTS = [{}, RICH, {"ascii_map": WIDE}]
GAME = {"ascii_map": ROOM, "num_players": 2, "world_rgb": False, "max_steps": 4, "seed": 0}


def mixed(**options):
    return MeltingpotEnv(HARVEST, **{**GAME, "variants": VARIANTS, **options})


def rollout(env, steps=24):
    torch.manual_seed(0)
    return env.rollout(steps, break_when_any_done=False)


def test_an_episode_is_that_of_its_variant_alone():
    data = rollout(mixed())
    drawn = data["variant"].reshape(6, 4)
    assert set(drawn.flatten().tolist()) == {0, 1, 2} and (drawn == drawn[:, :1]).all()
    for index, variant in enumerate(VARIANTS):
        alone, own = rollout(MeltingpotEnv(HARVEST, **GAME | variant)), drawn.flatten() == index
        assert_close(data[own].exclude("variant", ("next", "variant")), alone[own], rtol=0, atol=0)


def test_both_engines_play_variants_alike():
    options = {key: value for key, value in GAME.items() if key != "seed"}
    assert both_engines.compare(HARVEST, 30, variants=VARIANTS, **options)["ending"] > 4


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}], ids=["threads", "workers"])
def test_rows_draw_as_single_envs_do(options):
    with mixed(num_envs=5, **options) as batch:
        check_env_specs(batch)
        batch.set_seed(0)
        drawn = rollout(batch)["variant"]
        for row, seed in zip(drawn, batch.seeds, strict=True):
            assert torch.equal(row, rollout(mixed(seed=seed))["variant"])
        assert len({tuple(row.flatten().tolist()) for row in drawn}) == 5


def test_draws_follow_the_weights_and_never_change():
    weights = VariantWeights([1, 0, 3, 0], 4)
    drawn = [weights.draw(Episode(7, index)) for index in range(4000)]
    counts = collections.Counter(drawn)
    assert counts.keys() == {0, 2} and abs(counts[0] - 1000) < 100
    assert drawn[:12] == [0, 0, 2, 2, 0, 0, 0, 2, 2, 2, 2, 2]


def test_weights_change_in_a_run_and_a_reset_can_pick():
    env = mixed(num_envs=4, variant_weights=np.array([1, 0, 0]))
    assert env.reset()["variant"].unique() == 0 and env.ascii_map == ROOM
    env.variant_weights = torch.tensor([0, 0, 2.0])
    assert env.observe()["variant"].unique() == 0
    assert env.reset()["variant"].unique() == 2 and env.ascii_map == WIDE
    data = env.observe().set("_reset", torch.tensor([[True], [False], [False], [True]]))
    assert env.reset(data, variant=1)["variant"].flatten().tolist() == [1, 2, 2, 1]
    assert pickle.loads(pickle.dumps(env)).variant_weights == (0, 0, 2)


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_a_state_keeps_each_rows_variant_and_the_weights(engine):
    env = mixed(num_envs=3)
    rollout(env, 6)
    env.variant_weights = [0, 1, 1]
    twin = mixed(num_envs=3, seed=9, engine=engine, num_workers=0)
    twin.load_state_dict(env.state_dict())
    assert_close(twin.observe(), env.observe(), rtol=0, atol=0)
    assert_close(rollout(twin, 6), rollout(env, 6), rtol=0, atol=0)
    assert twin.variant_weights == (0, 1, 1)
    with pytest.raises(ValueError, match="variants is 3 in the state, but 2 here"):
        mixed(num_envs=3, variants=VARIANTS[:2]).load_state_dict(env.state_dict())


def test_variants_with_other_sprites_share_tile_ids():
    red = {"Zapper": {"beamColor": [255, 0, 0]}}
    options = {"variants": [{}, {"component_overrides": red}], "num_envs": 4, "max_steps": 9}
    tiles, pixels = mixed(observations="tiles", **options), mixed(**options)
    assert len(tiles.tile_names) == len(MeltingpotEnv(HARVEST, **GAME).tile_names) + 1
    drawn = tiles.tile_renderer()(rollout(tiles)["agents", "observation", "TILES"])
    assert torch.equal(drawn, rollout(pixels)["agents", "observation", "RGB"])


def test_overrides_merge_argument_by_argument():
    shared = {"Zapper": {"beamLength": 1, "cooldownTime": 9}}
    env = mixed(
        component_overrides=shared,
        variants=[{"component_overrides": {"Zapper": {"beamLength": 2}}}],
    )
    merged = env.state_dict()["recipe"]["variants"][0]["component_overrides"]
    assert merged == {"Zapper": {"beamLength": 2, "cooldownTime": 9}}


def test_smaller_worlds_are_padded():
    env, alone = mixed(), MeltingpotEnv(HARVEST, **GAME | VARIANTS[2])
    env.reset(variant=2), alone.reset()
    picture = env.render()
    assert picture.shape == (40, 56, 3) and not picture[24:].any()
    assert torch.equal(picture[:24], alone.render())


def test_rows_of_coins_keep_their_own_maps_through_variants():
    variants = [{}, {"component_overrides": {"Coin": {"rewardSelfForMatch": 2.0}}}]
    options = {"num_envs": 2, "max_steps": 2, "seed": 0}
    data = rollout(MeltingpotEnv("coins", variants=variants, **options), 12)
    assert torch.equal(data["RGB"], rollout(MeltingpotEnv("coins", **options), 12)["RGB"])
    assert data["variant"][0].unique().tolist() == [0, 1]


def test_scenarios_and_adapters_have_variants():
    game = {**GAME, "variants": VARIANTS}
    cast = {"is_focal": [True, False], "background": "random"}
    scenario = MeltingpotScenarioEnv(HARVEST, **cast, **game)
    assert torch.equal(rollout(scenario)["variant"], rollout(mixed())["variant"])
    _, infos = pettingzoo_env(HARVEST, **game).reset(options={"variant": 2})
    assert infos["player_0"]["world"]["variant"] == 2
    _, infos = gymnasium_vector_env(HARVEST, 2, **game).reset(options={"variant": 1})
    assert infos["world"]["variant"].flatten().tolist() == [1] * 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"variants": []}, "list of 1 to 1,000 dicts"),
        ({"variants": RICH}, "list of 1 to 1,000 dicts"),
        ({"variants": [{}, {"map": ROOM}]}, "In variant 1: Unknown argument 'map'"),
        ({"variants": [{}, {"ascii_map": "W?"}]}, "In variant 1: .*line 1, column 2"),
        ({"variants": [{}, {"ascii_map": "WQ"}]}, "variant 1: .* too few spawn points"),
        ({"variants": [{}, {"ascii_map": "WQ"}], "engine": "lua"}, "variant 1: .* too few"),
        ({"variants": [{}, {"num_players": 1}]}, r"specs differ: action is \(2,\).*\(1,\)"),
        ({"world_rgb": True}, "in variant 2. For maps of different sizes, pass world_rgb=False"),
        ({"world_rgb": True, "engine": "lua"}, "pass world_rgb=False"),
        ({"variant_weights": [1, 1]}, "3 finite numbers"),
        ({"variant_weights": [0, 0, 0]}, "3 finite numbers"),
        ({"variant_weights": [1, -1, 1]}, "3 finite numbers"),
        ({"variant_weights": [1, float("nan"), 1]}, "3 finite numbers"),
        ({"variant_weights": "123"}, "3 finite numbers"),
        ({"variants": None, "variant_weights": [1]}, "needs an env that was built with variants"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        mixed(**options)


def test_a_wrong_choice_loses_nothing():
    env = mixed()
    data = env.reset()
    with pytest.raises(ValueError, match="variant must be at most 2"):
        env.reset(variant=3)
    with pytest.raises(ValueError, match="3 finite numbers"):
        env.variant_weights = [1]
    assert env.variant_weights == (1, 1, 1)
    assert env.rand_step(data)["next", "variant"] == data["variant"]
    with pytest.raises(ValueError, match=r"reset\(variant=\) needs"):
        mixed(variants=None).reset(variant=0)


@pytest.mark.oldest
@pytest.mark.parametrize("num_envs", [None, 3])
def test_groups_repeat_the_flags_in_both_collectors(num_envs):
    options = {"num_envs": num_envs, "truncate": True, "max_steps": None}
    groups = {"a": ["player_1"], "b": ["player_0"]}
    ending = {
        "minimumFramesPerEpisode": 2,
        "intervalLength": 1,
        "probabilityTerminationPerInterval": 0.4,
    }
    options |= {"component_overrides": {"StochasticIntervalEpisodeEnding": ending}}
    batches = []
    for kind in Collector, torchrl.collectors.Collector:
        env = mixed(group_done=True, group_map=groups, **options)
        check_env_specs(env)
        env.set_seed(0), torch.manual_seed(0)
        batches.append(next(iter(kind(env, None, frames_per_batch=30))))
    assert_close(*batches, rtol=0, atol=0)
    after = batches[0]["next"]
    assert after["done"].any() and not after["done"].all()
    for name in "done", "terminated", "truncated":
        assert after["a", name].shape == after["a", "reward"].shape
        assert torch.equal(after["b", name][..., 0, :], after[name])
    env = mixed(group_map=groups, **options)
    check_env_specs(env)
    env.set_seed(0), torch.manual_seed(0)
    plain = next(iter(Collector(env, None, frames_per_batch=30)))
    assert_close(batches[0].select(*plain.keys(True, True)), plain, rtol=0, atol=0)
