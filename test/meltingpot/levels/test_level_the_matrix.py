"""The games in the Matrix on the native engine, against their Lua."""

import random

import pytest
from edited_games import assert_neither_starts, assert_refused, cases, game, play, with_control
from edits import (
    FACING_NORTH,
    arguments,
    beside,
    change,
    control_spec,
    kwargs,
    legend,
    listed,
    owners,
    part,
    plain,
    report,
    states_of,
    thing,
    top,
    twice,
    without,
    zapper,
)

from torchrl_envs_ext.meltingpot import catalogue

ZAPPER = "GameInteractionZapper"
ARENA = "prisoners_dilemma_in_the_matrix__arena"
SCISSORS = "running_with_scissors_in_the_matrix__arena"
SUBSTRATES = [name for name in catalogue.substrates() if "_in_the_matrix__" in name]
YARD = """
WWWWWW
WaPaPW
WPaPaW
WaaaPW
WWWWWW
"""
# Each walks over two resources. They then turn to face each other, and the first one fires.
LANES = """
WWW
1x2
1x1
PxP
"""
BRISK = arguments(
    GameInteractionZapper={"freezeOnInteraction": 2, "framesTillRespawn": 2},
    Resource={"regenerationRate": 0.3, "regenerationDelay": 2},
)
ANY_REWARD = arguments(TheMatrix={"resultIndicatorColorIntervals": [[-1e9, 1], [1, 1e9]]})


def rules(**changes):
    return arguments(GameInteractionZapper=changes)


def matrix(**changes):
    return arguments(TheMatrix=changes)


def yard(*edits, name=ARENA, ascii_map=YARD, count=3, **fields):
    return game(name, ascii_map, legend(P="spawn_point"), BRISK, *edits, count=count, **fields)


def duel(*edits, frames_after=8, **options):
    """Both collect two resources, then look east and fire, so that one hits the other."""
    config = yard(FACING_NORTH, *edits, ascii_map=LANES, count=2)
    script = "ff>i" + "." * frames_after
    return play(config, None, script, script, **options)


def test_an_interaction_is_paid_after_the_freeze():
    assert not duel(frames_after=1)["any reward"]
    seen = duel()
    assert seen["interaction"] == 1 and seen["collected_resource"] == 4 and seen["any reward"] == 1
    assert seen["INTERACTION_INVENTORIES"] and seen["INTERACTED_THIS_STEP"]


