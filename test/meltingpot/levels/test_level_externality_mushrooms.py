import numpy as np
import pytest
from both_engines import compare
from edited_games import assert_both_raise, assert_neither_starts, assert_refused, small_game
from edits import arguments, beside, omit, on_states, owners, part, without

NAME = "externality_mushrooms__dense"
ROOM = "\nR G B O|\n B R G !\nO  R  G \n  B O R \n"
THREE = ["default"] * 3
SPECIES = {
    "fize": "fullInternalityZeroExternality",
    "hihe": "halfInternalityHalfExternality",
    "zife": "zeroInternalityFullExternality",
    "nine": "negativeInternalityNegativeExternality",
}
RED, GREEN, BLUE, ORANGE = SPECIES.values()
FLAGS = [f"{deed}_mushroom_{tag}" for deed in ("ate", "destroyed") for tag in SPECIES]
REPORTER = beside(
    "Cumulants",
    part(
        "AvatarMetricReporter",
        metrics=[
            {"name": flag, "type": "Doubles", "component": "Cumulants", "variable": flag}
            for flag in FLAGS
        ],
    ),
)


def each(*values):
    return dict(zip(SPECIES.values(), values, strict=True))


QUICK = arguments(
    MushroomEating={"digestionTimes": each(0, 1, 2, 1)},
    MushroomRegrowth={
        "mushroomsToProbabilities": each(*[each(0.3, 0.3, 0.3, 0.2)] * 4),
        "minPotentialMushrooms": -100,
    },
    Perishable={"delayPerState": each(40, 30.5, 20, 1e7)},
    Zapper={"framesTillRespawn": 4, "cooldownTime": 8, "beamLength": 1},
)


def perennial(settings):
    """Keeps the mushrooms from dying out."""
    for prefab in owners(settings, "MushroomEating"):
        state = prefab["components"][0]["kwargs"]["initialState"]
        kwargs = {"liveState": state, "waitState": "wait", "regrowRate": 0.05}
        prefab["components"].append({"component": "FixedRateRegrow", "kwargs": kwargs})


def play(*edits, frames=120, ascii_map=ROOM, roles=THREE, style="random"):
    return compare(
        small_game(NAME, ascii_map, QUICK, perennial, *edits), frames, roles=roles, style=style
    )


def test_each_species_is_eaten_and_destroyed():
    raised, rng = set(), np.random.default_rng(0)

    def watch(env, data):
        raised.update(flag for flag in FLAGS if data["agents", "observation", flag].any())
        return rng.integers(len(env.action_names), size=3)

    seen = compare(
        small_game(NAME, ROOM, QUICK, perennial, REPORTER, observe=FLAGS),
        300,
        roles=THREE,
        style=watch,
    )
    assert raised == set(FLAGS)
    assert seen["eating_mushroom"] > 50
    assert seen["sanctioning"]


def test_blights_of_every_strength_and_tough_mushrooms():
    blights = each(
        *(
            {"typeToDestroy": victim, "percentToDestroy": toll}
            for victim, toll in ((GREEN, 1.0), (RED, 0.6), (BLUE, 0.2), (RED, 0))
        )
    )
    edit = arguments(MushroomEating={"destroyOnEating": blights}, Destroyable={"initialHealth": 3})
    twice = beside("MushroomGrowable", part("MushroomGrowable"))
    assert play(edit, twice)["eating_mushroom"] > 20


def test_spores_that_find_no_room():
    swarm = arguments(MushroomEating={"numSporesReleasedWhenEaten": each(30, 0, 30, 30)})
    assert play(swarm, ascii_map="\nRG\n B\n", roles=THREE[:1])["eating_mushroom"] > 10
    barren = without("MushroomGrowable")
    assert play(swarm, barren, frames=30)["eating_mushroom"]
    few = omit("MushroomRegrowth", "minPotentialMushrooms")
    assert play(swarm, few, frames=60)["eating_mushroom"]


def test_only_avatars_eat_and_only_the_live_states():
    def brush(own):
        own["stateConfigs"][0]["contact"] = "brush"

    some = arguments(MushroomEating={"liveStates": [RED, BLUE]})
    assert play(on_states("GraduatedSanctionsMarking", brush), some)["eating_mushroom"]


@pytest.mark.parametrize(
    "edit",
    [
        without("Cumulants"),
        arguments(MushroomRegrowth={"mushroomsToProbabilities": each(*[{"toadstool": 1.0}] * 4)}),
        arguments(
            MushroomEating={
                "destroyOnEating": each(*[{"typeToDestroy": "no", "percentToDestroy": 0}] * 4)
            }
        ),
    ],
)
def test_errors_come_in_the_same_frame(edit):
    assert_both_raise(small_game(NAME, ROOM, QUICK, edit), "", roles=THREE)


def test_nobody_can_start_on_a_mushroom():
    def beneath(settings):
        settings["simulation"]["charPrefabMap"][" "]["list"][-1] = "red_mushroom"

    assert_neither_starts(small_game(NAME, ROOM, beneath), "still being placed", roles=THREE)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"liveStates": ["wait"]}, "one of the four kinds"),
        ({"totalReward": {RED: 1}}, f"lacks '{GREEN}'"),
        ({"numSporesReleasedWhenEaten": each(1, 1, 1, 5000)}, "from 0 to 1000"),
    ],
)
def test_refusals(change, why):
    assert_refused(small_game(NAME, ROOM, arguments(MushroomEating=change)), why, roles=THREE)


@pytest.mark.sweep
def test_the_stock_map_with_quick_rules():
    assert compare(small_game(NAME, None, QUICK, perennial), 1500)["eating_mushroom"] > 100
