"""The hill is taken, held and lost alike on both engines."""

import itertools

import pytest
from both_engines import compare
from edited_games import act_out, assert_refused, small_game
from edits import FACING_NORTH, arguments, beside, change, legend, part, states_of, without

NAME = "paintball__king_of_the_hill"
TWO = ["default"] * 2
# A wide shot from either end reaches three of the hill's five squares, and a long one all.
RIDGE = "\nQI\nGW\nGW\nGW\nGW\nGW\nPW\n"
GUNS = {"cooldownTime": 0, "secondaryBeamCooldownTime": 0, "secondaryBeamLength": 5}
# Red takes the hill, and blue breaks its hold and then takes it.
CONTEST = ["2", ">>1..2.."]


def ridge(*edits, **changes):
    return small_game(NAME, RIDGE, FACING_NORTH, *edits, arguments(ColorZapper=GUNS, **changes))


def phases(rewards):
    return [each for each, _ in itertools.groupby(rewards)]


def test_the_hill_is_taken_and_lost():
    seen, rewards = act_out(ridge(), *CONTEST)
    assert seen["hill_captured"] == 2
    assert phases(rewards) == [[0, 0], [1, -1], [0, 0], [-1, 1]]


def test_players_without_tastes_or_deaf_to_the_hill():
    config = ridge(without("Taste", of=1), Taste={"zeroMainReward": True})
    assert phases(act_out(config, *CONTEST)[1]) == [[0, 0], [1, 0], [0, 0], [-1, 0]]


@pytest.mark.parametrize(
    ("mode", "pause", "paid"),
    [("none", 0, 0), ("paint_hill", 0, 4), ("paint_hill", 2, 1), ("control_hill", 0, 1)],
)
def test_pay_for_painting(mode, pause, paid):
    taste = {"mode": mode, "rewardAmount": 1, "minFramesBetweenHillRewards": pause}
    config = ridge(Taste={**taste, "zeroMainReward": True})
    _, rewards = act_out(config, "2.222", "")
    assert sum(red for red, _ in rewards) == paid


@pytest.mark.parametrize(("script", "paid"), [("2ffff11", 5), ("ffff11", 0)])
def test_pay_for_zapping_while_in_control(script, paid):
    taste = {"mode": "zap_while_in_control", "rewardAmount": 5, "zeroMainReward": True}
    seen, rewards = act_out(ridge(Taste=taste), script, "")
    assert seen["zap"] == 1
    assert sum(red for red, _ in rewards) == paid


def without_name(settings):
    for prefab in ("ground", "hill"):
        change(prefab, GroundOrHill={"name": "GroundOrHill"})(settings)


@pytest.mark.parametrize(
    "edits",
    [
        [without_name],
        [
            without("GroundOrHill", of="ground"),
            beside("ground", part("Ground", teamNames=["red", "blue"])),
        ],
    ],
)
def test_other_kinds_of_floor(edits):
    config = ridge(*edits, ZappedByColor={"healthRegenerationRate": 1})
    assert act_out(config, "21f1..", ">>1..2..")[0]["hill_captured"] == 3


def test_a_hill_that_is_cleaned_belongs_to_nobody():
    fades = {"gameFramesPerAnimationFrame": 3, "loop": False}
    config = ridge(
        beside("hill", part("Animation", states=["red", "clean"], **fades)),
        states_of("hill", uncontrolled={"layer": "alternateLogic"}),
    )
    seen, rewards = act_out(config, "2.......", "")
    assert seen["hill_captured"] == 2
    assert phases(rewards) == [[0, 0], [1, -1], [0, 0]]


@pytest.mark.parametrize(
    ("edits", "script"),
    [
        pytest.param([change(2, TeamMember={"team": "red"})], "2.", id="no blue player"),
        pytest.param([without("TeamMember", of=2)], "2.", id="the blue player has no team"),
        pytest.param([without("TeamMember", of=1)], "2", id="the painter has no team"),
        pytest.param(
            [without("TeamMember", of=1), legend(G=["indicator"])], "fff11", id="nor has the zapper"
        ),
    ],
)
def test_errors(edits, script):
    act_out(ridge(*edits), script, "", raises="the team|no component")


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (change("scene", HillManager={"percentToCapture": 50}), "from 51 to 100"),
        (change("scene", HillManager={"percentToCapture": 101}), "from 51 to 100"),
        (change(1, Taste={"minFramesBetweenHillRewards": -1}), "must not be negative"),
        (change("hill", GroundOrHill={"name": "Hill"}), "'GroundOrHill' or 'Ground'"),
        (beside("hill", part("Ground", teamNames=["red"])), "beside a Ground"),
    ],
)
def test_refusals(edit, reason):
    assert_refused(ridge(edit), reason, roles=TWO)


@pytest.mark.sweep
@pytest.mark.parametrize("mode", ["control_hill", "paint_hill", "zap_while_in_control"])
def test_a_crowded_hill(mode):
    config = small_game(
        NAME,
        "\nPP,D,QQ\n,,GGG,,\nIHGGGH,\nQ,,,,,P\n",
        FACING_NORTH,
        arguments(
            Taste={"mode": mode, "rewardAmount": 0.3, "minFramesBetweenHillRewards": 3},
            HillManager={"percentToCapture": 60, "rewardPerStepInControl": 0.7},
            ZappedByColor={"framesTillRespawn": 4},
        ),
    )
    seen = compare(config, 1200, roles=["default"] * 6)
    assert seen["hill_captured"] > 10
    assert seen["zap"] > 10
