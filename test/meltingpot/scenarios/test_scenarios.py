import collections
import pickle
import random
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from cases import conformance_checks
from scenario_policies import (
    ACTION,
    CRAMPED,
    SCENARIO,
    by_picture,
    constant,
    global_draws,
    lstm,
    play,
    same_worlds,
    some_actions,
)
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.envs import ExplorationType, set_exploration_type

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv, PlayerPolicy, testing
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.scenarios.population import Population, make_bots
from torchrl_envs_ext.protocol import Episode

MATRIX = "prisoners_dilemma_in_the_matrix__repeated"
NO_MODEL = [
    *(
        f"collaborative_cooking__{layout}_2"
        for layout in ("asymmetric", "circuit", "cramped", "crowded", "figure_eight")
    ),
    *(f"territory__{m}_{n}" for m in ("inside_out", "open", "rooms") for n in (2, 3)),
    "territory__rooms_14",
]


@pytest.fixture
def make(closing):
    def build(name=SCENARIO, **kwargs):
        return closing(MeltingpotScenarioEnv(name, **{"seed": 1, "prefetch": False, **kwargs}))

    return build


def test_catalogue():
    names = MeltingpotScenarioEnv.available_envs
    assert len(set(names)) == 312
    assert [n for n in names if not catalogue.describe(n)["needs_models"]] == NO_MODEL
    assert catalogue.scenarios("coins") == [f"coins_{i}" for i in range(7)]
    facts = catalogue.describe("collaborative_cooking__crowded_1")
    assert (facts["focal_players"], facts["background_players"]) == (6, 3)


@pytest.mark.parametrize("check", conformance_checks())
def test_conforms(check):
    def build(**kwargs):
        return MeltingpotScenarioEnv(
            SCENARIO, background="random", max_steps=6, num_workers=0, **kwargs
        )

    check(build)


@pytest.mark.parametrize("engine", [pytest.param("native", marks=pytest.mark.oldest), "lua"])
@pytest.mark.parametrize("observations", ["rgb", "tiles"])
def test_is_the_focal_part_of_its_substrate(make, closing, observations, engine):
    flags, focal = [False, True, False, True, True, False], [1, 3, 4]
    shared = {"observations": observations, "events": True, "frame_skip": 2, "seed": 1}
    name = "collaborative_cooking__figure_eight"
    shared["engine"] = engine
    env = make(name, is_focal=flags, background=constant(1), permitted_only=False, **shared)
    whole = closing(MeltingpotEnv(name, prefetch=False, **shared))
    actions = some_actions(10, 6)
    actions[:, [0, 2, 5]] = 1
    frames = play(env, actions[:, focal]), play(whole, actions)
    assert same_worlds(*frames)
    for (ours, _), (theirs, _) in zip(*frames, strict=True):
        testing.assert_same(ours["agents"], theirs["agents"][focal])
        testing.assert_same(ours.exclude("agents"), theirs.exclude("agents"))
    assert env.agent_names == ["player_0", "player_1", "player_2"]
    assert torch.equal(env.render("player_1"), whole.render(3))
    assert str(env.events()) == str(whole.events())


def test_shows_only_what_the_protocol_permits(make):
    data = make(f"{MATRIX}_0", background="random").reset()
    assert set(data.keys()) == {"agents", "done", "terminated"}
    seen = set(data["agents", "observation"].keys())
    assert seen == {"RGB", "INVENTORY", "READY_TO_SHOOT", "COLLECTIVE_REWARD"}


def test_groups_are_made_from_the_focal_roles(make):
    name = "bach_or_stravinsky_in_the_matrix__repeated"
    roles = ["bach_fan", "stravinsky_fan"]
    env = make(name, roles=roles, is_focal=[False, True], background="random", group_map="roles")
    assert env.group_map == {"stravinsky_fan": ["player_0"]}


