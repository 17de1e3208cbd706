"""Flags are taken, dropped, returned and captured alike on both engines."""

import pytest
from both_engines import compare
from edited_games import act_out, assert_neither_starts, assert_refused, small_game
from edits import (
    FACING_NORTH,
    arguments,
    beside,
    change,
    copy_prefab,
    legend,
    part,
    states_of,
    without,
)

NAME = "paintball__capture_the_flag"
TWO = ["default"] * 2
FIELD = "\nPF,,GQ\n,,,,,I\n"
RAID = "rrrrlll"  # Red fetches the blue flag, and brings it home.
TASTES = {
    "defaultTeamReward": 3,
    "rewardForZapping": 0.125,
    "extraRewardForZappingFlagCarrier": 1,
    "rewardForReturningFlag": 0.5,
    "rewardForPickingUpOpposingFlag": 0.25,
}


def extra_team(team, char):
    """Returns edits that make a character stand for another team's flag."""
    flag, tile = f"flag_{team}", f"home_{team}"
    return [
        copy_prefab("flag_red", flag),
        change(flag, Flag={"team": team}),
        copy_prefab("home_tile_red", tile),
        change(tile, HomeTile={"team": team}),
        legend(**{char: ["ground", flag, tile]}),
    ]


def lone_spawn(player, char):
    return [
        copy_prefab("spawn_point_red", "lone"),
        states_of("lone", playerSpawnPoint={"groups": ["lone"]}),
        change(player + 1, Avatar={"spawnGroup": "lone"}),
        legend(**{char: ["lone"]}),
    ]


def test_each_team_captures_a_flag():
    config = small_game(NAME, FIELD, FACING_NORTH, arguments(Taste=TASTES))
    seen, rewards = act_out(config, RAID + "l", "." * 8 + "llllrrr.")
    assert seen["flag_picked_up"] == seen["flag_captured"] == 2
    assert [each for each in rewards if any(each)] == [[0.25, 0], [3, -3], [0, 0.25], [-3, 3]]


def test_a_carrier_is_zapped_and_the_flag_returned():
    config = small_game(
        NAME, FIELD, FACING_NORTH, arguments(Taste=TASTES, ZappedByColor={"framesTillRespawn": 6})
    )
    seen, rewards = act_out(config, "rrrrl", "....<1..1ff.......")
    assert seen["zapped_flag_carrier"] == seen["flag_returned"] == 1
    assert [each for each in rewards if any(each)] == [[0.25, 0], [0, 1.125], [0, 0.5]]


def test_nobody_scores_while_both_flags_are_away():
    seen, _ = act_out(small_game(NAME, FIELD, FACING_NORTH), "rrrrlll.", "lblllfb")
    assert seen["flag_picked_up"] == 2
    assert not seen["flag_captured"]


def test_a_flag_whose_home_is_taken_is_returned_again_and_again():
    config = small_game(
        NAME, "\nPF\nRQ\nXI\n", FACING_NORTH, legend(X=["ground", "flag_red"]), legend(R=["ground"])
    )
    assert act_out(config, "bb.f.", "")[0]["flag_returned"] > 200


def test_a_carrier_who_is_not_counted_as_alive_comes_back_with_the_flag():
    config = small_game(
        NAME,
        FIELD,
        FACING_NORTH,
        arguments(
            Avatar={"additionalLiveStates": []},
            ZappedByColor={"framesTillRespawn": 2, "healthRegenerationRate": 0},
        ),
    )
    seen, _ = act_out(config, "rrrrl", "....<1..1......")
    assert seen["zapped_flag_carrier"] == 1


def test_a_third_team_with_only_a_home_and_a_player_without_a_team():
    edits = [*extra_team("amber", "A"), legend(A=["home_amber"]), without("TeamMember", of=3)]
    config = small_game(
        NAME, "\nPF,,GQ\nWWWWWW\nAXIWWQ\n", FACING_NORTH, *edits, *lone_spawn(2, "X")
    )
    seen, rewards = act_out(config, RAID, "", "", "")
    assert seen["flag_captured"] == 1
    assert [1, -1, 0, -1] in rewards


@pytest.mark.parametrize(
    ("ascii_map", "edits", "scripts"),
    [
        pytest.param(FIELD, [without("Taste", of=1)], ["r", ""], id="no taste"),
        pytest.param(FIELD, [without("TeamMember", of=1)], ["r", ""], id="no team"),
        pytest.param(FIELD, [without("Taste", of=2)], [RAID, ""], id="the loser has no taste"),
        pytest.param(FIELD, [legend(F=["flag_red"])], ["r", ""], id="no home"),
        pytest.param("\nPF,,GQA\n", extra_team("amber", "A"), [RAID, ""], id="no players"),
        pytest.param(
            "\nXI\nPW\n",
            [without("TeamMember", of=2), *lone_spawn(1, "X")],
            ["1..1", ""],
            id="the target has no team",
        ),
    ],
)
def test_errors(ascii_map, edits, scripts):
    act_out(
        small_game(NAME, ascii_map, FACING_NORTH, *edits), *scripts, raises="no component|the team"
    )


def test_a_flag_ignores_what_is_no_player():
    config = small_game(
        NAME, FIELD, FACING_NORTH, states_of("home_tile_red", inert={"contact": "tile"})
    )
    assert act_out(config, RAID, "")[0]["flag_captured"] == 1


def test_a_lamp_has_no_state_for_three_flags_at_home():
    config = small_game(NAME, "\nPF,,GQAI\n", FACING_NORTH, *extra_team("amber", "A"))
    assert_neither_starts(config, "no state", roles=TWO)


def test_a_player_cannot_start_on_a_flag():
    config = small_game(NAME, FIELD, FACING_NORTH, legend(P=["spawn_point_red", "flag_blue"]))
    assert_neither_starts(config, "still being placed", roles=TWO)


def test_refusals():
    assert_refused(
        small_game(NAME, FIELD, FACING_NORTH, arguments(Taste={"defaultTeamReward": -1})),
        "not be negative",
        roles=TWO,
    )
    assert_refused(
        small_game(NAME, FIELD, FACING_NORTH, without("FlagManager", of="scene")),
        "FlagManager",
        roles=TWO,
    )
    homes = [beside("home_tile_red", part("HomeTile", team=team)) for team in "abcdefg"]
    assert_refused(small_game(NAME, FIELD, FACING_NORTH, *homes), "teams", roles=TWO)


@pytest.mark.sweep
@pytest.mark.parametrize("players", [2, 8])
def test_a_crowded_field(players):
    config = small_game(
        NAME,
        "\nPP,H,QQ\n,F,,,G,\nPP,I,QQ\n",
        FACING_NORTH,
        arguments(
            Taste=TASTES, ZappedByColor={"framesTillRespawn": 4, "healthRegenerationRate": 0.3}
        ),
    )
    seen = compare(config, 2000, style="random", roles=["default"] * players)
    assert all(seen[event] for event in ("flag_picked_up", "flag_returned", "zapped_flag_carrier"))
