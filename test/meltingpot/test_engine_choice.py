"""Which engine plays a game, and what the user is told."""

import shutil
import warnings

import both_engines
import pytest
import torch
from cases import pick
from edits import arguments, edited
from samples import LEVELS
from toy_env import play

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv, evaluate, testing
from torchrl_envs_ext.meltingpot.stock import checked, source

KITCHEN, COMMONS = "collaborative_cooking__cramped", "commons_harvest__open"


def falls_back(game, reason, **options):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        env = MeltingpotEnv(game, **options)
    (warning,) = [each for each in seen if "native engine" in str(each.message)]
    assert reason in str(warning.message) and warning.filename == __file__
    assert env.engine == "lua"
    with pytest.raises(ValueError, match='engine="lua"') as error:
        MeltingpotEnv(game, engine="native", **options)
    assert reason in str(error.value)
    return env


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("modules/game_object.lua", "the shared Lua modules in"),
        ("levels/stamina/shared_components.lua", "the shared Lua modules in"),
        ("levels/coins/components.lua", "levels/coins is not Melting Pot 2.4.1's"),
    ],
)
def test_a_forks_lua_is_played(tmp_path, monkeypatch, file, reason):
    expected = MeltingpotEnv("coins", seed=0).reset()
    lua = shutil.copytree(source.root() / "meltingpot/lua", tmp_path / "meltingpot/lua")
    with (lua / file).open("a") as text:
        text.write("-- another version\n")
    monkeypatch.setattr(source, "root", lambda: tmp_path)
    testing.assert_same(falls_back("coins", reason, seed=0).reset(), expected)
    if "coins" in file:
        assert MeltingpotEnv(KITCHEN).engine == "native"


@pytest.mark.parametrize("name", pick(LEVELS, ["factory_commons__either_or"]))
def test_the_lua_of_earlier_releases_plays_as_the_native_engine(tmp_path, monkeypatch, name):
    """Releases 2.2.2 to 2.4.0 differ in these two lines. Their recorded hash shows that."""
    lua = shutil.copytree(source.root() / "meltingpot/lua", tmp_path / "meltingpot/lua")
    file, lookup = lua / "modules/component_library.lua", "self._config.stateToConfigIndex[state]"
    text = file.read_text().replace(f"assert({lookup} ~=", f"assert(type({lookup}) ~=")
    check = "getUniqueState(state)\n  self:_validateState"
    file.write_text(text.replace(f"{check}(state)", f"{check}(uState)"))
    monkeypatch.setattr(source, "root", lambda: tmp_path)
    assert checked.installed_hashes()["shared"].popitem()[1].startswith("98849ecb")
    both_engines.compare(name, 100)


def with_ids_in_view(settings):
    for each in settings["simulation"]["gameObjects"]:
        if any(entry["component"] == "Avatar" for entry in each["components"]):
            each["components"].append({"component": "AvatarIdsInViewObservation"})


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (with_ids_in_view, "the component AvatarIdsInViewObservation of"),
        (lambda settings: settings.update(mixerSeed=5), "mixerSeed"),
    ],
)
def test_settings_that_only_the_lua_knows_are_played_by_it(edit, reason):
    assert falls_back(edited(KITCHEN, edit), reason).rollout(2).shape == (2,)


def test_an_argument_that_neither_knows_is_an_error_and_no_warning(recwarn):
    config = edited(KITCHEN, arguments(Avatar={"mood": 3}))
    with pytest.raises(ValueError, match="Unsupported argument 'mood'"):
        MeltingpotEnv(config)
    with pytest.raises(ValueError, match=r"kwargs\.mood is unknown"):
        MeltingpotEnv(config, engine="native")
    assert not recwarn


def test_observations_that_only_the_lua_has_are_played_by_it():
    config = edited(KITCHEN)
    config.individual_observation_names = ["RGB", "LAYER"]
    assert "LAYER" in falls_back(config, "'1.LAYER'").reset()["agents", "observation"]


def test_a_fallback_takes_the_threads_as_workers(closing):
    config = edited(KITCHEN, with_ids_in_view)
    assert len(closing(falls_back(config, "unknown", num_envs=3, num_threads=2)).worker_pids) == 2


@pytest.mark.parametrize(
    ("config", "limit"),
    [
        (
            edited(COMMONS, ascii_map="PPPPPQQ" + "W" * 293 + "\n" + ("?" * 300 + "\n") * 299),
            "90000 cells, and the limit is 60000",
        ),
        (
            edited(COMMONS, lambda s: s.update(spriteSize=10**6)),
            "sprite's side, and the limit is 128",
        ),
        (edited(COMMONS, lambda s: s.update(numPlayers=65)), "65 players, and the limit is 64"),
        (edited(COMMONS, arguments(Zapper={"beamLength": 10**6})), "length, and the limit is 64"),
    ],
)
def test_what_is_beyond_the_limits_is_refused(config, limit):
    with pytest.raises(ValueError, match=limit):
        MeltingpotEnv(config, engine="native")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "fast"}, "Unknown engine 'fast'"),
        ({"num_threads": 0}, "num_threads must be at least 1"),
        ({"num_threads": 2, "engine": "lua"}, "has no threads"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        MeltingpotEnv(KITCHEN, **options)


@pytest.mark.parametrize(("saver", "loader"), [("native", "lua"), ("lua", "native")])
def test_a_state_loads_on_the_other_engine(closing, saver, loader):
    options = {"num_envs": 2, "num_workers": 0, "max_steps": 30, "frame_skip": 2, "events": True}
    env = closing(MeltingpotEnv("coins", seed=5, engine=saver, **options))
    other = closing(MeltingpotEnv("coins", engine=loader, **options))
    env.rollout(22, break_when_any_done=False)
    other.load_state_dict(env.state_dict())
    testing.assert_same(play(other, other.observe(), 12), play(env, env.observe(), 12))


def test_scenarios_and_evaluations_are_alike_on_both():
    results, rows = [], []
    for engine in ("native", "lua"):
        torch.manual_seed(0)
        options = {"background": "random", "engine": engine, "max_steps": 60}
        shown = {"observations": "tiles", "events": True, "frame_skip": 3}
        with MeltingpotScenarioEnv("clean_up_0", seed=0, **options, **shown) as env:
            assert env.engine == engine
            results.append(env.rollout(30, break_when_any_done=False))
        quiet = {"episodes": 2, "num_workers": 0, "progress": False}
        rows.append(evaluate("random", "clean_up_0", **options, **quiet).episodes.to_json())
    testing.assert_same(*results)
    assert rows[0] == rows[1]