def test_needs_no_tensorflow_and_no_torch_in_workers():
    script = f"""
import sys
sys.modules["tensorflow"] = None
from torchrl_envs_ext import MeltingpotScenarioEnv
env = MeltingpotScenarioEnv({SCENARIO!r}, num_workers=1, seed=0)
assert env.rollout(3).shape == (1, 3) and env.background_names() == [["noop_bot"]]
if sys.platform == "linux":
    loaded = open(f"/proc/{{env.worker_pids[0]}}/maps").read()
    assert "ext/_engine" in loaded and "libtorch" not in loaded and "tensorflow" not in loaded
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_bots_are_drawn_uniformly_by_role_with_replacement():
    bots = make_bots(dict.fromkeys("abc", "noop_bot"))
    population = Population(
        "background", {0: "x", 1: "x", 2: "y"}, bots, {"x": ["a", "b", "a"], "y": ["c"]}
    )
    draws = [tuple(population.draw(Episode(0, i), 0)[0]) for i in range(2000)]
    counts = collections.Counter(draws)
    assert set(counts) == {(p, q, "c") for p in "ab" for q in "ab"}
    assert all(430 < count < 570 for count in counts.values())
    # Saved states rely on these.
    assert ["".join(names) for names in draws[:6]] == ["bbc", "bbc", "bbc", "bbc", "bac", "bac"]


@pytest.mark.oldest
@pytest.mark.parametrize("shown", ["rgb", "tiles"])
@pytest.mark.parametrize("read", ["RGB", "TILES"])
def test_a_recurrent_bot_plays_as_it_would_in_the_substrate(make, closing, shown, read):
    whole = closing(MeltingpotEnv(CRAMPED, seed=1, prefetch=False))
    bot = by_picture() if read == "RGB" else by_picture("TILES", whole.tile_renderer())
    env, actions = make(background=bot, observations=shown), some_actions(12, 1)
    for _ in range(2):  # The second episode starts with no memory.
        data, memory, chosen = whole.reset(), None, set()
        for action, (_, picture) in zip(actions, play(env, actions), strict=False):
            assert torch.equal(picture, whole.render())
            theirs, memory = by_picture().module(data["agents", "observation", "RGB"][1:], memory)
            chosen.add(int(theirs))
            data = whole.step(data.set(ACTION, torch.cat([action, theirs])))["next"]
        assert len(chosen) > 3


@pytest.mark.oldest
def test_torchrls_lstm_as_a_bot(make, closing):
    env, whole = make(background=lstm()), closing(MeltingpotEnv(CRAMPED, seed=1, prefetch=False))
    actions, policy, data = some_actions(15, 1), lstm(), whole.reset()
    own = TensorDict({"is_init": torch.ones(1, 1, dtype=torch.bool)}, [1])
    for action, (_, picture) in zip(actions, play(env, actions), strict=False):
        assert torch.equal(picture, whole.render())
        policy(own.set("observation", data["agents", "observation"][1:]))
        data = whole.step(data.set(ACTION, torch.cat([action, own["action"]])))["next"]
        own = own["next"].set("is_init", torch.zeros(1, 1, dtype=torch.bool))


def test_a_bot_holds_its_action_for_its_own_frame_skip(make):
    def script(actions):
        return lambda data: data.set(ACTION, torch.tensor([actions.pop(0)]))

    slow = script([5, 1, 6])
    slow.frame_skip = 2
    envs = make(background=slow), make(background=script([5, 5, 1, 1, 6, 6]))
    for _ in range(2):  # Each episode gets a fresh copy, with a full script.
        assert same_worlds(*(play(env, some_actions(6, 1)) for env in envs))


def test_rows_in_workers_equal_single_envs(make):
    population = {"net": PlayerPolicy(make()), "draws": global_draws, "memory": by_picture()}
    batch = make(background=population, num_envs=4, num_workers=1, seed=3)
    singles = [make(background=population, seed=seed) for seed in batch.seeds]
    actions, drawn = some_actions(8, 4, 1), set()
    for _ in range(2):
        frames = play(batch, actions)
        for row, single in enumerate(singles):
            with set_exploration_type(ExplorationType.DETERMINISTIC):  # Not the bots' concern.
                own = play(single, actions[:, row])
            assert same_worlds(own, [(None, picture[row]) for _, picture in frames])
            assert single.background_names() == batch.background_names()[row]
            drawn.update(single.background_names())
    assert drawn == set(population)


def test_only_slow_bots_get_workers_by_default(make):
    assert not make(num_envs=2, background=[PlayerPolicy(make()), "random"]).worker_pids
    assert not make(num_envs=2, background=by_picture(), num_threads=2).worker_pids
    assert make(num_envs=1, worker_timeout=99).worker_pids
    assert make(num_envs=1, background=by_picture()).worker_pids


def test_bots_follow_the_seed_and_leave_global_generators_alone(make):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    first, second, other = (make(background=global_draws, seed=seed) for seed in (1, 1, 2))
    idle, before = torch.zeros(12, 1, dtype=torch.long), states()
    frames = play(first, idle)
    assert states() == before
    random.random(), np.random.rand(), torch.rand(1)
    assert same_worlds(frames, play(second, idle))
    assert not same_worlds(frames, play(other, idle))


def test_later_training_changes_neither_the_env_nor_its_copies(make, closing):
    policy = PlayerPolicy(make())
    env, actions = make(background=policy), some_actions(10, 1)
    before = play(make(background=policy), actions)
    with torch.no_grad():
        policy.network.head[-1].bias[5] = 99
    assert same_worlds(before, play(closing(pickle.loads(pickle.dumps(env))), actions))
    assert same_worlds(before, play(env, actions))
    assert not same_worlds(before, play(make(background=policy), actions))


def test_resumes_in_mid_episode_and_refuses_other_bots(make):
    policy = PlayerPolicy(make())
    env, fresh = make(background=policy), make(background=policy, seed=9)
    env.reset()
    play(env, some_actions(9, 1))
    state = env.state_dict()
    assert state["recipe"]["scenario"] == SCENARIO
    fresh.load_state_dict(state)
    for action in some_actions(9, 1):
        for one in (env, fresh):
            one.step(one.observe().set(ACTION, action))
        assert torch.equal(env.render(), fresh.render())
    for other in (make(), make(background=PlayerPolicy(env))):
        with pytest.raises(ValueError, match="background"):
            other.load_state_dict(state)


def test_tile_ids_are_those_of_the_substrate_whatever_the_roles(make, closing):
    name = "prisoners_dilemma_in_the_matrix__arena"
    env = make(f"{name}_7", background="random", observations="tiles")
    usual = closing(MeltingpotEnv(name, observations="tiles"))
    assert len(env.is_focal) < len(usual.roles)
    assert env.tile_names == usual.tile_names
    tiles = env.reset()["agents", "observation", "TILES"]
    assert torch.equal(usual.tile_renderer()(tiles[0]), env.render(0))


def test_a_bot_gets_tiles_in_its_own_ids(make, closing):
    other = closing(MeltingpotEnv("collaborative_cooking__figure_eight", observations="tiles"))
    bot = by_picture("TILES", other.tile_renderer())
    bot.tile_renderer = other.tile_renderer()
    env, actions = make(background=bot), some_actions(8, 1)
    assert env.tile_names != other.tile_names
    assert same_worlds(play(env, actions), play(make(background=by_picture()), actions))
    bot.tile_renderer = env.tile_renderer()
    with pytest.warns(UserWarning, match="no tile id for"):
        blind = TensorDictModule(
            lambda t: t[:, 0, 0, 0] * 0, [("agents", "observation", "TILES")], [ACTION]
        )
        blind.tile_renderer = env.tile_renderer()
        play(make("coins_0", background=blind), actions[:1])


def test_one_hot_bots(make):
    def one_hot(data):
        return data.set(ACTION, torch.eye(8)[[5]])

    envs = make(background=one_hot), make(background=constant(5))
    assert same_worlds(*(play(env, some_actions(3, 1)) for env in envs))


def reads(*keys):
    return TensorDictModule(lambda *values: 0, list(keys), [ACTION])


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        (f"{CRAMPED}_9", {}, "Did you mean"),
        (CRAMPED, {}, "is a substrate"),
        (object(), {}, "MeltingpotWrapper"),
        (SCENARIO, {"roles": ["default"]}, "fixes its roles"),
        (SCENARIO, {"world_rgb": True}, "render"),
        (SCENARIO, {"names_by_role": {}}, "need `background`"),
        (CRAMPED, {"is_focal": [True, False]}, "need `background`"),
        (CRAMPED, {"is_focal": [0, 1], "background": "random"}, "True or False"),
        (CRAMPED, {"is_focal": [True], "background": "random"}, "2 players"),
        (CRAMPED, {"is_focal": [False, False], "background": "random"}, "at least one focal"),
        (SCENARIO, {"background": []}, "A population is"),
        (SCENARIO, {"background": 3}, "must be a callable"),
        (SCENARIO, {"background": "randm"}, "Did you mean 'random'"),
        (SCENARIO, {"background": lambda d, lock=threading.Lock(): d}, "cannot be copied"),  # noqa: B008
        (SCENARIO, {"background": "random", "names_by_role": {"x": ["random"]}}, "role 'default'"),
        (SCENARIO, {"background": "random", "names_by_role": {"default": ["a"]}}, "policy 'a'"),
        (
            SCENARIO,
            {"background": "random", "names_by_role": dict.fromkeys(["default", "x"], ("random",))},
            "Unknown role 'x'",
        ),
        (SCENARIO, {"background": reads("RGB")}, "world's picture"),
        (SCENARIO, {"background": reads(*((g, "observation") for g in "ab"))}, "several groups"),
    ],
)
def test_bad_arguments(name, kwargs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MeltingpotScenarioEnv(name, **kwargs)


@pytest.mark.parametrize("action", [None, [8], [-1], [0.5], [[1, 1]], [[0.5] * 8]])
def test_a_bots_bad_action_is_named_and_a_reset_recovers(make, action):
    def bot(data):
        if data["is_init"]:
            return data.set(ACTION, torch.tensor([1]))
        return data if action is None else data.set(ACTION, torch.tensor(action))

    env = make(background={"odd": bot})
    with pytest.raises(ValueError, match="'odd' must write"):
        env.rollout(2)
    assert env.rollout(1).shape == (1,)


@pytest.mark.cuda
def test_a_bot_on_the_gpu_follows_the_seed(make):
    policy, before = PlayerPolicy(make()).cuda(), torch.cuda.get_rng_state()
    assert same_worlds(*(play(make(background=policy), some_actions(9, 1)) for _ in range(2)))
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.sweep
@pytest.mark.parametrize("name", catalogue.scenarios())
def test_every_scenario_plays(make, name):
    env = make(name, background=None if name in NO_MODEL else "random")
    assert env.rollout(3)[ACTION].shape == (3, catalogue.describe(name)["focal_players"])