@cases(
    "name",
    {
        name: name
        for name in SUBSTRATES
        if name.endswith(("one_shot", "sky_in_the_matrix__repeated"))
    },
    {
        name: name
        for name in SUBSTRATES
        if not name.endswith(("one_shot", "sky_in_the_matrix__repeated"))
    },
)
def test_each_substrate(name):
    count = 4 if name.endswith("arena") else 2
    roles = ["bach_fan", "stravinsky_fan"] * (count // 2) if name.startswith("bach") else None
    config = yard(name=name, count=count, roles=roles)
    seen = play(config, 100, style="random")
    assert seen["interaction"] and seen["collected_resource"] and seen["INVENTORY"]
    assert bool(seen["ending"]) == name.endswith("one_shot")


def test_resources_are_destroyed():
    table = report("TheMatrix", "playerResources", shape=[3, 3], dtype="tensor.DoubleTensor")
    weak = {"resource_class1": {"Destroyable": {"initialHealth": 1}}}
    seen = play(yard(table, name=SCISSORS), 100, style="biased", prefab_overrides=weak)
    assert seen["destroyed_resource"] and seen["DESTROYED_RESOURCE_1"] and seen["playerResources"]
    assert seen["ARGMAX_INTERACTION_INVENTORY_WAS_1"] and seen["COLLECTED_RESOURCE_3"]


def fates(*values):
    keys = (
        "reset_winner_inventory",
        "reset_loser_inventory",
        "winningPlayerDies",
        "losingPlayerDies",
    )
    return rules(**dict(zip(keys, map(bool, values), strict=True)))


UNREADY = matrix(disallowUnreadyInteractions=False)


def tastes(**changes):
    def edit(settings):
        for owner in owners(settings, "Avatar"):
            owner["components"] = [
                c for c in owner["components"] if c["component"] != "InteractionTaste"
            ]

    return [edit, beside("Avatar", part("InteractionTaste", **changes))]


@cases(
    "edits",
    {
        "nobody loses anything": [fates(0, 0, 0, 0), rules(freezeOnInteraction=0)],
        "empty inventories and ties": [
            matrix(zeroInitialInventory=True, randomTieBreaking=True),
            UNREADY,
            rules(rewardFromZappingUnreadyPlayer=-0.3),
        ],
        "a favourite strategy": tastes(mostTastyResourceClass=1, extraReward=0.7),
    },
    {
        "only the loser pays": [fates(0, 1, 0, 1)],
        "only the winner pays": [fates(1, 0, 1, 0)],
        "ties go to the row": [matrix(randomTieBreaking=False), UNREADY],
        "floor and multiplier": [rules(rewardFloor=0.7, rewardMultiplier=0.3)],
        "negative multiplier": [
            rules(rewardMultiplier=-1),
            matrix(zeroInitialInventory=True),
            UNREADY,
        ],
        "own column payoffs": [matrix(columnPlayerMatrix=[[0.1, 7], [-3, 1 / 3]])],
        "only the favourite pays": tastes(
            mostTastyResourceClass=2, extraReward=2, zeroDefaultInteractionReward=True
        ),
        "tasty resources": [
            arguments(
                Taste={
                    "mostTastyResourceClass": 2,
                    "mostTastyReward": 0.3,
                    "defaultTastinessReward": -0.1,
                }
            )
        ],
        "no tastes": [without("Taste"), without("InteractionTaste")],
        "players with their own rules": [
            change(1, GameInteractionZapper={"freezeOnInteraction": 7, "rewardMultiplier": 2}),
            change(2, GameInteractionZapper={"freezeOnInteraction": 0, "framesTillRespawn": 0}),
        ],
        "some fixed roles": [
            beside(1, part("DyadicRole", rowPlayer=False)),
            beside(2, part("DyadicRole", rowPlayer=True)),
        ],
        "no cooldown": [rules(cooldownTime=0)],
        "one is disarmed": [change(1, GameInteractionZapper={"cooldownTime": -1})],
        "a narrow beam": [rules(beamLength=1, beamRadius=0, beamColor=[1, 2, 250, 100])],
        "a beam round a torus": [
            top(topology="TORUS"),
            legend(W="spawn_point"),
            rules(beamLength=9),
        ],
        "resources always return": [
            arguments(Resource={"regenerationRate": 1, "regenerationDelay": 1})
        ],
        "resources never return": [arguments(Resource={"regenerationRate": 0}), UNREADY],
        "unpaid while away": [arguments(Avatar={"skipWaitStateRewards": True})],
        "no markers": [without("ReadyToInteractMarker")],
    },
)
def test_options(edits):
    assert play(yard(ANY_REWARD, *edits), 80, style="random")["interaction"]


def with_resources(count):
    """A game with that many kinds of resource, and payoffs whose sums depend on their order."""
    rng = random.Random(count)
    payoffs = [[rng.uniform(-9, 9) for _ in range(count)] for _ in range(count)]

    def edit(settings):
        found = settings["simulation"]["prefabs"]
        for number in range(1, count + 1):
            found[f"kind{number}"] = plain(found["resource_class1"])
            kwargs(found[f"kind{number}"], "Resource")["resourceClass"] = number
        kinds = [f"kind{number}" for number in range(1, count + 1)]
        settings["simulation"]["charPrefabMap"]["a"]["list"] = kinds
        for owner in owners(settings, "AvatarMetricReporter"):
            kwargs(owner, "AvatarMetricReporter")["metrics"][0]["shape"] = [2, count]
        kwargs(owners(settings, "TheMatrix")[0], "TheMatrix").pop("columnPlayerMatrix")

    favourite = arguments(InteractionTaste={"mostTastyResourceClass": 1})
    return edit, matrix(matrix=payoffs), rules(numResources=count), favourite, ANY_REWARD


@cases("count", {"8": 8}, {"1": 1, "4": 4, "5": 5})
def test_other_numbers_of_resources(count):
    config = yard(*with_resources(count), fates(0, 0, 0, 0))
    assert play(config, 80, style="random")["interaction"]


@pytest.mark.sweep
def test_twelve_players():
    config = yard(ascii_map="PaPaPaPa\naPaPaPaP\nPaPaPaPa", count=12, name=SCISSORS)
    assert play(config, 60, style="random")["interaction"]


@pytest.mark.sweep
def test_a_zap_during_the_freeze():
    edits = zapper(), control_spec("fireZap"), rules(freezeOnInteraction=5), UNREADY
    seen = play(with_control(yard(*edits), "fireZap"), 150, style="random")
    assert seen["zap"] and seen["interaction"]


def test_a_practice_target():
    target = part("DisallowMovement"), part("InitializeAsReadyToInteract", playerIndex=2)
    seen = play(yard(beside(2, *target), count=2), 60, style="random")
    assert seen["ending"] and seen["interaction"]


@pytest.mark.sweep
def test_a_frozen_player_walks_after_its_first_game():
    config = yard(beside(2, part("DisallowMovement")), UNREADY, count=2)
    assert play(config, 100, style="random")["interaction"]


def refill(settings):
    beside("Avatar", part("SpawnResourcesWhenAllPlayersZapped"))(settings)


@cases(
    "edits",
    {
        "a reward with no colour": [matrix(resultIndicatorColorIntervals=[[90, 99], [-9, -8]])],
        "nothing to refill": [
            refill,
            states_of(
                "Resource",
                resource_class1_wait={"groups": None},
                resource_class2_wait={"groups": None},
            ),
        ],
    },
    {
        "a colour with no marker": [
            matrix(resultIndicatorColorIntervals=[[90, 99]] * 5 + [[-9, 9]])
        ],
        "a refill of something else": [
            refill,
            listed(thing("other", {"other": {"groups": ["resourceWaits"]}})),
        ],
        "a collector with no beam": [
            without(ZAPPER, of=2),
            without("AvatarMetricReporter"),
            without("ReadyToShootObservation"),
        ],
    },
)
def test_errors_in_play(edits):
    duel(*edits, raises="Intervals|in the group|no state|no component")


@pytest.mark.sweep
def test_two_row_players_do_not_play():
    seen = duel(beside("Avatar", part("DyadicRole", rowPlayer=True)))
    assert seen["INTERACTED_THIS_STEP"] and not seen["interaction"]


@pytest.mark.sweep
def test_a_resource_is_taken_once_and_only_by_an_avatar():
    edits = (
        states_of("Resource", resource_class1_wait={"layer": "logic"}),
        states_of("ReadyToInteractMarker", ready={"contact": "marker"}),
    )
    assert duel(*edits)["collected_resource"] == 4


def test_a_wall_that_is_destroyed():
    wall = part("Destroyable", initialHealth=1, waitState="wall")
    config = yard(FACING_NORTH, beside("BeamBlocker", wall), ascii_map="WW\nPP", count=2)
    play(config, None, "i.", "..", raises="no component Resource")


@pytest.mark.sweep
def test_a_player_that_starts_on_a_resource():
    assert_neither_starts(yard(legend(P=["spawn_point", "resource_class1"])))


@cases(
    "refusal",
    {"nine resources": (with_resources(9), "9 kinds of resource", True)},
    {
        "a ragged matrix": ([matrix(matrix=[[1, 2], [3]])], "a row and a column", False),
        "too few rows": ([matrix(columnPlayerMatrix=[[1, 2]])], "a row and a column", True),
        "a negative freeze": ([rules(freezeOnInteraction=-1)], "must not be negative", False),
        "two beams": ([twice(ZAPPER)], "is listed twice", True),
        "another count": ([rules(numResources=3)], "from 2 to 2", True),
        "an unknown favourite": (tastes(mostTastyResourceClass=3), "the matrix lacks", True),
    },
)
def test_refusals(refusal):
    edits, reason, lua_plays = refusal
    assert_refused(yard(*edits), reason, lua_plays=lua_plays)
