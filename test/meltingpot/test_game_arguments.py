"""`ascii_map`, `num_players` and `component_overrides`."""

import copy
import json
import re
import textwrap

import both_engines
import edits
import numpy as np
import pytest
import torch
from cases import pick
from samples import LEVELS

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.stock.typed_map import TypedMap

HARVEST, KITCHEN = "commons_harvest__open", "collaborative_cooking__cramped"
ROOM = "WWWWW\nWPAAW\nWAQAW\nWAAAW\nWWWWW"
ALONE = {"ascii_map": ROOM, "num_players": 1, "seed": 0}


def walk(env):
    """Returns what follows one step forward."""
    action = torch.ones(len(env.agent_names), dtype=torch.int64)
    return env.step(env.reset().set(("agents", "action"), action))["next"]


@pytest.mark.parametrize(
    "typed",
    [
        ROOM,
        f"\n\n{ROOM}\n\n     ",
        "\ufeff" + f"{ROOM}\n".replace("\n", "\r\n"),
        f"\n{textwrap.indent(ROOM, ' ' * 5)}\n     ",
        f"\n{textwrap.indent(ROOM, chr(9))}\n",
        textwrap.indent(ROOM, "    ").lstrip() + "\n    ",
    ],
    ids=["bare", "blank lines", "Windows", "indented by its width", "tabs", "after the quotes"],
)
def test_a_map_is_read_as_people_type_it(typed):
    assert TypedMap.read(typed).rows == tuple(ROOM.split())


def test_empty_cells_at_a_maps_edges_are_kept():
    rows = ("   ", " W ", "W_W", "   ")
    assert TypedMap.read("\n".join(rows)).rows == rows
    assert TypedMap.read("\n  " + "\n  ".join(rows) + "\n  ").rows == rows


@pytest.mark.parametrize("name", pick(catalogue.substrates(), LEVELS))
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_substrates_own_map_typed_again_changes_nothing(name):
    stock = Blueprint(name).settings(0)
    typed = Blueprint(name, ascii_map=textwrap.indent(stock.ascii_map, "  ", lambda _: True))
    assert typed.settings(0).ascii_map == stock.ascii_map
    assert typed.settings(0).text.replace("\n", "") == stock.text.replace("\n", "")


def test_a_typed_map_is_played():
    with MeltingpotEnv(HARVEST, **ALONE) as env:
        after = walk(env)
        assert (env.engine, env.ascii_map) == ("native", ROOM)
        assert after["RGB"].shape == (40, 40, 3) and after["agents", "reward"] == 1


def test_a_kitchen_builds_its_objects_from_a_typed_map():
    room = "##C###\nOP  PO\n#D#T##"
    config = catalogue.get_config(KITCHEN)
    config.layout.ascii_map = f"\n{room}\n"
    assert Blueprint(KITCHEN, ascii_map=room).settings(0) == Blueprint(config).settings(0)


def test_coins_shows_its_seeds_map_unless_one_is_typed():
    drawn = {MeltingpotEnv("coins", seed=seed).ascii_map for seed in (0, 1)}
    room = "WWWW\nW__W\nWCCW\nWWWW"
    assert len(drawn) == 2 and MeltingpotEnv("coins", seed=1, ascii_map=room).ascii_map == room


