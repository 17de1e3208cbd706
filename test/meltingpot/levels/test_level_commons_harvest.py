"""Commons Harvest on the native engine, against its Lua."""

import pytest
from edited_games import assert_neither_starts, assert_refused, cases, game, play
from edits import (
    FACING_NORTH,
    arguments,
    change,
    choice,
    kwargs,
    legend,
    prefabs,
    stack,
    states_of,
    thing,
    top,
    twice,
    without,
)

ORCHARD = """
WWWWWWWW
WAAAQAAW
WAAPAAAW
WQAAAPAW
WAAAAAPW
WWWWWWWW
"""
FIELD = "\n".join(["QAAAAAAAAAAQ", *["AAAAAAAAAAAA"] * 4, "PAAAAPPAAAAP"])
QUICK_RETURN = arguments(Zapper={"framesTillRespawn": 3})


def regrow(**changes):
    return arguments(DensityRegrow=changes)


def orchard(*edits, ascii_map=ORCHARD, count=3, name="commons_harvest__open"):
    lush = regrow(regrowthProbabilities=[0.02, 0.05, 0.1, 0.3])
    return game(name, ascii_map, lush, QUICK_RETURN, *edits, count=count)


def starting(state):
    def edit(settings):
        kwargs(settings["simulation"]["prefabs"]["apple"], "StateManager")["initialState"] = state

    return edit


def waits(count):
    """The states that a larger radius needs."""
    config = {"layer": "logic", "sprite": "AppleWait"}
    states = {f"appleWait_{i}": {**config, "groups": [f"waits_{i}"]} for i in range(count)}
    return states_of("DensityRegrow", **states)


def test_apples_are_eaten_and_players_zapped():
    seen = play(orchard(), 150)
    assert seen["edible_consumed"] > 20 and seen["zap"] and seen["READY_TO_SHOOT"]


def test_a_bare_patch_dries_out_for_good():
    config = orchard(
        FACING_NORTH, regrow(regrowthProbabilities=[0, 1]), ascii_map="WAW\nWQW", count=1
    )
    assert play(config, None, "fb....fb..f")["edible_consumed"] == 1


@cases(
    "edits",
    {
        "fractional radius": [regrow(radius=1.5)],
        "not under players": [regrow(canRegrowIfOccupied=False, regrowthProbabilities=[0.8])],
    },
    {
        "radius 0": [regrow(radius=0)],
        "radius below 1": [regrow(radius=0.7)],
        "radius 3.2": [regrow(radius=3.2), waits(34)],
        "certain": [regrow(regrowthProbabilities=[1])],
        "never": [regrow(regrowthProbabilities=[0])],
        "rates out of range": [regrow(regrowthProbabilities=[-1, 0.5, 2])],
        "more rates than counts": [regrow(radius=1, regrowthProbabilities=[0.1] * 20)],
        "random cells": [legend(A=choice("floor", stack("grass", "apple"), "wall"))],
        "eaten off the grid": [states_of("DensityRegrow", appleWait={"layer": None})],
        "starts eaten": [starting("appleWait")],
    },
)
def test_regrowth(edits):
    assert play(orchard(*edits), 100, style="biased")["edible_consumed"]


@pytest.mark.sweep
def test_live_apples_on_the_waiting_layer_are_miscounted():
    config = orchard(states_of("DensityRegrow", apple={"layer": "logic"}))
    play(config, 100, style="biased", raises="count of an apple's neighbours")


@pytest.mark.sweep
def test_many_waiting_apples_at_a_high_rate():
    edits = starting("appleWait_0"), regrow(radius=0, regrowthProbabilities=[0.4])
    seen = play(orchard(*edits, top(maxEpisodeLengthFrames=6), ascii_map=FIELD), 24)
    assert seen["ending"] >= 3


@cases("ascii_map", {"tiny": "AQ\nAP\nAA"}, {"one row": "AQAPA", "wide": FIELD})
def test_neighbours_on_a_torus(ascii_map):
    config = orchard(top(topology="TORUS"), ascii_map=ascii_map, count=1)
    assert play(config, 80, style="biased")["edible_consumed"] > 3


@cases("count", {}, {"one": 1, "twelve": 12})
def test_player_counts(count):
    config = orchard(ascii_map=FIELD + "\nPPPPPPPPPPPP", count=count)
    assert play(config, 60, style="biased")["edible_consumed"]


def test_the_partners_floor_punishes_one_role():
    config = orchard(
        change(1, Role={"role": "putative_cooperator"}),
        without("Role", of=3),
        ascii_map="IQIA\nAIQI\nIPIP",
        name="commons_harvest__partnership",
    )
    seen = play(config, 80, style="biased")
    assert seen["triggered_role_based_reward_tile"] and seen["reward", -10]


@cases("name", {}, {"closed": "commons_harvest__closed", "open": "commons_harvest__open"})
def test_prefab_overrides(name):
    apple = {"Edible": {"rewardForEating": 0.25}, "DensityRegrow": {"regrowthProbabilities": [0.5]}}
    seen = play(orchard(name=name), 50, prefab_overrides={"apple": apple}, style="biased")
    assert seen["reward", 0.25]


@cases(
    "edit",
    {
        "no grass": legend(A="apple"),
        "no state for the count": regrow(waitState="gone"),
    },
    {
        "floor that cannot dry": legend(A=["floor", "apple"]),
        "eaten where it is not counted": states_of("DensityRegrow", apple={"layer": "overlay"}),
    },
)
def test_errors_in_play(edit):
    play(orchard(edit), 40, style="biased", raises="not there|no state|neighbours")


@pytest.mark.sweep
def test_another_object_on_the_waiting_layer():
    other = prefabs(thing("other", {"other": {"layer": "logic"}}))
    assert_neither_starts(orchard(other, legend(W="other")))


@cases(
    "refusal",
    {"too few states": (regrow(radius=3), "needs the state 'appleWait_14'", False)},
    {
        "negative radius": (regrow(radius=-1), "radius must be from 0 to 16", False),
        "huge radius": (regrow(radius=17), "radius must be from 0 to 16", False),
        "twice": (twice("DensityRegrow"), "is listed twice", True),
        "no counts": (without("Neighborhoods"), "needs a Neighborhoods in the scene", False),
    },
)
def test_refusals(refusal):
    edit, reason, lua_plays = refusal
    assert_refused(orchard(edit), reason, lua_plays=lua_plays)
