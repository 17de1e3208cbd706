import io
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from paths import FIXTURES
from PIL import Image, ImageSequence
from scenario_policies import ACTION, CRAMPED, SCENARIO, by_picture, constant, global_draws
from tensordict.nn import TensorDictModule

from torchrl_envs_ext import (
    MeltingpotEnv,
    MeltingpotScenarioEnv,
    PlayerPolicy,
    evaluate,
    load_policy,
    social_measures,
)
from torchrl_envs_ext.evaluation import episodes, playing, selection
from torchrl_envs_ext.meltingpot.bots import base, models
from torchrl_envs_ext.meltingpot.native.substrate import NativeSubstrates
from torchrl_envs_ext.meltingpot.scenarios.simulator import ScenarioSimulator

CHECKPOINT = str(FIXTURES / "policy_v1.pt")
QUIET = {"num_workers": 0, "progress": False}
RETURN = "focal_per_capita_return"
MATRIX = "prisoners_dilemma_in_the_matrix__repeated"
ROLES = "bach_or_stravinsky_in_the_matrix__repeated"


def test_a_row_is_the_whole_episode_of_an_env_with_its_seed(closing):
    background = {"a": "random", "b": "random"}
    table = evaluate(
        by_picture(), "coins_0", episodes=2, seed=4, background=background, **QUIET
    ).episodes
    assert table["steps"].min() >= 300 and table["steps"].nunique() == 2
    row = table.loc[table["steps"].idxmin()]
    env = closing(MeltingpotScenarioEnv("coins_0", background=background, seed=int(row["seed"])))
    data, memory, total = env.reset(), None, 0.0
    while not data["done"]:
        action, memory = by_picture().module(data["agents", "observation", "RGB"], memory)
        data = env.step(data.set(ACTION, action))["next"]
        total += data["agents", "reward"].item()
    assert (row["steps"], row[RETURN]) == (env.num_cycles, total)
    assert row["background_player_names"] == env.background_names()
    assert [row["background_per_capita_return"]] == env.background_returns()
    assert total != row["background_per_capita_return"]


def test_results_depend_on_neither_workers_nor_other_scenarios():
    name = "collaborative_cooking__figure_eight_2"
    shared = {"episodes": 3, "seed": 5, "max_steps": 250}
    population = {"a": "random", "b": "noop_bot"}
    children = set(psutil.Process().children())
    both = evaluate(population, [name, "coins"], num_workers=2, **shared).episodes
    assert set(psutil.Process().children()) <= children
    alone = evaluate(population, "coins", **shared, **QUIET).episodes
    pd.testing.assert_frame_equal(both[3:].reset_index(drop=True), alone)
    assert alone[RETURN].any() and alone["background_per_capita_return"].isna().all()
    assert alone[RETURN].tolist() == [sum(r) / 2 for r in alone["focal_player_returns"]]
    draws = both["focal_player_names"][:3].map(tuple)
    assert draws.nunique() > 1 and any(set(names) == {"a", "b"} for names in draws)


@pytest.mark.sweep
def test_torch_policies_give_the_same_results_in_workers(closing):
    env = closing(MeltingpotScenarioEnv("coins_0", background="random", observations="tiles"))
    population = [PlayerPolicy(env), global_draws, by_picture()]
    first, second = (
        evaluate(population, "coins", episodes=6, max_steps=300, num_workers=n).episodes
        for n in (0, 2)
    )
    pd.testing.assert_frame_equal(first, second)
    assert first[RETURN].any()


def test_roles_restrict_the_draw():
    roles = {"bach_fan": ["a"], "stravinsky_fan": ["b"]}
    population = {"a": constant(0), "b": constant(1)}
    result = evaluate(population, ROLES, episodes=3, max_steps=1, names_by_role=roles, **QUIET)
    assert result.episodes["focal_player_names"].tolist() == [["a", "b"]] * 3


def test_a_role_counts_as_used_if_a_focal_player_of_any_scenario_has_it():
    roles = dict.fromkeys(["default", "bach_fan", "stravinsky_fan"], ("random",))
    shared = {"episodes": 1, "max_steps": 1, "names_by_role": roles, **QUIET}
    assert len(evaluate("random", [ROLES, CRAMPED], **shared).episodes) == 2
    with pytest.warns(RuntimeWarning, match=r"role 'default'.*roles are bach_fan, stravinsky_fan"):
        evaluate("random", ROLES, **shared)


