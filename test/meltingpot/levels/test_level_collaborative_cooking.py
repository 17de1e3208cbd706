"""Collaborative Cooking on the native engine, against its Lua."""

import pytest
from edited_games import assert_neither_starts, assert_refused, cases, game, play, with_control
from edits import (
    FACING_NORTH,
    arguments,
    change,
    control_spec,
    kwargs,
    listed,
    owners,
    part,
    report,
    states_of,
    thing,
    top,
    without,
    zapper,
)

# The first cook has tomatoes to the west, the pot north, dishes east and the hatch south.
CELL = """
#C#
OPD
#T#
"""
KITCHEN = """
#COD#
OPPPC
CPPPO
#TOD#
"""
FILL = "<i.>i." * 3
SERVE = ">i. <i. >>i."
METRICS = report("AvatarCumulants", "addedIngredientToCookingPot", "collectedSoupFromCookingPot")


def timed(frames):
    return arguments(CookingPot={"cookingTime": frames})


def kitchen(*edits, ascii_map=CELL, count=1, **fields):
    name = "collaborative_cooking__cramped"
    return game(name, ascii_map, FACING_NORTH, *edits, count=count, **fields)


def test_a_soup_is_delivered():
    early = "> i. < i. >> i. <<"  # A dish is no use yet, to the pot or the hatch.
    script = FILL + early + "." * 12 + "i. >>i. <<" + FILL
    seen = play(kitchen(METRICS, cooking_pot_pseudoreward=1.0), None, script)
    assert seen["receiver_accepted_item"] == seen["cooked_food_collected_from_pot"] == 1
    assert seen["item_dropped_into_pot"] == 6 and seen["reward", 20] == 1 and seen["reward", 1] == 7
    assert seen["addedIngredientToCookingPot"] and seen["collectedSoupFromCookingPot"]


@cases("shared", {"shared": True, "own": False}, {})
def test_who_is_paid(shared):
    def apart(settings):
        change(2, Avatar={"spawnGroup": "corner"})(settings)
        listed(thing("corner", {"corner": {"groups": ["corner"]}}, position=(3, 0)))(settings)

    overrides = {
        "delivery_location": {"Receiver": {"globalReward": shared, "reward": 0.3}},
        "cooking_pot": {"CookingPot": {"cookingTime": 0}},
    }
    config = kitchen(apart, without("AvatarCumulants"), ascii_map="#C#x\nOPD\n#T#", count=2)
    seen = play(config, None, FILL + SERVE, "", prefab_overrides=overrides)
    assert seen["reward", 0.3] == 1 + shared


def test_a_full_pot_takes_no_more():
    seen = play(kitchen(timed(2)), None, FILL + "<i.>i. ...i.")
    assert seen["item_dropped_into_pot"] == 3


@cases("turns", {"one way": "<>", "the other": "><"}, {})
def test_two_cooks_reach_for_one_counter(turns):
    endless = arguments(InteractBeam={"cooldownTime": 0}, Container={"infinite": True})
    config = kitchen(endless, ascii_map="OxO\nP#P", count=2)
    play(config, None, *(f"i{turn}iiiiii" for turn in turns))


@pytest.mark.sweep
def test_an_inventory_on_the_floor():
    loose = part("Inventory", playerIndex=-1, emptyState="empty", waitState="empty")
    config = kitchen(listed(thing("loose", {"empty": {}}, loose)), ascii_map="x#\nPO")
    play(config, None, "i>i")


@cases("turn", {}, {"pot": ".", "counter": "<", "hatch": ">>"})
def test_a_beam_from_somebody_who_is_no_cook(turn):
    def dismiss(settings):
        empty_handed(settings)
        without("InteractBeam")(settings)

    config = with_control(
        kitchen(dismiss, zapper(beamRadius=0), control_spec("fireZap")), "fireZap"
    )
    play(config, None, turn + "z", raises="no component InteractBeam")


