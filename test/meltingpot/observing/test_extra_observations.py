"""`extra_observations`, `downsample` and `describe`."""

import collections
import pickle
import re

import both_engines
import cv2
import edits
import numpy as np
import pytest
import torch
from cases import pick
from samples import LEVELS
from torchrl.envs import check_env_specs

from torchrl_envs_ext import Collector, MeltingpotEnv, MeltingpotScenarioEnv, testing
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.census import take_census
from torchrl_envs_ext.meltingpot.observing import extras
from torchrl_envs_ext.meltingpot.observing.words import in_words, phrases
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint

HARVEST, MATRIX = "commons_harvest__open", "prisoners_dilemma_in_the_matrix__repeated"
ALL = {"extra_observations": extras.NAMES}
SEEN = "agents", "observation"
DUEL = {"ascii_map": "WWWWW\nWQAPW\nWQAPW\nWWWWW", "num_players": 2}


def rollout(env, steps=12):
    torch.manual_seed(0)
    return env.rollout(steps, break_when_any_done=False)


@pytest.mark.parametrize("name", pick(catalogue.substrates(), (HARVEST, "hidden_agenda")))
def test_both_engines_give_the_same_places(name):
    both_engines.compare(name, 60, **ALL)


def test_they_equal_stocks_own_observers():
    def add_observers(settings):
        for avatar in settings["simulation"]["gameObjects"]:
            own = [each for each in avatar["components"] if each["component"] != "LocationObserver"]
            located = {"objectIsAvatar": True, "alsoReportOrientation": True}
            avatar["components"] = [
                *own,
                {"component": "LocationObserver", "kwargs": located},
                {
                    "component": "AvatarIdsInViewObservation",
                    "kwargs": {"layers": ["upperPhysical"]},
                },
            ]

    config = edits.edited(HARVEST, add_observers)
    config.individual_observation_names = ["POSITION", "ORIENTATION", "AVATAR_IDS_IN_VIEW"]
    stock = rollout(MeltingpotEnv(config, seed=0, engine="lua"), 150)[SEEN]
    ours = rollout(MeltingpotEnv(HARVEST, seed=0, **ALL), 150)[SEEN]
    assert ours["POSITION"].shape == (150, 7, 2)
    for name in ("POSITION", "ORIENTATION"):
        assert torch.equal(ours[name], stock[name])
    on_map, visible = ours["ON_MAP"][..., 0], ours["VISIBLE_PLAYERS"]
    assert on_map.any() and not on_map.all() and not visible[~on_map].any()
    assert torch.equal(visible[on_map], stock["AVATAR_IDS_IN_VIEW"][on_map] > 0)


def test_a_player_is_visible_where_its_sprite_is():
    env = MeltingpotEnv(HARVEST, seed=1, observations="tiles", **ALL)
    seen = rollout(env, 60)[SEEN]
    for other in range(7):
        ids = [i for i, name in enumerate(env.tile_names) if name.startswith(f"Avatar{other + 1}.")]
        shown = torch.isin(seen["TILES"], torch.tensor(ids)).flatten(2).any(2)
        shown[:, other] = seen["ON_MAP"][:, other, 0]
        assert torch.equal(seen["VISIBLE_PLAYERS"][..., other], shown)


@pytest.mark.oldest
@pytest.mark.parametrize("options", [{}, {"num_workers": 1}], ids=["threads", "workers"])
def test_extras_never_change_the_episode(options):
    groups = {"a": ["player_1"], "b": ["player_0"]}
    game = {**DUEL, **options, "num_envs": 3, "seed": 0, "max_steps": 5, "group_map": groups}
    with MeltingpotEnv(HARVEST, **game) as plain, MeltingpotEnv(HARVEST, **game, **ALL) as env:
        expected, found = rollout(plain), rollout(env)
        testing.assert_same(found.select(*expected.keys(True, True)), expected)
        assert found["a", "observation", "VISIBLE_PLAYERS"][:, 0, 0, 1].all()
        check_env_specs(env)