def test_the_legend_spells_out_stacks_choices_and_empty_cells():
    legend = Blueprint("paintball__king_of_the_hill").map_legend
    assert legend["P"] == "spawn_point_red + ground" and legend[" "] == "empty"
    assert legend["D"] == "destroyable_wall or destroyed_wall"
    assert MeltingpotEnv("collaborative_cooking__circuit").map_legend["x"] == "empty"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"ascii_map": "\n  WWW\n  WQ?\n"}, r"'\?' at line 3, column 5\..*'W' \(wall\)"),
        ({"ascii_map": "WWW\nWé \n"}, "'é' at line 2, column 2"),
        ({"ascii_map": "\nWWW\nWQW \nWWW"}, "ragged: line 3 has 4 cells, and line 2 has 3"),
        ({"ascii_map": "WWW\n\nWQW"}, "ragged: line 2 has 0 cells"),
        ({"ascii_map": ["WWW"]}, "must be text"),
        ({"ascii_map": " \n"}, "must be text"),
        ({"ascii_map": "\n".join(["W" * 600] * 600)}, "limit is 250,000"),
        ({"ascii_map": ROOM, "num_players": 2}, "for 2 players.* needs 2 of 'Q', and has 1"),
        ({"ascii_map": ROOM, "num_players": 2, "engine": "lua"}, "too few spawn points"),
        ({"num_players": 0}, "at least 1"),
        ({"num_players": 3, "roles": ["default"] * 2}, "there are 2 roles"),
        ({"component_overrides": {"Edibel": {"rewardForEating": 2}}}, "Did you mean 'Edible'"),
        ({"component_overrides": {"Edible": {"reward": 2}}}, "Did you mean 'rewardForEating'"),
        ({"component_overrides": {"Edible": 2}}, "must have the form"),
        ({"component_overrides": {"Edible": {}}}, "must have the form"),
        ({"component_overrides": "Edible"}, "must have the form"),
        ({"component_overrides": {"Edible": {"rewardForEating": "a"}}}, "rewardForEating"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(ValueError, match=words):
        MeltingpotEnv(HARVEST, **arguments)


def test_a_map_on_which_nobody_can_come_back_is_refused():
    with pytest.raises(ValueError, match="no 'P', where zapped players come back"):
        Blueprint(HARVEST, ascii_map="QQ", num_players=2)


def test_too_many_players_are_told_the_most_that_fit():
    with pytest.raises(ValueError, match=r"The most of them that fit is (\d+)") as error:
        Blueprint(HARVEST, num_players=30)
    most = int(re.search(r"fit is (\d+)", str(error.value))[1])
    assert MeltingpotEnv(HARVEST, num_players=most).rollout(2).shape == (2,)
    with pytest.raises(ValueError):
        Blueprint(HARVEST, num_players=most + 1)


@pytest.mark.parametrize("engine", ["auto", "lua"])
def test_a_map_with_too_many_objects_is_refused_before_it_is_built(engine):
    rows = ["WQQ" + "P" * 237, *["A      " * 34 + "WW"] * 239]
    with pytest.raises(ValueError, match=r"objects.* the limit is 60,000"):
        MeltingpotEnv(HARVEST, ascii_map="\n".join(rows), engine=engine)


def test_a_space_in_chemistry_is_an_empty_cell_that_can_react():
    game = {"ascii_map": "a   b\n  1  \nc 1 h", "num_players": 2}
    both_engines.compare("chemistry__two_metabolic_cycles", 30, **game)


@pytest.mark.parametrize("prefab", ["inventory", "loading_bar"])
def test_an_override_of_a_prefab_that_no_map_places_is_refused(prefab):
    with pytest.raises(ValueError, match=f"cannot change '{prefab}'.*component_overrides"):
        Blueprint(KITCHEN, prefab_overrides={prefab: {"Appearance": {"renderMode": "invisible"}}})


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_a_view_drops_the_fraction_of_its_reach(engine):
    def first(reach, **options):
        view = dict.fromkeys(("left", "right", "forward", "backward"), reach) | {"centered": True}
        changes = {"Avatar": {"view": view}}
        env = MeltingpotEnv(HARVEST, component_overrides=changes, engine=engine, **ALONE, **options)
        return env, env.reset()["agents", "observation"]

    env, seen = first(3.5, observations="tiles")
    assert env.tile_renderer()(seen["TILES"]).equal(first(3.5)[1]["RGB"])
    assert first(3.5)[1]["RGB"].equal(first(3)[1]["RGB"])


def test_a_payoff_beyond_the_colours_of_results_is_paid():
    game = {
        "ascii_map": "WWWWW\nWn12W\nW21nW\nWWWWW",
        "component_overrides": {"TheMatrix": {"matrix": [[60, -40], [100, 20]]}},
    }
    seen = both_engines.compare("prisoners_dilemma_in_the_matrix__repeated", 200, **game)
    assert seen["interaction"]


def test_numpys_values_are_taken_as_pythons():
    def built(number, text, many):
        changes = {text("Edible"): {text("rewardForEating"): number(2.5)}}
        roles = many([text("default")])
        return Blueprint(text(HARVEST), roles, ascii_map=text(ROOM), component_overrides=changes)

    plain, given = built(float, str, list), built(np.float32, np.str_, np.array)
    assert given.settings(0) == plain.settings(0)
    assert json.dumps(given.arguments()) == json.dumps(plain.arguments())
    assert len(Blueprint(HARVEST, num_players=np.int64(3)).roles) == 3


def test_a_column_of_unseen_spaces_warns():
    with pytest.warns(UserWarning, match="ends in a space"):
        Blueprint(HARVEST, ascii_map="PQ \nWW ", num_players=1)


def test_a_number_of_players_cannot_choose_among_roles():
    assert MeltingpotEnv("daycare", num_players=2).roles == ("child", "parent")
    with pytest.raises(ValueError, match=r"different roles \(child, parent\).*Pass `roles`"):
        MeltingpotEnv("daycare", num_players=3)


def test_overrides_reach_prefabs_avatars_and_the_scene():
    changes = {
        "Edible": {"rewardForEating": 2.5},
        "Zapper": {"beamLength": 1, "removeHitPlayer": False},  # The config leaves the last out.
        "StochasticIntervalEpisodeEnding": {"minimumFramesPerEpisode": 5, "intervalLength": 2},
    }
    by_hand = edits.edited(HARVEST, edits.arguments(**changes))
    settings = Blueprint(HARVEST, component_overrides=changes).settings(0)
    assert settings == Blueprint(by_hand).settings(0) != Blueprint(HARVEST).settings(0)
    seen = both_engines.compare(
        HARVEST, 40, component_overrides=changes, ascii_map=ROOM, num_players=1
    )
    assert seen["edible_consumed"] and seen["ending"]


def test_a_prefabs_override_has_the_last_word_and_later_edits_reach_no_copy():
    changes = {"Edible": {"rewardForEating": 2.5}}
    env = MeltingpotEnv(HARVEST, component_overrides=changes, **ALONE)
    changes["Edible"]["rewardForEating"] = 7
    assert walk(copy.copy(env))["agents", "reward"] == 2.5
    apple = {"apple": {"Edible": {"rewardForEating": 4}}}
    env = MeltingpotEnv(HARVEST, component_overrides=changes, prefab_overrides=apple, **ALONE)
    assert walk(env)["agents", "reward"] == 4


def test_an_override_of_nothing_on_the_map_warns():
    with pytest.warns(UserWarning, match="'Edible', which nothing on this map has.*apple"):
        Blueprint(
            HARVEST, ascii_map="PPPPPQQ", component_overrides={"Edible": {"rewardForEating": 2}}
        )


def test_a_state_loads_only_into_the_same_game():
    env = MeltingpotEnv(HARVEST, **ALONE)
    after, twin = walk(env), MeltingpotEnv(HARVEST, **ALONE | {"ascii_map": f"\n{ROOM}\n\n"})
    twin.load_state_dict(env.state_dict())
    assert torch.equal(twin.render(), after["RGB"])
    other = MeltingpotEnv(HARVEST, **ALONE, component_overrides={"Zapper": {"beamLength": 1}})
    with pytest.raises(ValueError, match="another kind of env: settings"):
        other.load_state_dict(env.state_dict())


def test_a_scenario_takes_them_too():
    room = ROOM.replace("WAQAW", "WQAQW")
    arguments = {"ascii_map": room, "num_players": 2, "observations": "tiles"}
    env = MeltingpotScenarioEnv(HARVEST, is_focal=[True, False], background="random", **arguments)
    assert env.rollout(3)["next", "agents", "reward"].shape == (3, 1, 1)
    assert env.tile_names == MeltingpotEnv(HARVEST, **arguments).tile_names
