"""Every level, briefly, against the reference: pictures, tiles, rewards and events."""

import crowded
import pytest
from edits import edited
from playing import compare

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue

# One substrate for each level, the frames to play, and an event that must occur in them.
LEVELS = {
    "allelopathic_harvest__open": (250, "eating"),
    "boat_race__eight_races": (300, "player_added_to_side"),
    "chemistry__two_metabolic_cycles": (40, "reaction"),
    "clean_up": (150, "player_cleaned"),
    "coins": (150, "coin_consumed"),
    "commons_harvest__open": (200, "zap"),
    "coop_mining": (180, "mining"),
    "daycare": (240, "fruit_eaten"),
    "externality_mushrooms__dense": (180, "eating_mushroom"),
    "fruit_market__concentric_rivers": (80, "trade"),
    "hidden_agenda": (200, "vote"),
    "paintball__capture_the_flag": (100, None),
    "paintball__king_of_the_hill": (100, None),
    "predator_prey__open": (100, "apple_consumed"),
    "prisoners_dilemma_in_the_matrix__arena": (200, "interaction"),
    "territory__inside_out": (150, "claimed_resource"),
}
# The Lua takes many seconds to build these maps whole, so they keep only some rows and columns.
CROPS = {
    "allelopathic_harvest__open": (slice(12), slice(14)),
    "chemistry__two_metabolic_cycles": (slice(9), slice(13)),
    "fruit_market__concentric_rivers": (slice(7, 24), slice(7, 24)),
}


def cropped(name):
    rows, columns = CROPS[name]
    part = "\n".join(row[columns] for row in MeltingpotEnv(name).ascii_map.split("\n")[rows])
    return edited(name, ascii_map=f"\n{part}\n")


@pytest.mark.parametrize("name", LEVELS)
def test_level_equals_the_reference(name):
    frames, event = LEVELS[name]
    seen = compare(cropped(name) if name in CROPS else name, 0, [frames])
    assert event is None or seen[event]


def test_cooking_a_soup_equals_the_reference():
    config = crowded.kitchen()
    script = crowded.recipe(catalogue.action_names(config), turns_to_face_west=3)
    seen = compare(config, 0, [100], script, roles=["default"])
    assert seen["receiver_accepted_item"]


def test_gifts_equal_the_reference_with_prefab_overrides():
    overrides = {"token": {"FixedRateRegrow": {"regrowRate": 0.05}}}
    assert compare("gift_refinements", 0, [120], prefab_overrides=overrides)["gift"]


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_feeding_the_factory_equals_the_reference(engine):
    assert compare(crowded.factory(), 2, [100], engine=engine)["any reward"]


@pytest.mark.parametrize(
    ("engine", "tiles"),
    [("native", True), ("lua", False), pytest.param("lua", True, marks=pytest.mark.sweep)],
)
def test_later_episodes_equal_the_reference(engine, tiles):
    # The first is long enough for the Lua engine to build the second in the background.
    compare("coins", 3, [30, 10, 10], tiles=tiles, engine=engine)
