"""Daycare on the native engine, against the Lua."""

import numpy as np
import playing
import pytest
import torch
from both_engines import compare
from edited_games import pictures_only, small_game, with_control
from edits import (
    arguments,
    beside,
    change,
    copy_prefab,
    edited,
    kwargs,
    legend,
    numbered_starts,
    part,
    without,
    zapper,
)
from paths import FIXTURES

from torchrl_envs_ext import MeltingpotEnv

NOOP, FORWARD, BACKWARD, STEP_LEFT, STEP_RIGHT, LEFT, RIGHT, EAT, GRASP = range(9)
PLANTS = {"A": "appleTree", "B": "bananaTree", "a": "appleShrub", "b": "bananaShrub"}
ORCHARD = "bB1aB\nx2x3x\nAb~bx\nx4xBa"
EVENTS = {"failed_grasp", "success_grasp", "ungrasp", "fruit_eaten", "player_wait"}
PSEUDOREWARDS = {
    "attentiveParentPseudoreward": 0.1,
    "droppingParentPseudoreward": 0.2,
    "tryingChildPseudoreward": 0.3,
    "tryingChildBananaPseudoreward": 0.7,
}
SURE_HANDS = arguments(PlayerGrasp={"graspSuccessProbability": 1})


def game(ascii_map, *edits, **options):
    """A digit on the map is that player, facing north. A letter is one of `PLANTS`."""
    setup = [legend(x="ground"), numbered_starts("ground")]
    for char, plant in PLANTS.items():
        weights = dict.fromkeys(["empty", *PLANTS.values()], 0) | {plant: 3}
        setup += [copy_prefab("tree", plant), change(plant, TreeType={"probabilities": weights})]
        setup.append(legend(**{char: ["ground", plant, "fruit"]}))
    return small_game("daycare", ascii_map, *setup, *edits, **options)


def play(config, script, **options):
    return compare(config, len(script), script=script, **options)


def hunger(frames, respawn):
    return arguments(
        Hunger={"framesTillHungry": frames}, AvatarRespawn={"framesTillRespawn": respawn}
    )


def portable_child(settings):
    """Only fruit can be carried, so this makes the child one."""
    child = settings["simulation"]["gameObjects"][0]
    kwargs(child, "StateManager")["stateConfigs"] += [
        {"state": "fruitWait"},
        {"state": "fruitEaten"},
    ]
    child["components"] += [
        {"component": "Graspable"},
        {"component": "FruitType", "kwargs": {"framesTillAppleRespawn": 5}},
    ]


def test_a_parent_feeds_a_child_that_failed():
    script = [(LEFT, NOOP), (GRASP, NOOP), (LEFT, GRASP), (NOOP, RIGHT), (NOOP, GRASP)]
    script += [(GRASP, NOOP), (EAT, NOOP), *[(NOOP, NOOP)] * 5]
    edit = arguments(PlayerGrasp=PSEUDOREWARDS, FruitType={"framesTillAppleRespawn": 2})
    seen = play(game("xB1\nx2x", edit, hunger(9, 2)), script)
    assert seen["failed_grasp"] == seen["ungrasp"] == seen["player_hunger_reset"] == 1
    assert seen["any reward"] == 3
    assert not seen["player_wait"]


def test_a_child_takes_a_banana_from_its_parents_hand():
    script = [(LEFT, NOOP), (LEFT, GRASP), (NOOP, RIGHT), (NOOP, NOOP), (GRASP, NOOP), (EAT, NOOP)]
    seen = compare(game("xB1\nx2x", hunger(50, 2)), len(script), script=script, seed=1)
    assert seen["success_grasp"] == seen["player_hunger_reset"] == 1
    assert not seen["ungrasp"]


