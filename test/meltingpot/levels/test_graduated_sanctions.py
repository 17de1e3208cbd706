import pytest
from both_engines import compare
from edited_games import assert_both_raise, assert_refused, pictures_only, small_game
from edits import arguments, beside, omit, on_states, part, without

NAME = "externality_mushrooms__dense"
MARKING = "GraduatedSanctionsMarking"
ROOM = "\n   \n   \n"
FOUR = ["default"] * 4
QUICK = arguments(Zapper={"framesTillRespawn": 3, "cooldownTime": 1})
ZAPS = {"type": "tensor.Int32Tensor", "shape": [4, 4], "variable": "playerZapMatrix"}


def more_levels(*levels):
    def change(own):
        own["stateConfigs"] += [{**own["stateConfigs"][1], "state": f"level_{n}"} for n in levels]

    return on_states(MARKING, change)


def logic(*entries, **others):
    entries = [{"sourceReward": 0.1, "targetReward": -0.7, **each} for each in entries]
    return arguments(**{MARKING: {"hitLogic": entries, **others}})


def play(*edits, frames=120, **observed):
    return compare(
        small_game(NAME, ROOM, QUICK, *edits, **observed), frames, roles=FOUR, style="random"
    )


def test_the_default_sanctions():
    seen = play(more_levels(3), omit(MARKING, "hitLogic", "recoveryTime"))
    assert seen["sanctioning"] > 12


def test_stuns_removals_and_recovery():
    steps = logic(
        {"levelIncrement": 2, "freeze": 2, "remove": False},
        {"levelIncrement": -1, "freeze": False},
        {"levelIncrement": -2, "remove": True},
        initialLevel=2,
        recoveryTime=9,
    )
    seen = play(more_levels(3), steps, frames=250)
    assert seen["removal_due_to_sanctioning"]
    assert seen["set_sanctioning_level"] > seen["sanctioning"] + 4


def test_a_stun_of_no_frames_jams_the_beam_for_good():
    assert 0 < play(logic({"levelIncrement": 0, "freeze": 0}, recoveryTime=False))["zap"] < 40


def test_zaps_that_remove_at_once_are_tallied():
    other = {"type": "tensor.DoubleTensor", "shape": [2], "variable": "unused"}
    reports = [
        {**metric, "name": metric["variable"], "component": "GlobalMetricHolder"}
        for metric in (other, ZAPS)
    ]
    hits = {"component": "Zapper", "variable": "num_others_player_zapped_this_step"}
    seen = play(
        arguments(Zapper={"removeHitPlayer": True}),
        beside(
            "Zapper",
            part("AvatarMetricReporter", metrics=[{**hits, "name": "HITS", "type": "Doubles"}]),
        ),
        beside("MushroomRegrowth", part("GlobalMetricHolder", metrics=[other, ZAPS])),
        beside("MushroomRegrowth", part("GlobalMetricReporter", metrics=reports)),
        observe=["HITS", "WORLD.unused", "WORLD.playerZapMatrix"],
    )
    assert seen["zap"] > 10


@pytest.mark.parametrize(
    "edits",
    [
        [logic({"levelIncrement": 5})],
        [logic({"levelIncrement": 1})],
        [logic({"levelIncrement": -1}), more_levels(0)],
        [without(name, of=(1, 2)) for name in ("Zapper", "ReadyToShootObservation")],
    ],
)
def test_errors_come_in_the_same_frame(edits):
    config = small_game(NAME, ROOM, QUICK, *edits)
    assert_both_raise(pictures_only(config), "", roles=FOUR)


def holding(*metrics):
    return beside("MushroomRegrowth", part("GlobalMetricHolder", metrics=metrics))


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (omit(MARKING, "hitLogic"), "needs the state 'level_3'"),
        (logic({}), "lacks 'levelIncrement'"),
        (holding(ZAPS, ZAPS), "repeats the variable"),
        (holding({**ZAPS, "type": "Int32s"}), "type of tensor"),
        (holding({**ZAPS, "shape": []}), "must have a shape"),
        (holding({**ZAPS, "shape": [4, 0]}), "must have a shape"),
        (holding({**ZAPS, "shape": [5, 5]}), "a row and a column"),
        (holding({**ZAPS, "shape": [999, 999]}), "values in one metric"),
    ],
)
def test_refusals(edit, why):
    assert_refused(small_game(NAME, ROOM, edit), why, roles=FOUR)