@pytest.mark.oldest
@pytest.mark.parametrize("observations", ["rgb", "tiles"])
def test_results_depend_on_neither_the_batch_nor_the_engine(closing, monkeypatch, observations):
    torch.manual_seed(0)
    shared = {"scenarios": "commons_harvest__open", "max_steps": 40, **QUIET}
    policy = PlayerPolicy(closing(MeltingpotEnv(shared["scenarios"], observations=observations)))
    policy.network.head[-1].weight.data *= 100
    together = evaluate(policy, episodes=5, **shared).episodes
    assert together["focal_player_returns"].map(tuple).nunique() == 5
    on_lua = evaluate(policy, episodes=1, engine="lua", **shared).episodes
    pd.testing.assert_frame_equal(on_lua, together[:1])
    monkeypatch.setitem(episodes._MOST_ROWS, "native", 2)
    pd.testing.assert_frame_equal(evaluate(policy, episodes=5, **shared).episodes, together)


@pytest.mark.oldest
def test_policies_sample_unless_deterministic():
    def policy(data, net=load_policy(CHECKPOINT)):  # noqa: B008
        chosen = net(data)["agents"]
        assert torch.equal(chosen["action"], chosen["logits"].argmax(-1)), "sampled"

    shared = {"episodes": 1, "max_steps": 9, "observations": "tiles", **QUIET}
    assert evaluate(policy, SCENARIO, deterministic=True, **shared).episodes["steps"][0] == 9
    with pytest.raises(AssertionError, match="sampled") as raised:
        evaluate(policy, SCENARIO, **shared)
    assert f"{SCENARIO} with seed 0" in raised.value.__notes__[-1]


def test_only_what_a_policy_reads_is_drawn(monkeypatch):
    asked, read = [], NativeSubstrates.read
    monkeypatch.setattr(
        NativeSubstrates, "read", lambda *a: asked.append([a[3][p] for p in a[2]]) or read(*a)
    )
    drawn, draw = set(), NativeSubstrates.draw
    monkeypatch.setattr(NativeSubstrates, "draw", lambda *a: drawn.update(*a[2]) or draw(*a))
    evaluate(by_picture(), SCENARIO, episodes=1, max_steps=3, **QUIET)
    assert asked == [["1.REWARD", "2.REWARD"], *[["1.RGB"], ["1.EXT.ON_MAP", "2.EXT.ON_MAP"]] * 3]
    assert {key[0] for key in drawn} == {"events"}


def test_focal_policies_see_only_what_is_permitted():
    def policy(data):
        seen = data["agents", "observation"]
        assert set(seen.keys()) == {"RGB", "INVENTORY", "READY_TO_SHOOT", "COLLECTIVE_REWARD"}
        assert (seen["READY_TO_SHOOT"].shape, seen["INVENTORY"].dtype) == ((2, 1), torch.float32)
        return constant(0)(data)

    shared = {"episodes": 1, "max_steps": 2, **QUIET}
    evaluate(policy, MATRIX, float_dtype=torch.float32, **shared)
    key = ("agents", "observation", "INTERACTION_INVENTORIES")
    with pytest.raises(ValueError, match="permitted_only=True"):
        evaluate(TensorDictModule(lambda x: x, [key], [ACTION]), MATRIX, **shared)


