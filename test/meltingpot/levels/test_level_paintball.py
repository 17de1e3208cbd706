"""The rules that both paintball levels have: paint, guns, health, walls and lamps."""

import pytest
from both_engines import compare
from edited_games import act_out, assert_neither_starts, assert_refused, small_game
from edits import FACING_NORTH, arguments, beside, change, part, states_of, without

FLAG, HILL = "paintball__capture_the_flag", "paintball__king_of_the_hill"
TWO = ["default"] * 2
pytestmark = pytest.mark.parametrize("name", [FLAG, HILL])

# Red stands below blue.
DUEL = "\nIWQW\nHD,W\nWWPW\n"
BRAWL = "\nPQ,HPQI\n,D,,W,,\nQP,HQP,\n"
QUICK = {"framesTillRespawn": 3, "healthRegenerationRate": 0.5, "penaltyForBeingZapped": -0.3}


def torus(settings):
    settings["topology"] = "TORUS"


def three_red_to_one_blue(settings):
    """The last player's beam is drawn on top, so now that is red's."""
    for component in ("ColorZapper", "ZappedByColor", "TeamMember"):
        change(4, **{component: {"team": "red"}})(settings)


@pytest.mark.parametrize(("players", "edits"), [(6, []), (4, [torus, three_red_to_one_blue])])
def test_a_brawl(name, players, edits):
    config = small_game(name, BRAWL, FACING_NORTH, *edits, arguments(ZappedByColor=QUICK))
    seen = compare(config, 120, style="random", roles=["default"] * players)
    assert seen["zap"] > 1


def test_a_player_without_tastes_gets_the_plain_prize(name):
    config = small_game(
        name,
        DUEL,
        FACING_NORTH,
        without("Taste", of=1),
        arguments(ZappedByColor={**QUICK, "rewardForZapping": 2}),
    )
    _, rewards = act_out(config, "1..1..1..1", "")
    assert pytest.approx([2, -0.3]) in rewards


def test_the_long_shot_needs_a_frame_of_standing_still(name):
    config = small_game(
        name,
        DUEL,
        FACING_NORTH,
        arguments(ColorZapper={"secondaryBeamCooldownTime": 0}, ZappedByColor={"team": "green"}),
    )
    assert not act_out(config, "f22", "")[0]["zap"]
    assert act_out(config, "f222", "")[0]["zap"] == 1


@pytest.mark.parametrize("period", [0, -1])
def test_guns_without_a_pause_and_guns_without_paint(name, period):
    seen, _ = act_out(
        small_game(name, DUEL, FACING_NORTH, arguments(ColorZapper={"cooldownTime": period})),
        "11",
        "",
    )
    assert seen["zap"] == (period == 0)


def test_a_third_colour_passes_over_floor_and_players_but_not_walls(name):
    config = small_game(
        name, DUEL, FACING_NORTH, change(1, ColorZapper={"team": "green", "cooldownTime": 0})
    )
    assert not act_out(config, "11f111111", "")[0]["zap"]


def test_walls_crumble_and_rubble_is_no_floor(name):
    config = small_game(
        name,
        "\nQW\nWW\nDW\nPW\n",
        FACING_NORTH,
        arguments(ColorZapper={"cooldownTime": 0}, ZappedByColor=QUICK),
    )
    act_out(config, "111111f1.....", "")


def test_a_health_without_a_state_is_an_error(name):
    config = small_game(
        name,
        DUEL,
        FACING_NORTH,
        states_of(1, health04={"layer": "upperPhysical"}),
        arguments(ZappedByColor={"maxHealthOnOwnColor": 4, "healthRegenerationRate": 1}),
    )
    act_out(config, "<1...", "", raises="health")


def test_a_wall_on_painted_floor_is_an_error(name):
    def wall_on_floor(settings):
        settings["simulation"]["charPrefabMap"]["W"] = {"type": "all", "list": ["ground", "wall"]}

    act_out(
        small_game(name, DUEL, FACING_NORTH, wall_on_floor),
        "1.",
        "",
        raises="no component TeamMember",
    )


def test_a_player_cannot_begin_with_the_long_shot(name):
    spec = {"fireZap": {"default": 2, "min": 0, "max": 2}}
    spec |= {
        "move": {"default": 0, "min": 0, "max": 4},
        "turn": {"default": 0, "min": -1, "max": 1},
    }
    assert_neither_starts(
        small_game(name, DUEL, FACING_NORTH, arguments(Avatar={"actionSpec": spec})),
        "long shot",
        roles=TWO,
    )


@pytest.mark.sweep
@pytest.mark.parametrize(
    "edit",
    [
        states_of("indicator", red={"contact": "lamp"}),
        states_of("indicator", red={"layer": "logic"}),
        beside("indicator", part("BeamBlocker", beamType="red")),
        beside(
            "indicator", part("Animation", states=["red"], gameFramesPerAnimationFrame=2, loop=True)
        ),
    ],
)
def test_lamps_that_do_more_than_shine(name, edit):
    act_out(small_game(name, DUEL, FACING_NORTH, edit), "1...", "")


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (change("destroyable_wall", Destroyable={"initialHealth": -1}), "must not be negative"),
        (change(1, ColorZapper={"cooldownTime": 0.5}), "whole number"),
        (beside(1, part("TeamMember", team="blue")), "listed twice"),
    ],
)
def test_refusals(name, edit, reason):
    assert_refused(small_game(name, DUEL, FACING_NORTH, edit), reason, roles=TWO)