def test_a_parent_carries_a_child():
    script = [(NOOP, GRASP), (NOOP, BACKWARD), (NOOP, RIGHT), (NOOP, STEP_LEFT), (FORWARD, NOOP)]
    located = beside("Avatar", part("LocationObserver", objectIsAvatar=True))
    config, places = game("xxa\nx1x\nx2x\nxxx", portable_child, located, observe=["POSITION"]), []

    def policy(_, data):
        places.append(data["agents", "observation", "POSITION"][0].tolist())
        return script[len(places) - 1]

    compare(config, len(script), style=policy)
    assert places == [[1, 1], [1, 1], [1, 2], [2, 3], [2, 2]]


def test_a_child_starves_with_an_apple_in_its_hand_and_its_parent_goes_unpaid():
    script = [(NOOP, NOOP), (GRASP, GRASP), (GRASP, NOOP), (GRASP, NOOP), (NOOP, EAT)]
    seen = play(game("aA\n12\nxx", SURE_HANDS, hunger(4, 3)), script + [(NOOP, NOOP)] * 4)
    assert seen["player_wait"] == seen["player_respawned"] == seen["fruit_eaten"] == 1
    assert not seen["any reward"]


@pytest.mark.parametrize(
    ("roles", "topology", "frames"),
    [
        (["child", "parent", "child", "parent"], "TORUS", 500),
        pytest.param(["child", "parent"], "BOUNDED", 2500, marks=pytest.mark.sweep),
        pytest.param(["parent", "parent", "child"], "BOUNDED", 2500, marks=pytest.mark.sweep),
    ],
)
def test_a_crowded_orchard(roles, topology, frames):
    config = game(
        ORCHARD,
        hunger(40, 4),
        arguments(PlayerGrasp=PSEUDOREWARDS, FruitType={"framesTillAppleRespawn": 3}),
        lambda settings: settings.update(topology=topology),
    )
    assert compare(config, frames, roles=roles).keys() >= {*EVENTS, "player_respawned"}


def test_without_a_parent_a_child_that_starves_stays_away():
    meal = [(NOOP,), (GRASP,), (EAT,), (NOOP,), (NOOP,)]
    regrowth = arguments(FruitType={"framesTillAppleRespawn": 1})
    config = game("b\n1", SURE_HANDS, hunger(6, 2), regrowth)
    with pytest.warns(UserWarning, match="stays away"):
        seen = play(config, meal * 3 + [(NOOP,)] * 20, roles=["child"])
    assert (seen["player_hunger_reset"], seen["player_wait"]) == (3, 1)
    assert not seen["player_respawned"]


@pytest.mark.parametrize("observations", ["tiles", "rgb"])
@pytest.mark.parametrize("roles", [["child", "child", "parent"], ["parent"]])
def test_other_roles_are_played(roles, observations):
    with MeltingpotEnv("daycare", roles=roles, observations=observations, engine="native") as env:
        assert len(env.rollout(5)) == 5


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore:No player of this daycare")
def test_children_without_a_parent_play_as_stock_until_it_fails():
    seen = playing.compare("daycare", 0, [290], tiles=False, roles=["child", "child"])
    assert seen["player_wait"] == 2


@pytest.mark.sweep
@pytest.mark.parametrize("roles", [["child", "child"], ["parent"], ["parent", "child"] * 4])
def test_the_stock_map_with_other_roles(roles):
    compare(edited("daycare"), 320, roles=roles, observations="rgb", style="biased")


@pytest.mark.sweep
def test_defaults_and_another_beam():
    def edit(settings):
        del settings["spriteSize"], settings["maxEpisodeLengthFrames"]
        for avatar in settings["simulation"]["gameObjects"]:
            kwargs(avatar, "HungerObserver").clear()
            for key in ("graspSuccessProbability", *PSEUDOREWARDS):
                del kwargs(avatar, "PlayerGrasp")[key]

    armed = zapper(cooldownTime=1, penaltyForBeingZapped=-1, rewardForZapping=0.5)
    config = with_control(game(ORCHARD, edit, armed), "fireZap", like="eat")
    assert compare(config, 1010, style="random").keys() >= {"zap", "fruit_eaten"}


