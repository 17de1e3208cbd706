"""`rules=` and `add_components=`."""

import functools
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from both_engines import compare
from paths import PROJECT
from torchrl.envs import check_env_specs
from training_runs import QUIET, SMALL, example

from torchrl_envs_ext import (
    MeltingpotEnv,
    PlayerPolicy,
    _cache,
    evaluate,
    load_policy,
    save_policy,
    train,
)
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.meltingpot.rules import library
from torchrl_envs_ext.testing import assert_same

HARVEST, ACTION = "commons_harvest__open", ("agents", "action")
PROBES, GIVE = Path(__file__).with_name("probes.cc"), PROJECT / "examples/rules/give.cc"
LANE = {"ascii_map": "WWWWWW\nWQQAPW\nWWWWWW", "num_players": 2, "seed": 0}
GIVING = {"rules": GIVE, "add_components": {"avatar": {"Give": {}}}}
BRIEFLY = {"episodes": 1, "max_steps": 3, "progress": False}
TURN_RIGHT, OWN = 6, 8
lane = functools.partial(MeltingpotEnv, HARVEST, **LANE)


def step(env, *actions):
    return env.step(env.observe().set(ACTION, torch.tensor(actions)))["next"]


def face_to_face(env):
    """Has player 0 look east, at player 1 in the next cell."""
    env.reset()
    if env.objects("avatar")["position"][0, 0] == 2:
        for player, x in (0, 4), (1, 2), (0, 1):
            env.move("avatar", (x, 1), where=torch.arange(2) == player)
    while env.objects("avatar")["orientation"][0] != 1:
        step(env, TURN_RIGHT, 0)
    return env


def test_a_gift_is_an_action_with_a_reward_and_an_event(closing):
    env = face_to_face(closing(example("own_rules").with_giving(events=True, **LANE)))
    assert env.engine == "native" and env.action_names[OWN:] == ["GIVE"]
    own = step(env, OWN, 0)["agents"]
    assert own["reward"].flatten().tolist() == [-1, 2]
    assert [own["events", name].flatten().tolist() for name in ("give", "give_target")] == [
        [1, 0],
        [0, 1],
    ]


@pytest.mark.parametrize("observations", ["rgb", "tiles"])
def test_a_banished_player_never_comes_back(closing, observations):
    env = closing(example("own_rules").with_banishing(observations=observations, **LANE))
    check_env_specs(env)
    ready = step(face_to_face(env), OWN, 0)["agents", "observation", "READY_TO_BANISH"]
    assert ready.flatten().tolist() == [0, 0]
    away = env.object_states["avatar"].index("playerWait")
    assert all(
        step(env, 0, 1) is not None and env.objects("avatar")["state"][1] == away for _ in range(40)
    )
    before = env.render()
    assert (step(env, OWN, 0) is not None) and (env.render() == torch.tensor([200, 0, 200])).all(
        -1
    ).any()
    assert not (before == torch.tensor([200, 0, 200])).all(-1).any()


def test_an_unused_rule_leaves_the_episode_as_it_was(closing):
    played = []
    for env in closing(lane()), closing(lane(**GIVING)):
        torch.manual_seed(0)
        policy = lambda data: data.set(ACTION, torch.randint(OWN, (2,)))  # noqa: E731
        played.append(env.rollout(200, policy, trust_policy=True))
    assert_same(*played)


def test_every_hook_is_called(closing):
    added = {"scene": {"Tally": {"shows": True}}, "apple": {"Tally": {}}, "avatar": {"Tally": {}}}
    env = closing(lane(rules=PROBES, add_components=added))
    torch.manual_seed(0)
    start, update, run, *others = env.rollout(100)["next", "CALLS"][-1].tolist()
    assert (start, update, run) == (4, 400, 404) and min(others) > 0


@pytest.mark.parametrize("players", [3, 8, 13, 16])
def test_the_collective_reward_is_numpys_sum(closing, players):
    game = {"ascii_map": "Q" * 2 + "P" * 20, "num_players": players}
    env = closing(lane(rules=PROBES, add_components={"avatar": {"Tally": {}}}, **game))
    own = env.rollout(30)["next", "agents"]
    sums = [np.sum(each) for each in own["reward"][..., 0].tolist()]
    assert own["observation", "COLLECTIVE_REWARD"][:, 0, 0].tolist() == sums


