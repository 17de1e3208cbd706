"""Predator and prey, and the stamina that it shares with other levels, on both engines."""

import numpy as np
import pytest
from edited_games import (
    assert_neither_starts,
    assert_refused,
    pictures_only,
    play_for_sprites,
    small_game,
)
from edits import arguments, beside, each_state, legend, part, stamina_bars, top, without

sweep = pytest.mark.sweep

MEADOW = """
!!!!!!!!!
!''''''a!
!'X&XaA'!
!'&X&*#'!
!'A&a#*'!
!'a'A^''!
!!!!!!!!!
"""
PEN = """
!!!!!!!
!XXX&a!
!&a&&#!
!'''''!
!!!!!!!
"""
# Every cell has an acorn, and some are safe.
GROVE = """
!!!!!!!
!GGGGG!
!GSBSG!
!GBXBG!
!GSESG!
!GGGGG!
!!!!!!!
"""
ACORNS = legend(
    G=["tiled_floor", "floor_acorn"],
    S=["safe_grass", "floor_acorn"],
    E=["safe_grass_n_edge", "floor_acorn"],
    B=["tiled_floor", "floor_acorn", "spawn_point_prey"],
)
PACK = ("predator", "prey", "prey", "predator", "prey", "prey")
PAIR = ("predator", "prey")
QUICK = arguments(AvatarRespawn={"framesTillRespawn": 5}, FixedRateRegrow={"regrowRate": 0.2})
NOOP, FORWARD, TURN, INTERACT = 0, 1, 6, 7


def room(ascii_map, *edits, bars=False):
    return small_game("predator_prey__open", ascii_map, ACORNS, QUICK, *edits, stamina_bars(bars))


def habits(seed, predators=(1, 3, 2, 4), prey=(6, 2, 1, 2)):
    """Returns players who rest, walk, turn and interact at these odds."""
    rng = np.random.default_rng(seed)

    def act(env, _):
        odds = [predators if role == "predator" else prey for role in env.roles]
        return [rng.choice([NOOP, FORWARD, TURN, INTERACT], p=np.divide(o, sum(o))) for o in odds]

    return act


def test_predators_eat_and_prey_fend_them_off():
    tiring = arguments(RewardForStaminaLevel={"rewardValue": -0.25, "bands": ["red", "green"]})
    seen = play_for_sprites(
        room(PEN, tiring, bars=True), 200, roles=("predator", *PACK), style=habits(2)
    )
    assert seen["prey_consumed"] and seen["predator_consumed"] and seen["apple_consumed"]
    assert any("Alert" in name for name in seen)


def test_acorns_are_eaten_in_bites_or_lost_with_their_eater():
    tastes = {"collectReward": 0.1, "eatReward": 0.02, "safeAcornConsumptionReward": 0.003}
    config = room(GROVE, arguments(AcornTaste=tastes, AvatarEdible={"groupRadius": 1.5}))
    seen = play_for_sprites(config, 350, roles=(*PAIR, "prey", "prey"), style=habits(1))
    assert seen["acorn_consumed"] > seen["acorn_consumed_safely"] > 0
    assert seen["acorn_collected"] and seen["prey_consumed"]


@pytest.mark.parametrize(
    "company", ["prey", *(pytest.param(each, marks=sweep) for each in ("predator", "avatar"))]
)
def test_company_pays(company):
    distances = {"1": 0.1, "2": -0.03, "10": 0.007}
    taste = beside("Role", part("ProxemicTaste", roleToCount=company, distanceToReward=distances))
    config = room(MEADOW.replace("!", "'"), taste, top(topology="TORUS"))
    assert play_for_sprites(config, 80, roles=PACK, style=habits(2))["any reward"] > 70


@sweep
@pytest.mark.parametrize(
    "edits",
    [
        [arguments(AvatarEatingAnimation={"framesToEatAcorn": 12, "acornReward": 1})],
        [arguments(AvatarEatingAnimation={"framesToEatAcorn": 40}), without("AcornTaste")],
        [arguments(AvatarEdible={"framesToDisplayBeingEaten": 1, "predatorRewardForEating": -3})],
        [arguments(AvatarAnimation={"framesToRaiseArms": 30}, AvatarEdible={"groupRadius": 1})],
        [arguments(InteractEatAcorn={"cooldownTime": -1, "isEating": True})],
        [
            without("AvatarEatingAnimation"),
            arguments(InteractEatAcorn={"cooldownTime": -1, "isEating": True}),
        ],
        [arguments(Stamina={"costlyActions": ["move", "no such control"]})],
        [arguments(RewardForStaminaLevel={"rewardValue": 1})],
        [beside("Role", part("ProxemicTaste", layer="nowhere", distanceToReward=[1.0, 2.0]))],
        [
            beside("Role", part("PeriodicNeed", delay=9.5, reward=-1)),
            beside("Role", part("StaminaModulatedByNeed")),
        ],
    ],
)
def test_options(edits):
    seen = play_for_sprites(
        room(GROVE, *edits), 200, roles=(*PAIR, "prey", "prey"), style=habits(3)
    )
    assert seen["acorn_collected"]