def test_our_collector_and_a_copy_give_them_too():
    env = MeltingpotEnv(HARVEST, seed=0, num_envs=2, downsample=8, **DUEL, **ALL)
    copy = pickle.loads(pickle.dumps(env))
    (batch,) = Collector(env, frames_per_batch=24, total_frames=24)
    data = copy.reset()
    for step in batch.unbind(1):
        testing.assert_same(data[SEEN], step[SEEN])
        data = copy.step(step.select(("agents", "action")))["next"]


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_a_scenario_gives_them_for_its_focal_players(engine):
    game = {"seed": 0, "engine": engine, "downsample": 8, **DUEL, **ALL}
    whole = MeltingpotEnv(HARVEST, **game)
    part = MeltingpotScenarioEnv(HARVEST, is_focal=[False, True], background="random", **game)
    testing.assert_same(part.reset()[SEEN], whole.reset()[SEEN][1:])
    assert part.describe(0) == whole.describe(1)


@pytest.mark.parametrize("engine", ["native", "lua"])
@pytest.mark.parametrize("factor", [2, 4, 8])
@pytest.mark.parametrize("name", ["clean_up", MATRIX])
def test_downsampled_views_equal_the_contests(name, factor, engine):
    full = rollout(MeltingpotEnv(name, seed=0))
    small = rollout(MeltingpotEnv(name, seed=0, downsample=factor, engine=engine))
    views = full[*SEEN, "RGB"].flatten(0, 1).numpy()
    size = (views.shape[1] // factor,) * 2
    expected = [cv2.resize(view, size, interpolation=cv2.INTER_AREA) for view in views]
    assert np.array_equal(small[*SEEN, "RGB"].flatten(0, 1), expected)
    assert torch.equal(small["RGB"], full["RGB"])


@pytest.mark.parametrize("engine", ["native", "lua"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra_observations": "POSITION"}, "must be a list"),
        ({"extra_observations": ["POSITON"]}, "Did you mean 'POSITION'"),
        ({"downsample": 3}, r"one of \[1, 2, 4, 8\]"),
        ({"downsample": 0}, "at least 1"),
        ({"downsample": 8, "observations": "tiles"}, "no pixels"),
    ],
)
def test_bad_options_are_refused(options, message, engine):
    with pytest.raises(ValueError, match=message):
        MeltingpotEnv(MATRIX, engine=engine, **options)


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_a_description_says_where_things_are(engine):
    env = MeltingpotEnv(HARVEST, seed=0, engine=engine, **DUEL, **ALL)
    seen = env.reset()[SEEN]
    lines = dict(line.split(": ") for line in env.describe("player_0", places=None).splitlines())
    (x, y), facing = seen["POSITION"][0].tolist(), seen["ORIENTATION"][0].item()

    def place(column, row):
        ahead, right = y - row, column - x
        for _ in range(facing):
            ahead, right = right, -ahead
        words = [f"{abs(ahead)} {'ahead' if ahead > 0 else 'behind'}"] * bool(ahead)
        return " ".join(words + [f"{abs(right)} {'right' if right > 0 else 'left'}"] * bool(right))

    assert set(lines["apple"].split(", ")) == {place(2, 1), place(2, 2)}
    turn = (seen["ORIENTATION"][1].item() - facing) % 4
    way = ["your way", "to your right", "against your way", "to your left"][turn]
    assert lines[f"avatar 2 facing {way}"] == place(*seen["POSITION"][1].tolist())
    assert lines["ready to shoot"] == "1"
    assert "and 1 more" in env.describe(0, places=1)


def test_equal_pictures_and_inventories_get_equal_descriptions():
    env, told = MeltingpotEnv(MATRIX, seed=0, num_envs=16), {}
    data = env.reset()
    for _ in range(25):
        seen = data[SEEN][:, 0].select("RGB", "INVENTORY", "READY_TO_SHOOT")
        for row, text in zip(seen, env.describe(0), strict=True):
            key = b"".join(value.numpy().tobytes() for value in row.values())
            assert told.setdefault(key, text) == text and "inventory: " in text
        data = env.step_and_maybe_reset(env.rand_action(data))[1]
    assert 20 < len(told) < 300


def test_a_crewmate_is_not_told_who_the_impostor_is():
    env = MeltingpotEnv("hidden_agenda", seed=0, **ALL)
    impostor, data, met = env.roles.index("impostor"), env.reset(), 0
    for _ in range(40):
        for player in set(range(5)) - {impostor}:
            assert "impostor" not in env.describe(player)
            met += data[*SEEN, "VISIBLE_PLAYERS"][player, impostor]
        data = env.step_and_maybe_reset(env.rand_action(data))[1]
    assert met


def test_a_zapped_player_sees_nothing():
    env = MeltingpotEnv(HARVEST, seed=0, **DUEL, **ALL)
    data = env.reset()
    while data[*SEEN, "ON_MAP"][0]:
        data = env.step_and_maybe_reset(env.rand_action(data))[1]
    assert env.describe(0).startswith("You are off the map")


@pytest.mark.sweep
@pytest.mark.parametrize("name", LEVELS)
def test_both_engines_describe_every_level_alike(name):
    envs = [MeltingpotEnv(name, seed=0, engine=engine) for engine in ("native", "lua")]
    for env in envs:
        rollout(env)
    assert envs[0].describe(1) == envs[1].describe(1) and len(envs[0].describe(1)) < 2500


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("NeWallCorner.N|WallEast.S", "wall"),
        ("avatarSprite3.W", "avatar 3 facing to your left"),
        ("Avatar1|Avatar2", "avatar"),
        ("water_3.N", "water"),
        ("Pot_empty|Pot_tomato|Pot_soup", "pot"),
        ("appleTreeSprite|bananaTreeSprite#2", "apple tree or banana tree"),
        ("interact_PTID_OID_avatar_1_player1", "interact"),
    ],
)
def test_tile_names_become_words(name, words):
    assert str(in_words(name)) == words


