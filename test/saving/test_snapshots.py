"""`snapshot` and `restore`."""

import dataclasses
import hashlib
import pickle

import pytest
import resuming
import torch
from paths import FIXTURES
from samples import LEVELS

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv
from torchrl_envs_ext.testing import assert_same

# Dirt falls at random in every frame, so two generators soon show.
CLEAN_UP = {"component_overrides": {"DirtSpawner": {"delayStartOfDirtSpawning": 1}}}
# For the Lua, which builds its world again for each restore.
BROOK = """
    WWWWWWWWWWWW
    WHHHHHHHHFHW
    WHHHHHHHHHHW
    WHHHHHHHHHHW
    W P P P P  W
    W  P P P P W
    WBBBBBBBBBBW
    WWWWWWWWWWWW
"""


def river(**options):
    return MeltingpotEnv("clean_up", **{"seed": 0, "observations": "tiles", **CLEAN_UP, **options})


def play(env, steps=8, seed=0):
    """All rows get the same actions."""
    draws, data = torch.Generator().manual_seed(seed), env.maybe_reset(env.observe())

    def policy(td):
        actions = torch.randint(len(env.action_names), (len(env.agent_names),), generator=draws)
        return td.set(("agents", "action"), actions.expand(*env.batch_size, -1).clone())

    return env.rollout(steps, policy, tensordict=data, auto_reset=False, break_when_any_done=False)


def started(env, steps=5):
    env.reset()
    play(env, steps, seed=9)
    return env


def distinct_worlds(env):
    return len(env.render().unique(dim=0))


@pytest.mark.parametrize("name", LEVELS)
def test_a_copy_at_any_frame_goes_on_as_the_original_does(name):
    options = {"observations": "tiles", "events": True, "max_steps": 25}
    env, other = MeltingpotEnv(name, seed=1, **options), MeltingpotEnv(name, seed=2, **options)
    data = env.reset()
    for _ in range(40):
        again = other.restore(env.snapshot())
        assert_same(again, env.observe())
        assert repr(other.events()) == repr(env.events())
        if data["done"]:
            data = env.reset()
            continue
        action = env.rand_action(data)["agents", "action"]
        data = env.step(data)["next"]
        assert_same(other.step(again.set(("agents", "action"), action))["next"], data)


@pytest.mark.oldest
@pytest.mark.parametrize(
    "options",
    [{}, {"num_envs": 3}, {"num_envs": 3, "num_workers": 2}, {"engine": "lua"}, {"frame_skip": 2}],
    ids=str,
)
def test_going_back_repeats_all_that_followed(options):
    with started(river(ascii_map=BROOK, max_steps=12, **options)) as env:
        snapshot, shown = env.snapshot(), env.observe()
        first = play(env, 16)
        assert first["next", "done"].any()
        assert_same(env.restore(snapshot), shown)
        assert_same(play(env, 16), first)


def test_one_row_fills_a_batch_whose_rows_part_only_if_reseeded():
    single, batch = started(river(seed=5)), river(num_envs=4)
    snapshot, expected = single.snapshot(), play(single, 20)
    batch.restore(snapshot)
    for row in play(batch, 20):
        assert_same(row, expected)
    shown = batch.restore(snapshot, reseed=True)
    assert_same(shown[3], expected[0].select(*shown.keys(True, True)))
    play(batch, 20)
    assert distinct_worlds(batch) == 4
    batch.reset()
    assert len(set(batch.episode_seed)) == 4


def test_reseeds_follow_from_the_seed_and_never_repeat():
    def branches(env):
        snapshot, worlds = started(env).snapshot(), []
        for _ in range(3):
            env.restore(snapshot)
            env.restore(snapshot, reseed=True)
            play(env, 20)
            worlds.append(env.render())
        return torch.stack(worlds)

    env = river(ascii_map=BROOK)
    native = branches(env)
    assert len(native.unique(dim=0)) == 3
    assert torch.equal(native, branches(river(ascii_map=BROOK, engine="lua")))
    env.set_seed(0)
    assert torch.equal(native, branches(env))


@pytest.mark.parametrize(
    ("part", "rows", "expected"),
    [
        (2, None, [2, 2, 2, 2]),
        (-1, [0, 1], [3, 3, None, None]),
        (slice(None), torch.tensor([[False], [True], [False], [True]]), [None, 1, None, 3]),
        ([0, 1], [3, 0], [1, None, None, 0]),
        (slice(None, None, -1), None, [3, 2, 1, 0]),
        (0, [], [None] * 4),
    ],
)
def test_rows_are_chosen_on_both_sides(part, rows, expected):
    env = started(river(num_envs=4))
    snapshot, then = env.snapshot(), env.observe()
    play(env, 3)
    now, shown = env.observe(), env.restore(snapshot[part], rows)
    for row, source in enumerate(expected):
        assert_same(shown[row], now[row] if source is None else then[source])
    assert env.num_cycles == [8 if source is None else 5 for source in expected]
    loaded = river(num_envs=4, seed=1)
    loaded.load_state_dict(env.state_dict())
    resuming.assert_go_on_alike(env, loaded)