MISTAKES = [
    *["not in this episode"] * 2,
    "player's index",
    "no avatar",
    *["Setup did not give"] * 2,
    "state of another kind",
    *["without that component"] * 2,
    *["out of range"] * 2,
    "off the map",
    "no state lists",
    "number of values",
    "exception",
    "It gives up",
    "Setup did not give",
    "no state 'It gives up'",
]


@pytest.mark.parametrize(("mistake", "words"), list(enumerate(MISTAKES, 1)))
def test_a_mistake_in_play_is_a_python_error(closing, mistake, words):
    for number in 0, mistake:  # The first leaves a handle behind.
        env = closing(
            lane(rules=PROBES, add_components={"avatar": {"Misuser": {"mistake": number}}})
        )
        env.rollout(2)
    with pytest.raises(RuntimeError, match=f"at step 3 (?s:.*){words}"):
        step(env, 0, 0)
    env.rollout(2)


@pytest.mark.parametrize(
    ("kind", "settings", "words"),
    [
        ("avatar", {}, "what"),
        ("avatar", {"what": "nothing", "colour": 1}, "colour"),
        ("avatar", {"what": 3}, "what"),
        ("avatar", {"what": "state", "of": "gone"}, "needs the state 'gone'"),
        ("avatar", {"what": "layer", "of": "uper"}, "needs the layer 'uper'"),
        ("avatar", {"what": "hit", "of": "zap"}, "needs the beam 'zap'"),
        ("avatar", {"what": "control", "of": "jump"}, "needs the control 'jump'"),
        ("avatar", {"what": "action", "of": "move"}, "which the game has"),
        ("avatar", {"what": "action", "of": "a b"}, "use letters"),
        ("apple", {"what": "action", "of": "jump"}, "belongs on an avatar"),
        ("avatar", {"what": "observe", "of": "X"}, "needs the hook `read`"),
        ("avatar", {"what": "updater"}, "needs the hook `run`"),
        ("avatar", {"what": "refuse"}, "Asker.*will not"),
        ("avatar", {"what": "throw"}, "Asker.*cannot"),
    ],
)
def test_a_mistake_in_setting_up_refuses_the_game(kind, settings, words):
    with pytest.raises(ValueError, match=words):
        lane(rules=PROBES, add_components={kind: {"Asker": settings}})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rules": GIVE}, "Nothing has a component"),
        ({**GIVING, "rules": None}, "Unknown component 'Give'.*pass its file as `rules`"),
        ({**GIVING, "add_components": {"avatar": {"Giv": {}}}}, "Did you mean 'Give'"),
        ({**GIVING, "add_components": {"avatars": {"Give": {}}}}, "Did you mean 'avatar'"),
        ({**GIVING, "add_components": {"avatar": ["Give"]}}, "must have the form"),
        ({**GIVING, "engine": "lua"}, "Lua engine cannot run"),
        ({**GIVING, "rules": 3}, "path of a C"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        lane(**options)


def test_a_stock_component_is_added_on_both_engines():
    ending = {"probabilityTerminationPerStep": 0.1, "minimumFramesPerEpisode": 5}
    added = {
        "grass": {"BeamBlocker": {"beamType": "zapHit"}},
        "scene": {"StochasticEpisodeEnding": ending},
    }
    assert compare(HARVEST, 40, add_components=added, ascii_map=LANE["ascii_map"], num_players=2)[
        "ending"
    ]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    lane().close()  # The games may be in the real one.
    monkeypatch.setenv(_cache.CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_compile_error_shows_the_file_and_the_line(cache, tmp_path, capsys):
    (source := tmp_path / "my rules.cc").write_text("// one\n// two\nint x = y;\n")
    assert main(["rollout", HARVEST, "-o", f"rules={source}"]) == 2
    assert f"\n{source}:3:" in capsys.readouterr().err and not list(cache.rglob("*.so"))
    source.write_text("int x;\n")
    with pytest.raises(ValueError, match="REGISTER_RULES"):
        lane(rules=source)


def test_the_cache_goes_by_content_and_sees_included_files(cache, tmp_path, monkeypatch):
    (source := tmp_path / "a.cc").write_text('#include "part.h"\n')
    (part := tmp_path / "part.h").write_text("int x = 1;\n")
    first = library.compile_rules(source)
    (copy := tmp_path / "b.cc").write_bytes(b'\xef\xbb\xbf#include "part.h"\r\n')
    with monkeypatch.context() as patched:
        patched.setenv("CXX", "false")
        assert library.compile_rules(copy) == first
    part.write_text("int x = 2;\n")
    assert library.compile_rules(source).digest != first.digest


def test_processes_that_start_at_once_compile_once(cache, tmp_path, monkeypatch):
    (source := tmp_path / "a.cc").write_text("int x;\n")
    counting = f"sh -c 'echo >> {tmp_path}/calls; exec \"$@\"' sh {' '.join(library.compiler())}"
    monkeypatch.setenv("CXX", counting)
    program = (
        f"from {library.__name__} import *; assert compile_rules('{source}').library.is_file()"
    )
    children = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(4)]
    assert [child.wait() for child in children] == [0] * 4
    assert (tmp_path / "calls").read_text() == "\n"


def test_workers_copies_and_snapshots_play_the_same_rules(closing):
    env, pooled = (
        closing(lane(num_envs=2, **GIVING)),
        closing(lane(num_envs=2, num_workers=1, **GIVING)),
    )
    played = []
    for each in closing(pickle.loads(pickle.dumps(env))), pooled, env:
        torch.manual_seed(0)
        played.append(each.rollout(40))
    assert_same(played[0], played[2])
    assert_same(played[1], played[2])
    assert_same(pooled.restore(env.snapshot()), env.observe())


@pytest.fixture(scope="module")
def other_rules(tmp_path_factory):
    source = tmp_path_factory.mktemp("rules") / "give.cc"
    source.write_text(GIVE.read_text().replace("-cost_", "-2 * cost_"))
    return {**GIVING, "rules": source}


def test_a_state_holds_a_digest_and_no_file(closing, other_rules, tmp_path, capsys):
    env = closing(lane(**GIVING))
    env.rollout(5)
    torch.save(state := env.state_dict(), file := tmp_path / "state.pt")
    assert b"give.cc" not in file.read_bytes() and b"Setup" not in file.read_bytes()
    other = closing(lane(**other_rules))
    for load in (lambda: other.load_state_dict(state), lambda: other.restore(env.snapshot())):
        with pytest.raises(ValueError, match="rules is"):
            load()
    assert main(["replay", str(file)]) == 2 and "`rules`" in capsys.readouterr().err
    assert main(["replay", str(file), "--rules", str(GIVE)]) == 0


def test_a_checkpoint_refuses_other_rules(closing, other_rules, tmp_path, monkeypatch):
    save_policy(tmp_path / "a.pt", PlayerPolicy(closing(lane(**GIVING)), hidden=4))
    with monkeypatch.context() as patched:
        patched.setattr(library, "_load", None)
        patched.setattr(subprocess, "run", None)
        policy = load_policy(tmp_path / "a.pt")
    with pytest.raises(ValueError, match="pass its file as `rules`"):
        evaluate(policy, **BRIEFLY)
    for game in {"rules": other_rules["rules"]}, {"stock": True}:
        with pytest.raises(ValueError, match="trained under rules of your own"):
            evaluate(policy, HARVEST, **game, **BRIEFLY)
    results = evaluate(policy, rules=GIVE, **BRIEFLY)
    assert results.settings["games"][HARVEST]["rules"] == policy.game.rules_digest


def test_a_stock_policy_plays_beside_the_rules_actions(closing):
    policy = PlayerPolicy(closing(lane()), hidden=4)
    assert evaluate(policy, HARVEST, **GIVING, **BRIEFLY).episodes.steps[0] == 3


def test_training_sees_a_rules_observation_and_resumes_only_with_the_rules(tmp_path, no_plots):
    game = {"rules": GIVE.with_name("banish.cc"), "add_components": {"avatar": {"Banish": {}}}}
    run = train(HARVEST, tmp_path, frames=24, **game, **LANE, **SMALL, **QUIET)
    assert "READY_TO_BANISH" in run.policy.network.observation_names
    with pytest.raises(ValueError, match="pass its file as `rules`"):
        train(out=tmp_path, resume=True, frames=48, **QUIET)
    run = train(out=tmp_path, resume=True, frames=48, rules=game["rules"], **QUIET)
    assert evaluate(run.policy, rules=game["rules"], **BRIEFLY).episodes.steps[0] == 3
