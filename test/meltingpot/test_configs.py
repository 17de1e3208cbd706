"""Configs as people edit them: nothing is misread, ignored or followed later."""

import pickle

import pytest
from edits import edited
from toy_env import play

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv, evaluate, testing
from torchrl_envs_ext.meltingpot import catalogue

KITCHEN, COMMONS = "collaborative_cooking__cramped", "commons_harvest__open"
MAP = "##C###\nOP  PO\n#D#T##\n"


def episode(env):
    return play(env, env.reset(), 60)


@pytest.mark.parametrize(
    "typed",
    [
        MAP,
        f"\n\n{MAP}",
        f"\n{MAP}".replace("\n", "\r\n"),
        MAP.replace("\n", "\r"),
        f"\N{BYTE ORDER MARK}{MAP}",
    ],
)
def test_a_map_plays_alike_however_its_lines_begin_and_end(typed):
    config = edited(KITCHEN, ascii_map=typed)
    expected = episode(MeltingpotEnv(edited(KITCHEN, ascii_map=f"\n{MAP}"), seed=0))
    testing.assert_same(episode(MeltingpotEnv(config, seed=0)), expected)
    assert config.layout.ascii_map == typed


@pytest.mark.parametrize("blank", ["\t", "\N{NO-BREAK SPACE}"])
def test_a_symbol_that_is_not_one_cell_wide_is_warned_of(blank):
    with pytest.warns(UserWarning, match="Row 2 of the map holds"):
        MeltingpotEnv(edited(KITCHEN, ascii_map=MAP.replace(" ", blank)))


def test_a_copy_plays_the_arguments_as_they_were():
    config, roles = catalogue.get_config(KITCHEN), ["default"] * 2
    env = MeltingpotEnv(config, roles=roles, seed=0)
    config.layout.ascii_map = MAP
    roles.pop()
    testing.assert_same(episode(pickle.loads(pickle.dumps(env))), episode(env))


def test_a_modules_own_config_is_told_what_it_lacks():
    module = catalogue.stock().load(f"configs.substrates.{COMMONS}")
    config = module.get_config()
    with pytest.raises(TypeError, match=r"Set config\.lab2d_settings_builder to"):
        MeltingpotEnv(config)
    config.lab2d_settings_builder = module.build
    assert MeltingpotEnv(config).engine == "native"


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_an_observation_that_the_level_lacks_is_warned_of(engine):
    config = catalogue.get_config(KITCHEN)
    config.individual_observation_names = ["RGB", "POSITION"]
    config.global_observation_names = ["WORLD.RGB", "WORLD.SOUP"]
    with pytest.warns(RuntimeWarning, match=r"lists POSITION, WORLD\.SOUP, which"):
        MeltingpotEnv(config, engine=engine)


def test_an_observation_has_its_real_shape_whatever_was_declared():
    def edit(settings):
        held = {"type": "tensor.Int32Tensor", "shape": (7,), "variable": "tally"}
        shown = {**held, "name": "TALLY", "shape": (), "component": "GlobalMetricHolder"}
        settings["simulation"]["scene"]["components"] += [
            {"component": "GlobalMetricHolder", "kwargs": {"metrics": [held]}},
            {"component": "GlobalMetricReporter", "kwargs": {"metrics": [shown]}},
        ]

    config = edited(COMMONS, edit)
    config.global_observation_names = ["WORLD.RGB", "WORLD.TALLY"]
    with pytest.warns(RuntimeWarning, match="Lua engine"):
        assert MeltingpotEnv(config).reset()["TALLY"].tolist() == [0] * 7


def test_an_override_of_a_prefab_that_is_not_on_the_map_warns():
    overrides = {"apple": {"Edible": {"rewardForEating": 2.0}}}
    with pytest.warns(UserWarning, match="'apple', which is not on this map"):
        MeltingpotEnv(edited(COMMONS, ascii_map="PPPPPPPQQ"), prefab_overrides=overrides)


@pytest.mark.parametrize(
    "flag", ["categorical_actions", "events", "permitted_only", "prefetch", "truncate", "world_rgb"]
)
def test_text_is_no_flag(flag):
    with pytest.raises(ValueError, match=f"{flag} must be True or False, got 'no'"):
        MeltingpotEnv(KITCHEN, **{flag: "no"})


def test_a_background_that_plays_no_part_is_refused():
    with pytest.raises(ValueError, match="would play no part"):
        evaluate("random", KITCHEN, background="noop_bot")
    with pytest.raises(ValueError, match="would play no part"):
        MeltingpotScenarioEnv(KITCHEN, is_focal=[True, True], background="noop_bot")


@pytest.mark.parametrize("engine", ["auto", "lua"])
def test_absurd_sizes_are_refused_at_once(engine):
    with pytest.raises(ValueError, match="1,000,000 cells, and the limit is 250,000"):
        MeltingpotEnv(edited(COMMONS, ascii_map=("P" * 1000 + "\n") * 1000), engine=engine)
    with pytest.raises(ValueError, match="num_envs must be at most 1,048,576"):
        MeltingpotEnv(KITCHEN, num_envs=10**7, engine=engine)
    with pytest.raises(ValueError, match="roles must be at most 1,000"):
        MeltingpotEnv(COMMONS, roles=["default"] * 10**4, engine=engine)


def test_a_batch_whose_one_step_would_fill_the_machine_is_refused():
    huge = edited(
        COMMONS, lambda settings: settings.update(spriteSize=128), ascii_map=("PQ" * 30 + "\n") * 60
    )
    with pytest.raises(MemoryError, match="One step of 20,000 envs takes"):
        MeltingpotEnv(huge, num_envs=20_000)