def test_describe_needs_an_episode_and_a_player():
    env = MeltingpotEnv(MATRIX)
    with pytest.raises(RuntimeError, match="reset"):
        env.describe(0)
    env.reset()
    with pytest.raises(ValueError, match="below 2"):
        env.describe(2)


def test_a_player_of_coins_is_told_its_own_colour():
    for seed in range(4):
        env = MeltingpotEnv("coins", seed=seed)
        env.reset()
        own = [re.search(r"you: (\w+)", env.describe(player))[1] for player in (0, 1)]
        coins = {str(each) for each in phrases(env._tile_atlas()) if "coin" in each.thing}
        assert own[0] != own[1]
        assert all(any(colour in coin for coin in coins) for colour in own)


# Pieces of scenery that one word may stand for, since no rule tells them apart.
SCENERY = re.compile("wall|water|shadow|empty|grass|grate|coupling|highlight")
# Food looks different in a hand and on a counter, and a cook's reach has the cook's colour.
HELD_OR_USED = re.compile("dish|soup|tomato|interact")


@pytest.mark.parametrize("name", pick(catalogue.substrates(), ["coins", MATRIX, "daycare"]))
def test_different_things_get_different_words(name):
    atlas, things = take_census(Blueprint(name), "native"), collections.defaultdict(set)
    for tile, phrase in zip(atlas.names, phrases(atlas), strict=True):
        sprites, _, look = tile.partition("#")
        unturned = frozenset(each.partition(".")[0] for each in sprites.split("|"))
        things[str(phrase)].add((unturned, look))
    shared = [words for words, own in things.items() if len(own) > 1]
    assert not [w for w in shared if not (SCENERY.search(w) or HELD_OR_USED.fullmatch(w))]