def test_a_workers_error_keeps_its_type_and_ends_the_others():
    class Broken(base.NoopBot):
        def join(self, observations):
            raise KeyError("broken")

    children = set(psutil.Process().children())
    with pytest.raises(KeyError, match="broken"):
        evaluate(Broken(), SCENARIO, episodes=999, num_workers=2, progress=False)
    assert set(psutil.Process().children()) <= children


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"scenarios": "coin_0"}, "Did you mean"),
        ({"scenarios": []}, "is empty"),
        ({"scenarios": 3}, "Unknown scenario or substrate"),
        ({"policy": Path(CHECKPOINT)}, "load_policy"),
        ({"policy": CHECKPOINT}, "load_policy"),
        (
            {"names_by_role": {"default": ["random"], "defualt": ["random"]}},
            "Unknown role 'defualt'. Did you mean 'default'",
        ),
        ({"episodes": 0}, "episodes"),
        ({"seed": -1}, "seed"),
        ({"num_workers": -1}, "num_workers"),
        ({"episodes": 10**9}, "at most"),
        ({"downsample": 0}, "downsample"),
        ({"worker_timeout": "5"}, "worker_timeout"),
        ({"video": "a.avi"}, ".gif or .mp4"),
        ({"video_options": {"fps": 5}}, "needs `video`"),
        ({"observations": "pixels"}, "observations"),
        ({"baselines": "x.feather", "max_steps": 5}, "whole episodes"),
        ({"baselines": CHECKPOINT}, "not a table with the columns"),
    ],
)
def test_bad_arguments(kwargs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        evaluate(**{"policy": "random", "scenarios": SCENARIO, **QUIET, **kwargs})


def test_measures_and_events_are_those_of_an_env_with_the_same_episodes(closing):
    def choose(picture, memory):  # Unlike by_picture, it also zaps.
        total = (picture.flatten(1).sum(1) + (0 if memory is None else memory * 3 + 1)) % 1009
        return total % 8, total

    name, steps, options = "commons_harvest__open", 60, {"num_players": 5}
    flags, crowded = (
        [True, False, True, False, False],
        "WWWWWWW\nWQPAPQW\nWAAPAAW\nWPAAAPW\nWWWWWWW",
    )
    options |= {"ascii_map": crowded, "max_steps": steps}
    module = TensorDictModule(choose, by_picture().in_keys, by_picture().out_keys)
    policy = {"policy": module, "background": module}
    result = evaluate(scenarios=name, is_focal=flags, episodes=3, **policy, **options, **QUIET)
    row = result.episodes.iloc[2]
    env = closing(MeltingpotEnv(name, seed=int(row["seed"]), events=True, **options))
    sides = {"focal": np.flatnonzero(flags), "background": np.flatnonzero(np.invert(flags))}
    memories = dict.fromkeys(sides)

    def act(data):
        actions = torch.zeros(5, dtype=torch.int64)
        for side, places in sides.items():
            seen = data["agents", "observation", "RGB"][places]
            actions[places], memories[side] = choose(seen, memories[side])
        return data.set(ACTION, actions)

    rollout = env.rollout(steps, act, trust_policy=True)
    for group, places in {**sides, "all": np.arange(5)}.items():
        own = rollout.select(("next", "done"))
        own["next", "agents"] = rollout["next", "agents"][:, places]
        expected = social_measures(own)
        for measure in ("collective_return", "equality", "sustainability", "peace"):
            assert row[f"{group}_{measure}"] == pytest.approx(expected[measure].item())
        if group in sides:
            counts = own["next", "agents", "events"]
            assert row[f"{group}_events"] == {k: v.sum().item() for k, v in counts.items()}
    assert row["all_peace"] < 1 and row["all_equality"] < 1 and row["focal_events"]["zap"]
    assert result.measures("all").loc[name, "peace"] == result.episodes["all_peace"].mean()
    zaps = [counts["zap"] for counts in result.episodes["background_events"]]
    assert result.events().loc[(name, "zap"), "background_per_capita"] == sum(zaps) / 9


def test_a_game_without_events_is_measured_too():
    result = evaluate("random", "factory_commons__either_or", episodes=1, max_steps=2, **QUIET)
    assert result.events().empty and result.measures()["peace"].eq(1).all()
    assert result.measures("background").isna().all(axis=None)


def test_the_video_shows_the_first_episode(closing, tmp_path):
    shared = {"episodes": 2, "max_steps": 6, "seed": 3, **QUIET}
    games = [CRAMPED, {"name": "a/b", "substrate": "coins"}]
    evaluate(constant(5), games, video=tmp_path / "v.gif", video_options={"scale": 2}, **shared)
    assert {path.name for path in tmp_path.iterdir()} == {f"v-{CRAMPED}.gif", "v-a%2Fb.gif"}
    env = closing(MeltingpotEnv("coins", seed=3))
    data, expected = env.reset(), [env.render()]
    for _ in range(6):
        data = env.step(data.set(ACTION, torch.tensor([5, 5])))["next"]
        expected.append(env.render())
    with Image.open(tmp_path / "v-a%2Fb.gif") as video:
        shown = [
            np.array(frame.convert("RGB"))[::2, ::2] for frame in ImageSequence.Iterator(video)
        ]
    assert np.array_equal(shown, np.array(expected))


def test_only_focal_policies_get_downsampled_pixels():
    def expecting(side):
        def policy(data):
            assert data["agents", "observation", "RGB"].shape[1:] == (side, side, 3)
            return constant(0)(data)

        return policy

    shared = {"episodes": 1, "max_steps": 2, **QUIET}
    result = evaluate(expecting(11), "coins_0", background=expecting(88), downsample=8, **shared)
    assert result.settings["downsample"] == 8 and result.episodes["steps"][0] == 2


def test_numpy_values_do_as_pythons(tmp_path):
    plain = {
        "policy": ["random", "noop_bot"],
        "scenarios": ["coins"],
        "background": ["random"],
        "names_by_role": {"default": ["random", "noop_bot"]},
        "is_focal": [True, False],
        "roles": ["default"] * 2,
        "num_players": 2,
        "episodes": 2,
        "seed": 1,
        "max_steps": 5,
        "downsample": 8,
        "deterministic": True,
        "stock": True,
        "observations": "rgb",
        **QUIET,
    }
    arrays = {name: np.array(value)[()] for name, value in plain.items()}
    arrays["names_by_role"] = {"default": np.array(plain["policy"])}
    for name, arguments in (("plain", plain), ("arrays", arrays)):
        result = evaluate(**arguments, progress_file=tmp_path / "progress")
        result.to_json(tmp_path / name)
    assert (tmp_path / "plain").read_text() == (tmp_path / "arrays").read_text()
    assert result.summary(np.float32(0.5)).equals(result.summary(0.5))


@pytest.mark.parametrize(
    ("policy", "options", "workers"),
    [
        ("random", {"episodes": 10_000}, 0),
        ("random", {"worker_timeout": np.float32(9)}, 4),
        ("random", {"engine": "lua"}, 4),
        ("random", {"num_workers": 3}, 3),
        (global_draws, {}, 4),
        (global_draws, {"episodes": 2}, 2),
    ],
)
def test_workers_start_only_for_what_threads_cannot_do(monkeypatch, policy, options, workers):
    def stop(count):
        raise InterruptedError(count)

    monkeypatch.setattr(playing, "usable_cores", lambda: 4)
    monkeypatch.setattr(playing.schedule, "play_here", lambda *_: stop(0))
    monkeypatch.setattr(playing.schedule, "play_in_workers", lambda _, __, count, *___: stop(count))
    with pytest.raises(InterruptedError) as stopped:
        evaluate(policy, CRAMPED, **options)
    assert stopped.value.args == (workers,)


def test_a_finished_scenario_frees_its_games(monkeypatch):
    started, start = [], ScenarioSimulator.start

    def note(self, *args):
        assert not any(simulator() for simulator in started)
        started.append(weakref.ref(self))
        start(self, *args)

    monkeypatch.setattr(ScenarioSimulator, "start", note)
    evaluate("random", [CRAMPED, SCENARIO, "coins"], episodes=2, max_steps=2, **QUIET)
    assert len(started) == 3


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_gets_the_progress_bar(monkeypatch, terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    evaluate("random", SCENARIO, episodes=3, max_steps=1)
    assert "3/3" in sys.stderr.getvalue() if terminal else not sys.stderr.getvalue()


def test_all_is_every_scenario_whose_bots_are_present(monkeypatch):
    monkeypatch.setattr(models, "locate", lambda bot: None)
    monkeypatch.setattr(selection.catalogue, "scenarios", lambda: ["coins_0", SCENARIO, "coins_1"])
    with pytest.warns(UserWarning, match="Not evaluated: coins_0, coins_1.*fetch --bots"):
        result = evaluate("random", ["coins", "all"], episodes=1, max_steps=1, **QUIET)
    assert result.episodes["scenario"].tolist() == ["coins", SCENARIO]
    ways = {"focal": {"random": "python"}, "background": {"noop_bot": "python"}}
    assert result.settings["runs_on"] == ways
