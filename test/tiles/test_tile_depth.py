"""The tiles' depth is a proved bound, and data with more padding still works."""

import functools
import itertools

import numpy as np
import pytest
import torch
from cases import pick

from torchrl_envs_ext import (
    Collector,
    MeltingpotEnv,
    PlayerPolicy,
    collector_state_dict,
    evaluate,
    load_collector_state_dict,
    load_policy,
    save_policy,
)
from torchrl_envs_ext.meltingpot import depth
from torchrl_envs_ext.meltingpot.census import take_census
from torchrl_envs_ext.meltingpot.observing.sprites import SpriteList
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.testing import assert_same

KITCHEN, TILES = "collaborative_cooking__cramped", ("agents", "observation", "TILES")
kitchen = functools.partial(MeltingpotEnv, KITCHEN, seed=0, observations="tiles")


def seen_in(stack):
    """Counts the sprites that have a pixel which none above covers."""
    covered, count = np.zeros(stack[0].shape[:2], bool), 0
    for image in reversed(stack):
        count += ((image[..., 3] > 0) & ~covered).any()
        covered |= image[..., 3] == 255
    return count


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_is_the_most_that_any_stack_shows(seed, monkeypatch):
    draws = np.random.default_rng(seed)
    images = np.zeros((6, 3, 2, 2, 4), np.uint8)
    images[:, 1:, ..., 3] = draws.choice([0, 100, 255], (6, 2, 2, 2), p=[0.4, 0.05, 0.55])
    versions = {(f"{i} {j}", 0): [images[i, j]] for i, j in np.ndindex(6, 3)}
    sprites = SpriteList(versions, [[f"{i} {j}" for j in range(3)] for i in range(6)], [])
    most = max(map(seen_in, itertools.product(*images)))
    assert depth.most_visible(sprites) == most
    monkeypatch.setattr(depth, "_MOST_COVERS", 1)
    assert depth.most_visible(sprites) >= most


def test_layers_of_one_player_each_do_not_add_up():
    names = (
        "predator_prey__open",
        "fruit_market__concentric_rivers",
        "collaborative_cooking__crowded",
    )
    assert [take_census(Blueprint(name), "native").depth for name in names] == [6, 5, 3]


ROLES = sorted({(c.substrate, tuple(c.roles)) for c in catalogue.scenario_configs().values()})


@pytest.mark.parametrize("game", pick(ROLES, ROLES[:1]), ids=lambda game: game[0])
def test_no_scenario_is_deeper_than_the_game_that_its_policies_train_on(game):
    own, usual = (take_census(Blueprint(game[0], roles), "native") for roles in (game[1], None))
    assert own.depth <= usual.depth


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_tile_depth_only_pads(closing, engine):
    tight, padded = closing(kitchen()), closing(kitchen(tile_depth=9, engine=engine))
    tiles, more = tight.reset()[TILES], padded.reset()[TILES]
    assert torch.equal(more, torch.nn.functional.pad(tiles, (0, 6)))
    assert torch.equal(tight.tile_renderer()(more), padded.tile_renderer()(tiles))


def test_too_little_is_refused():
    with pytest.raises(ValueError, match=r"tile_depth .* 3"):
        kitchen(tile_depth=2)
    with pytest.raises(ValueError, match="needs observations"):
        kitchen(tile_depth=4, observations="rgb")


def test_a_checkpoint_of_deeper_tiles_plays_alike(closing, tmp_path):
    tight, padded = closing(kitchen()), closing(kitchen(tile_depth=4))
    policy = PlayerPolicy(padded, hidden=8)
    torch.nn.init.normal_(policy.network.torso.embedding.weight)
    save_policy(tmp_path / "old.pt", policy)
    policy = load_policy(tmp_path / "old.pt")
    torch.testing.assert_close(
        *(policy(env.reset())["agents", "logits"] for env in (tight, padded))
    )
    assert evaluate(policy, KITCHEN, episodes=1, max_steps=3, progress=False).episodes.steps[0] == 3


def test_a_collectors_state_with_deeper_tiles_goes_on(closing):
    old, new = (
        Collector(closing(kitchen(num_envs=2, tile_depth=d)), frames_per_batch=8) for d in (4, None)
    )
    old.next()
    state = collector_state_dict(old)
    expected = old.next().named_apply(lambda name, x: x[..., :3] if name == "TILES" else x)
    load_collector_state_dict(new, state)
    assert_same(new.next(), expected)
