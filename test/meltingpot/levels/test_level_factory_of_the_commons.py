"""The factory of the commons on both engines."""

import numpy as np
import pytest
from edited_games import assert_refused, play_for_sprites, small_game, with_control
from edits import (
    FACING_NORTH,
    arguments,
    components,
    each_state,
    legend,
    stamina_bars,
    top,
    without,
    zapper,
)

sweep = pytest.mark.sweep

LEGEND = legend(
    # Spare products lie everywhere.
    F=["tiled_floor", "apple", "blue_cube_wait", "pink_cube", "banana"],
    S=["tiled_floor", "apple", "spawn_point"],
    P=["tiled_floor", "apple", "pink_cube_live"],
    B=["tiled_floor", "apple", "banana_live"],
    # A mouth that is fed at once.
    M=["tiled_floor", "hopper_mouth", "blue_cube_live"],
    # Signs.
    w=["tiled_floor", "hopper_body", "hopper_indicator"],
    p=["tiled_floor", "hopper_body", "hopper_indicator_pink_cube"],
    b=["tiled_floor", "hopper_body", "hopper_indicator_banana"],
    # Dispensers, and their belts.
    k=["tiled_floor", "dispenser_body", "dispenser_indicator_pink_cube"],
    n=["tiled_floor", "dispenser_body", "dispenser_indicator_banana_cube"],
    K=["tiled_floor", "dispenser_belt", "pink_cube_dispensing_animation"],
    Y=["tiled_floor", "dispenser_belt", "banana_cube_dispensing_animation"],
)
TIRELESS = arguments(
    Stamina={
        "classConfig": {"name": "", "greenFreezeTime": 0, "yellowFreezeTime": 0, "redFreezeTime": 0}
    }
)
NOOP, FORWARD, BACKWARD, LEFT, RIGHT, TURN_LEFT, TURN_RIGHT, _, GRASP, HOLD, SHOVE, PULL = range(12)


def with_live_products(settings):
    prefabs = settings["simulation"]["prefabs"]
    for name in ("pink_cube", "banana"):
        first, *rest = prefabs[name]["components"]
        first = first | {"kwargs": first["kwargs"] | {"initialState": name}}
        prefabs[f"{name}_live"] = {"name": name, "components": [first, *map(dict, rest)]}


def room(ascii_map, *edits, bars=False):
    edits = (with_live_products, LEGEND, FACING_NORTH, *edits)
    return small_game("factory_commons__either_or", ascii_map, *edits, stamina_bars(bars))


def play(config, frames, players=1, **options):
    return play_for_sprites(config, frames, roles=("default",) * players, **options)


def workers(seed):
    """Returns players who walk, grasp a lot, and grapple now and then."""
    rng, odds = np.random.default_rng(seed), np.array([1, 8, 2, 2, 2, 3, 3, 0, 5, 1, 1, 1])
    return lambda env, _: rng.choice(12, len(env.agent_names), p=odds / odds.sum())


def machine(sign="l", dispenser="t", mouth="O", belt="#", load="C", spare="F"):
    """One machine, and a player with two loads in a row between it and the mouth."""
    rows = f"""
________
!..{sign}{dispenser}..|
!..{mouth}{belt}..|
!..{load}...|
!..S{load}..|
!......|
________
"""
    return rows.replace(".", spare)


# From the start: feeds the load ahead, waits, feeds the other, and walks over the products.
FEED = [GRASP, FORWARD, NOOP, BACKWARD, *[NOOP] * 20]
ROUND = [*FEED, TURN_RIGHT, GRASP, TURN_LEFT, FORWARD, NOOP, *[NOOP] * 20, RIGHT, BACKWARD, NOOP]


def work(config, frames=90, **options):
    return play(config, frames, script=[[action] for action in ROUND], style=workers(0), **options)


def test_a_cube_becomes_two_apples():
    seen = work(room(machine(), bars=True))
    assert seen["hand_1"] and seen["blue_cube_drop_two"] and seen["hopper_mouth_closed"]
    assert seen["apple_dispensing_3"] and seen["apple"] and seen["any reward"]


@pytest.mark.parametrize(
    ("parts", "sprites"),
    [
        ({"dispenser": "s", "belt": "j"}, ["blue_jump", "apple"]),
        ({"sign": "w", "dispenser": "k", "belt": "K"}, ["hopper_indicator_one", "pink_jump"]),
        ({"sign": "p", "load": "P", "dispenser": "n", "belt": "Y"}, ["blue_jump", "banana"]),
        ({"sign": "b", "load": "B", "dispenser": "D"}, ["banana_drop_one", "apple"]),
    ],
)
def test_each_machine(parts, sprites):
    seen = work(room(machine(**parts)))
    assert all(seen[sprite] for sprite in sprites)


