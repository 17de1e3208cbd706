"""`objects`, `object_states` and `watch=`."""

import functools

import pytest
import torch
from cases import pick
from collecting import assert_collects_alike
from torchrl.envs import check_env_specs

from torchrl_envs_ext import (
    MeltingpotEnv,
    MeltingpotScenarioEnv,
    gymnasium_vector_env,
    pettingzoo_env,
)
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.testing import assert_same

HARVEST = "commons_harvest__open"
harvest = functools.partial(MeltingpotEnv, HARVEST, seed=0, observations="tiles")


@pytest.mark.parametrize(
    "name", pick(catalogue.substrates(), ["coins", "daycare", "collaborative_cooking__cramped"])
)
def test_both_engines_list_every_kind_alike(name, closing):
    native, lua = (
        closing(MeltingpotEnv(name, seed=1, engine=e, world_rgb=False, prefetch=False))
        for e in ("native", "lua")
    )
    for env in native, lua:
        torch.manual_seed(0)
        env.rollout(12)
    assert "avatar" in native.object_states
    for kind in native.object_states:
        assert_same(native.objects(kind), lua.objects(kind))
    assert native.objects("avatar")["mask"].sum() == native.n_agents


def test_apples_are_where_the_map_and_the_picture_have_them(closing):
    env = closing(harvest(extra_observations=["POSITION", "ORIENTATION"]))
    torch.manual_seed(0)
    data, apples = env.rollout(60)["next"][-1], env.objects("apple")
    cells = [
        [x, y] for y, row in enumerate(env.ascii_map.split()) for x, c in enumerate(row) if c == "A"
    ]
    assert apples.batch_size == () and len(apples["state"]) == env.ascii_map.count("A")
    grown = apples["state"] == env.object_states["apple"].index("apple")
    drawn = (data["TILES"] == env.tile_names.index("Apple")).any(-1).nonzero().flip(-1)
    assert 0 < grown.sum() < len(grown) and apples["position"][grown].tolist() == drawn.tolist()
    assert cells[0] == apples["position"][0].tolist()
    players, seen = env.objects("avatar"), data["agents", "observation"]
    assert torch.equal(players["position"], seen["POSITION"])
    assert torch.equal(players["orientation"], seen["ORIENTATION"].flatten())


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}], ids=str)
def test_rows_with_fewer_objects_are_masked(closing, options):
    env = closing(MeltingpotEnv("coins", seed=0, num_envs=4, watch=["coin"], **options))
    watched, coins = env.reset()["objects", "coin"], env.objects("coin")
    assert_same(watched, coins)
    counts = coins["mask"].sum(1)
    assert coins.batch_size == (4,) and len(counts.unique()) > 1
    assert counts[0] == env.ascii_map.count("C")
    assert (coins["state"][~coins["mask"]] == -1).all() and (
        coins["state"][coins["mask"]] >= 0
    ).all()


def test_variants_share_the_largest_count(closing):
    maps = [{"ascii_map": "PQA "}, {"ascii_map": "PQAA"}]
    env = closing(harvest(variants=maps, num_players=1, watch=["apple"]))
    assert [env.reset(variant=v)["objects", "apple", "mask"].tolist() for v in (0, 1)] == [
        [True, False],
        [True, True],
    ]


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_watched_objects_have_specs_and_follow_the_game(closing, engine):
    env = closing(harvest(watch=["avatar", "apple"], engine=engine, permitted_only=True))
    check_env_specs(env)
    last = env.rollout(20)["next", "objects"][-1]
    for kind in "apple", "avatar":
        assert_same(last[kind], env.objects(kind))


def test_both_collectors_give_them():
    batches = assert_collects_alike(
        functools.partial(harvest, num_envs=2, watch=["apple"], max_steps=9)
    )
    assert batches[0]["next", "objects", "apple", "position"].shape == (2, 7, 64, 2)


def test_a_scenario_and_the_adapters_give_them(closing):
    env = closing(MeltingpotScenarioEnv("coins_0", background="random", seed=0, watch=["avatar"]))
    assert_same(env.rollout(3)["next", "objects", "avatar"][-1], env.objects("avatar"))
    _, infos = pettingzoo_env(HARVEST, watch=["apple"]).reset(seed=0)
    assert infos["player_0"]["world"]["objects"]["apple"]["state"].shape == (64,)
    _, info = gymnasium_vector_env(HARVEST, num_envs=2, watch=["apple"]).reset(seed=0)
    assert info["world"]["objects"]["apple"]["state"].shape == (14, 64)


def test_unknown_kinds_are_refused_with_the_nearest(closing):
    env = closing(harvest())
    with pytest.raises(RuntimeError, match="Call reset"):
        env.objects("apple")
    env.reset()
    for call in (lambda: env.objects("apples"), lambda: harvest(watch=["apples"])):
        with pytest.raises(ValueError, match="Did you mean 'apple'"):
            call()
    with pytest.raises(KeyError, match="Did you mean 'apple'"):
        env.object_states["apples"]
    with pytest.raises(ValueError, match="must be a list"):
        harvest(watch="apple")