def branched(env):
    started(env)
    for _ in range(2):
        env.restore(env.snapshot()[0], reseed=True)
        play(env, 6)
    return env


@pytest.mark.parametrize("engine", ["native", pytest.param("lua", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("just_reseeded", [False, True])
def test_a_state_after_reseeds_plays_the_branches_again(engine, just_reseeded):
    env, loaded = branched(river(num_envs=2)), river(num_envs=2, engine=engine, num_workers=0)
    if just_reseeded:
        env.restore(env.snapshot(), reseed=True)
    state = resuming.through_a_file(env.state_dict())
    assert_same([*loaded.replay(state)][-1].exclude(("agents", "reward")), env.observe())
    loaded.load_state_dict(state)
    for each in (env, loaded):
        each.restore(each.snapshot(), rows=[1], reseed=True)
    resuming.assert_go_on_alike(env, loaded)


def test_a_version_2_state_opens():
    env, state = river(num_envs=2), torch.load(FIXTURES / "env_state_v2.pt", weights_only=True)
    own = env.state_dict()["identity"]
    state["identity"] |= {key: own[key] for key in ("dmlab2d", "dm-meltingpot")}
    env.load_state_dict(state)
    assert hashlib.sha256(env.render().numpy()).hexdigest()[:16] == "abc7dc88920617d4"


def test_a_snapshot_pickles_and_opens_on_other_engines_and_builds():
    env = branched(river())
    snapshot, expected = pickle.loads(pickle.dumps(env.snapshot())), play(env)
    foreign = dataclasses.replace(snapshot, copy_format="another build")
    for other, given in ((river(), snapshot), (river(), foreign), (river(engine="lua"), snapshot)):
        other.restore(given)
        assert_same(play(other), expected)


def test_restoring_plays_no_frame(monkeypatch):
    env = started(river())
    snapshot, expected = env.snapshot(), env.observe()
    play(env)
    for method in ("step", "reset"):
        monkeypatch.setattr(env._rows.pool.simulator, method, None)
    assert_same(env.restore(snapshot), expected)


def test_rows_take_the_snapshots_map_and_variant():
    variants = [{}, {"component_overrides": {"Coin": {"rewardSelfForMatch": 5.0}}}]
    env = MeltingpotEnv("coins", seed=0, num_envs=3, variants=variants)
    fresh = pickle.loads(pickle.dumps(env))
    env.reset(variant=1)
    snapshot, world = env.snapshot()[2], env.render()[2]
    env.reset(variant=0)
    assert env.restore(snapshot)["variant"].flatten().tolist() == [1, 1, 1]
    assert (env.render() == world).all()
    fresh.reset()
    fresh.reset()
    assert_same(env.reset()[:2], fresh.reset()[:2])


def test_a_scenario_goes_back_with_its_bots():
    flags = [True] + [False] * 6
    env = started(MeltingpotScenarioEnv("clean_up", is_focal=flags, background="random", seed=0))
    snapshot, expected, world = env.snapshot(), play(env), env.render()
    env.restore(snapshot)
    assert_same(play(env), expected)
    assert torch.equal(env.render(), world)


def test_an_ended_episode_stays_ended():
    env = river(max_steps=1)
    env.rand_step(env.reset())
    snapshot = env.snapshot()
    env.reset()
    data = env.restore(snapshot)
    assert data["done"]
    with pytest.raises(RuntimeError, match="finished"):
        env.rand_step(data)


def test_a_refused_restore_changes_nothing():
    env = river(num_envs=3)
    with pytest.raises(RuntimeError, match="reset"):
        env.snapshot()
    snapshot, before = started(env).snapshot(), env.observe()
    for arguments, kind, message in (
        ([started(MeltingpotEnv("clean_up")).snapshot()], ValueError, "another kind.*settings"),
        ([started(river(max_steps=99)).snapshot()], ValueError, "max_steps is 99"),
        ([env.state_dict()], TypeError, "load_state_dict"),
        ([snapshot[:2]], ValueError, "2 rows cannot fill 3"),
        ([snapshot[0], [3]], ValueError, "below 3"),
        ([snapshot[0], [True, False]], ValueError, "mask of 3"),
        ([snapshot[:2], [1, 1]], ValueError, "twice"),
        ([snapshot, None, "no"], ValueError, "reseed must be"),
    ):
        with pytest.raises(kind, match=message):
            env.restore(*arguments)
        assert_same(env.observe(), before)