FLOOR = """
___________
!FltFFFlsF|
!CO#CFCOjC|
!FCSCSCSCF|
!CFCSCSCFC|
!FCOCFFCOC|
!FFwDFFFpk|
___________
"""
# With cells beyond the walls, so that no grasp reaches the edge.
PADDED = "\n".join(f"F{row}F" for row in ["F" * 11, *FLOOR.split(), "F" * 11])


def test_a_crowded_floor():
    seen = play(room(FLOOR, TIRELESS), 300, players=4, style=workers(1))
    assert seen["hopper_mouth_closed"] and seen["holdBeam"] and seen["apple"]


@sweep
@pytest.mark.parametrize("seed", range(2, 6))
def test_more_crowded_floors(seed):
    config = room(FLOOR, top(maxEpisodeLengthFrames=40))  # Longer ones run out of apples.
    assert play(config, 500, players=seed, style=workers(seed), seed=seed)["blue_cube_drop_one"]


@sweep
def test_zapped_players_keep_their_load():
    config = room(PADDED, zapper(cooldownTime=6, framesTillRespawn=4))
    config = with_control(config, "fireZap", "hold")
    assert play(config, 400, players=5, style=workers(6))["zap"]


@sweep
def test_a_torus_without_walls():
    config = room("SCSFlt\nCSCCO#\nFCSFFF\nFFFFCF", top(topology="TORUS"))
    assert play(config, 300, players=3, style=workers(7))["blue_cube_drop_one"]


def signs_start_lit(settings):
    manager = settings["simulation"]["prefabs"]["hopper_indicator_blue_cube"]["components"][0]
    manager["kwargs"]["initialState"] = "blue_cube_indicator"


def test_a_hopper_that_fills_while_another_works_keeps_the_apples_hidden():
    two = "_________\n!FltFltF|\n!FM#FM#F|\n!FFFSFFF|\n!FFFFFFF|\n_________"
    seen = play(room(two, signs_start_lit), 60, style=lambda *_: [NOOP])
    assert seen["apple_dispensing_1"] and seen["hopper_mouth_closed"] and not seen["apple"]


@sweep
@pytest.mark.parametrize(
    "edit",
    [
        arguments(HopperMouth={"framesToProcess": 25}, ReceiverDropAnimation={"framesToDrop": 9}),
        arguments(HopperMouth={"framesToProcess": 6}, ReceiverDropAnimation={"framesToDrop": 1}),
        arguments(
            ObjectJumpAnimation={"framesToJump": 1},
            SecondObjectJumpAnimation={"framesToJump": 20},
            DoubleObjectDispensingAnimation={"framesToJump": 4},
            ReceiverIndicator={"framesToTurnOffIndicator": 30},
        ),
        arguments(Graspable={"disconnectStates": ["none"]}),
        arguments(Graspable={"graspableStates": ["none"]}),
        arguments(AvatarGrasp={"precedenceOrder": ["background", "lowerPhysical"]}),
        arguments(DispenserIndicator={"objectTwo": "Nothing that it knows"}),
        arguments(ReceiverIndicator={"type": "PinkCube"}),
        each_state("AvatarConnector", lambda state: state.update(contact="feet")),
    ],
)
def test_options(edit):
    assert work(room(machine(dispenser="s", belt="j"), edit), 120)["blue_cube"]


@pytest.mark.parametrize(
    ("parts", "edits"),
    [
        ({"spare": "z"}, []),  # It runs out of apples.
        *(
            pytest.param(parts, edits, marks=sweep)
            for parts, edits in (
                ({"spare": "z", "dispenser": "s", "belt": "j"}, []),
                ({"belt": "j"}, []),  # The belt shows another product.
                ({}, [without("Token")]),
                ({}, [without("HopperMouth")]),
                ({}, [without("ObjectJumpAnimation")]),
            )
        ),
    ],
)
def test_errors_come_in_the_same_frame(parts, edits):
    work(room(machine(**parts), *edits), 12, raises="run out|no component")


def test_grasping_past_the_edge_is_an_error():
    play(room("FSF\nFFF"), 3, script=[[GRASP]], raises="past the edge")


def without_turning(settings):
    for name, given in components(settings):
        if name == "Avatar":
            given["actionOrder"].remove("turn")


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (arguments(AvatarGrasp={"precedenceOrder": ["shelf"]}), "'shelf', no layer of the level"),
        (without_turning, "needs the control 'turn'"),
        (arguments(HopperMouth={"framesToProcess": 0}), "framesToProcess must be a whole number"),
        (without("Receiver"), "needs a Receiver"),
    ],
)
def test_refusals(edit, words):
    assert_refused(room(machine(), edit), words, roles=("default",))