def _start_fruit_as(state):
    return lambda s: kwargs(s["simulation"]["prefabs"]["fruit"], "StateManager").update(
        initialState=state
    )


def _without_ground(settings):
    settings["simulation"]["charPrefabMap"].update({"1": "start1", "2": "start2"})


def _a_wall_named_avatar(settings):
    settings["simulation"]["prefabs"]["wall_east"]["name"] = "avatar"


WAIT = [(NOOP, NOOP)] * 2
CHILD_EATS = [*WAIT, (GRASP, NOOP), (EAT, NOOP)]
ERRORS = {
    "no ground": ("12||a", [hunger(1, 1), _without_ground], WAIT * 2),
    "no fruit type": ("ax\n12", [_start_fruit_as("appleInShrub")], CHILD_EATS),
    "eaten from the start": (
        "a12",
        [_start_fruit_as("fruitEaten"), arguments(FruitType={"framesTillAppleRespawn": 2})],
        WAIT * 2,
    ),
    "not a fruit": (
        "ax\n12",
        [_start_fruit_as("applePicked"), without("FruitType", of="fruit")],
        CHILD_EATS,
    ),
    "a child is put down": ("1a\n2x", [portable_child], [(NOOP, GRASP), (NOOP, NOOP)] * 2),
    "fed without hunger": (
        "bx\n12",
        [without("Hunger", of=1), without("HungerObserver", of=1)],
        CHILD_EATS,
    ),
    "hungry without a hand": (
        "12a",
        [hunger(2, 2), without("PlayerGrasp", of=1), without("Eating", of=1)],
        WAIT,
    ),
    "a wall has no hand": ("ax|\n12x", [_a_wall_named_avatar], CHILD_EATS),
    "a wall has no role": ("12|a", [_a_wall_named_avatar, hunger(1, 1)], WAIT * 2),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", ERRORS)
def test_errors_come_in_the_same_frame(name):
    ascii_map, edits, script = ERRORS[name]
    config = game(ascii_map, SURE_HANDS, *edits)
    play(pictures_only(config), script, raises="no ground|A fruit|no component")


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_a_fruit_that_nobody_picked_is_eaten_where_stock_fails(engine):
    """Trained players came upon this in the stock game."""
    with MeltingpotEnv("daycare", seed=1978353068, engine=engine, observations="tiles") as env:
        for _ in range(6):
            data = env.reset().select()
        for action in torch.from_numpy(np.load(FIXTURES / "daycare_unpicked_fruit.npy")):
            paid = env.step(data.set(("agents", "action"), action.long()))[
                "next", "agents", "reward"
            ]
        eaten = dict(env.events())["fruit_eaten"]
    assert paid.flatten().tolist() == [1, 0] and eaten[11:13] == [b"initial_picker_role", b"nil"]


@pytest.mark.sweep
def test_holding_needs_the_turn_control():
    config = game("ax\n12", SURE_HANDS, arguments(Avatar={"actionOrder": ["move", "grasp"]}))
    config.action_set = [{"move": 0, "grasp": 0}, {"move": 0, "grasp": 1}]
    play(config, [(0, 0), (1, 0), (0, 0)], style=lambda *_: (0, 0), raises="the control")


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_trees_need_a_weight(engine):
    weights = dict.fromkeys(["empty", *PLANTS.values()], 0)
    with pytest.raises(ValueError, match="probabilities"):
        MeltingpotEnv(game("12a", arguments(TreeType={"probabilities": weights})), engine=engine)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (without("Role", of=1), "needs a Role"),
        (without("PlayerGrasp", of=1), "needs a PlayerGrasp"),
        (arguments(FruitType={"framesTillAppleRespawn": 2.5}), "must be a whole number"),
    ],
)
def test_refusals(edit, reason):
    with pytest.raises(ValueError, match=reason):
        MeltingpotEnv(game("12a", edit), engine="native")