@cases(
    "edits",
    {"quick soup": [timed(2)]},
    {
        "no cooldown": [timed(1), arguments(InteractBeam={"cooldownTime": 0})],
        "long cooldown": [arguments(InteractBeam={"cooldownTime": 4})],
        "finite dispensers": [arguments(Container={"infinite": False})],
        "endless counters": [timed(1), arguments(Container={"infinite": True})],
        "stocked counters": [timed(1), arguments(Container={"startingItem": "tomato"})],
        "raw tomatoes wanted": [arguments(Receiver={"acceptedItems": "tomato"})],
        "nothing wanted": [arguments(Receiver={"acceptedItems": "empty"})],
        "air as an ingredient": [
            timed(1),
            arguments(CookingPot={"acceptedItems": ["empty", "tomato"]}),
        ],
        "slow bar": [timed(5), arguments(LoadingBarVisualiser={"totalTime": 33.3})],
        "half speed": [arguments(Avatar={"speed": 0.5})],
    },
)
def test_a_crowded_kitchen(edits):
    config = kitchen(METRICS, *edits, ascii_map=KITCHEN, count=3)
    assert play(config, 200, style="scripted")["item_dropped_into_pot"]


@pytest.mark.sweep
def test_a_negative_cooldown_disarms_the_cook():
    config = kitchen(arguments(InteractBeam={"cooldownTime": -1}))
    assert not play(config, None, FILL)["item_dropped_into_pot"]


@pytest.mark.sweep
def test_a_torus_with_nine_cooks():
    edits = timed(1), top(topology="TORUS"), arguments(Receiver={"acceptedItems": "empty"})
    config = kitchen(*edits, ascii_map="PPOPT\nPCPDP\nP#PTP", count=9)
    assert play(config, 40, style="random")["receiver_accepted_item"]


@pytest.mark.sweep
def test_a_zapped_cook_leaves_its_dish_behind():
    edits = zapper(), control_spec("fireZap")
    config = with_control(kitchen(*edits, ascii_map=KITCHEN, count=3), "fireZap")
    assert play(config, 150, style="random")["zap"]


def test_the_defaults():
    def bare(settings):
        for component, kept in {"CookingPot": ["customStateNames"], "Receiver": []}.items():
            given = kwargs(owners(settings, component)[0], component)
            for key in given.keys() - kept:
                del given[key]

    loose = thing("bar", {"bar": {}}, part("LoadingBarVisualiser", customStateNames=["bar"]))
    config = kitchen(bare, listed(loose), ascii_map="xC#\nOPD\n#T#")
    seen = play(config, None, FILL + "." * 20 + SERVE)
    assert seen["cooked_food_collected_from_pot"] and not seen["receiver_accepted_item"]


def no_shelves(settings):
    objects = settings["simulation"]["gameObjects"]
    objects[:] = [o for o in objects if (kwargs(o, "Inventory") or {}).get("playerIndex") != -1]


def empty_handed(settings):
    objects = settings["simulation"]["gameObjects"]
    objects[:] = [o for o in objects if (kwargs(o, "Inventory") or {}).get("playerIndex") != 1]


@cases(
    "error",
    {
        "the bar runs over": ([timed(30)], FILL + "." * 24),
        "a counter with no inventory": ([no_shelves], "<i."),
        "a cook with no inventory": ([empty_handed], "i. <i. >>i."),
    },
    {
        "it is never done": ([timed(2.5)], FILL + "." * 24),
        "no picture of the dish": ([states_of("Inventory", dish_offset=None)], ">i."),
        "no picture of the pot": ([arguments(CookingPot={"acceptedItems": ["dish"]})], ">i.<i."),
        "nobody to pay": (
            [
                arguments(Receiver={"acceptedItems": "empty"}),
                states_of("Avatar", player1={"groups": None}),
            ],
            ">>i.",
        ),
    },
)
def test_errors_in_play(error):
    edits, script = error
    play(kitchen(*edits), None, script, raises="totalTime|no component|no state|in the group")


@cases(
    "edit",
    {"an inventory with no counter": without("Container")},
    {
        "a bar with no pot": without("CookingPot"),
        "a cook with no beam": without("InteractBeam"),
        "an unknown item": arguments(Container={"startingItem": "onion"}),
    },
)
def test_what_cannot_start(edit):
    assert_neither_starts(kitchen(edit))


@cases(
    "refusal",
    {"a pattern": (arguments(CookingPot={"acceptedItems": ["to.ato"]}), "punctuation", True)},
    {
        "an odd item": (states_of("Inventory", a_offset_b={}), "'_offset' in its name", True),
        "no time": (arguments(LoadingBarVisualiser={"totalTime": 0}), "must be above 0", False),
        "a list": (arguments(Receiver={"acceptedItems": ["soup"]}), "must be text", True),
    },
)
def test_refusals(refusal):
    edit, reason, lua_plays = refusal
    assert_refused(kitchen(edit), reason, lua_plays=lua_plays)
