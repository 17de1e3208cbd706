"""The hill is taken, held and lost alike on both engines."""

import itertools

import pytest
from both_engines import compare
from staging import act_out, add, assert_refused, change, legend, remove, restate, staged

NAME = "paintball__king_of_the_hill"
# A wide shot from either end reaches three of the hill's five squares, and a long one all.
RIDGE = "\nQI\nGW\nGW\nGW\nGW\nGW\nPW\n"
GUNS = {"cooldownTime": 0, "secondaryBeamCooldownTime": 0, "secondaryBeamLength": 5}
# Red takes the hill, and blue breaks its hold and then takes it.
CONTEST = ["2", ">>1..2.."]


def ridge(*edits, **changes):
    return staged(NAME, RIDGE, *edits, ColorZapper=GUNS, **changes)


def phases(rewards):
    return [each for each, _ in itertools.groupby(rewards)]


def test_the_hill_is_taken_and_lost():
    seen, rewards = act_out(ridge(), *CONTEST)
    assert seen["hill_captured"] == 2
    assert phases(rewards) == [[0, 0], [1, -1], [0, 0], [-1, 1]]


def test_players_without_tastes_or_deaf_to_the_hill():
    config = ridge(remove(0, "Taste"), Taste={"zeroMainReward": True})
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
        change(prefab, "GroundOrHill", name="GroundOrHill")(settings)


@pytest.mark.parametrize(
    "edits",
    [
        [without_name],
        [remove("ground", "GroundOrHill"), add("ground", "Ground", teamNames=["red", "blue"])],
    ],
)
def test_other_kinds_of_floor(edits):
    config = ridge(*edits, ZappedByColor={"healthRegenerationRate": 1})
    assert act_out(config, "21f1..", ">>1..2..")[0]["hill_captured"] == 3


def test_a_hill_that_is_cleaned_belongs_to_nobody():
    fades = {"gameFramesPerAnimationFrame": 3, "loop": False}
    config = ridge(
        add("hill", "Animation", states=["red", "clean"], **fades),
        restate("hill", "uncontrolled", layer="alternateLogic"),
    )
    seen, rewards = act_out(config, "2.......", "")
    assert seen["hill_captured"] == 2
    assert phases(rewards) == [[0, 0], [1, -1], [0, 0]]


@pytest.mark.parametrize(
    ("edits", "script"),
    [
        pytest.param([change(1, "TeamMember", team="red")], "2.", id="no blue player"),
        pytest.param([remove(1, "TeamMember")], "2.", id="the blue player has no team"),
        pytest.param([remove(0, "TeamMember")], "2", id="the painter has no team"),
        pytest.param(
            [remove(0, "TeamMember"), legend("G", "indicator")], "fff11", id="nor has the zapper"
        ),
    ],
)
def test_errors(edits, script):
    assert act_out(ridge(*edits), script, "")[0]["LuaError"] == 1


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (change("scene", "HillManager", percentToCapture=50), "from 51 to 100"),
        (change("scene", "HillManager", percentToCapture=101), "from 51 to 100"),
        (change(0, "Taste", minFramesBetweenHillRewards=-1), "must not be negative"),
        (change("hill", "GroundOrHill", name="Hill"), "'GroundOrHill' or 'Ground'"),
        (add("hill", "Ground", teamNames=["red"]), "beside a Ground"),
    ],
)
def test_refusals(edit, reason):
    assert_refused(ridge(edit), reason, 2)


@pytest.mark.sweep
@pytest.mark.parametrize("mode", ["control_hill", "paint_hill", "zap_while_in_control"])
def test_a_crowded_hill(mode):
    config = staged(
        NAME,
        "\nPP,D,QQ\n,,GGG,,\nIHGGGH,\nQ,,,,,P\n",
        Taste={"mode": mode, "rewardAmount": 0.3, "minFramesBetweenHillRewards": 3},
        HillManager={"percentToCapture": 60, "rewardPerStepInControl": 0.7},
        ZappedByColor={"framesTillRespawn": 4},
    )
    seen = compare(config, 1200, roles=["default"] * 6)
    assert seen["hill_captured"] > 10
    assert seen["zap"] > 10