@sweep
def test_avatars_without_a_role_take_no_part():
    edit = without("Role", "AvatarEdible", of=6)
    seen = play_for_sprites(room(MEADOW, edit), 200, roles=PACK, style=habits(4))
    assert seen["prey_consumed"]


def inventories_only_hold_acorns(state):
    state["state"] = state["state"].replace("acorn", "nut")


def a_level_is_missing(state):
    state["state"] = state["state"].replace("level_16", "spare")


STAMINA = ("Stamina", "StaminaObservation", "RewardForStaminaLevel")


@pytest.mark.parametrize(
    "edits",
    [
        [without("AvatarEdible")],
        *(
            pytest.param(edits, marks=sweep)
            for edits in (
                [without("AvatarAnimation")],
                [without("Inventory")],
                [without("AvatarEatingAnimation")],
                [without("Inventory", "InteractEatAcorn", "AvatarEatingAnimation")],
                [each_state("Inventory", inventories_only_hold_acorns)],
            )
        ),
    ],
)
def test_errors_come_in_the_same_frame(edits):
    config = room(GROVE, *edits)
    play_for_sprites(
        config,
        40,
        roles=(*PAIR, "prey", "prey"),
        style=habits(5),
        raises="no component|not there|no state",
    )


@sweep
def test_a_bar_that_lacks_a_level_is_an_error():
    config = room(GROVE, each_state("StaminaBar", a_level_is_missing), bars=True)
    play_for_sprites(config, 12, roles=PAIR, style=habits(5), raises="stamina bar")


@sweep
def test_hunting_and_eating_need_stamina():
    config = room(GROVE, without(*STAMINA))
    play_for_sprites(
        pictures_only(config),
        40,
        roles=(*PAIR, "prey", "prey"),
        style=habits(6),
        raises="no component Stamina",
    )


@sweep
@pytest.mark.parametrize(
    "edit",
    [
        without("InteractEatAcorn", "AvatarEatingAnimation"),
        arguments(Stamina={"maxStamina": 20, "amountRed": 3}),
    ],
)
def test_episodes_that_cannot_start(edit):
    assert_neither_starts(room(GROVE, edit, bars=True), roles=PAIR)


def stamina_class(**changes):
    usual = {"name": "", "greenFreezeTime": 0, "yellowFreezeTime": 0, "redFreezeTime": 0}
    return arguments(Stamina={"classConfig": usual | changes})


def renaming_level(name):
    return each_state(
        "StaminaBar", lambda state: state.update(state=state["state"].replace("level_0", name))
    )


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (arguments(Stamina={"maxStamina": 17}), "1 less than the four amounts"),
        (arguments(Stamina={"maxStamina": 0}), "maxStamina must be above 0"),
        (arguments(Stamina={"amountRed": -1}), "amountRed must not be negative"),
        (stamina_class(decrementRate=0), "decrementRate must be above 0"),
        (stamina_class(decrementRate=2), "decrementRate must be above 0"),
        (stamina_class(redFreezeTime=0.5), "redFreezeTime must be a whole number"),
        *(
            (renaming_level(f"level_{level}"), "for no whole level")
            for level in ("", "0.5", "00", "10000")
        ),
        (arguments(AvatarEdible={"groupRadius": 0}), "groupRadius must be above 0"),
        (arguments(AvatarEatingAnimation={"acornReward": 0}), "acornReward must be above 0"),
        (beside("Role", part("ProxemicTaste", distanceToReward={"far": 1})), "no whole number"),
        (beside("Role", part("PeriodicNeed", delay=0, reward=0)), "delay must be above 0"),
        (without("Role"), "needs a Role"),
        (arguments(FixedRateRegrow={"name": "Regrow"}), "name must be 'FixedRateRegrow'"),
    ],
)
def test_refusals(edit, words):
    assert_refused(room(GROVE, edit, bars="level" in words), words, roles=PAIR[1:])
