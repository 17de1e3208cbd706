"""MeltingpotEnv's seeds, arguments and errors."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from edits import edited
from torchrl.envs import check_env_specs

from torchrl_envs_ext import MeltingpotEnv, testing
from torchrl_envs_ext.meltingpot import catalogue

COOKING = "collaborative_cooking__cramped"
ACTION = ("agents", "action")


def with_settings(name, **changes):
    config = catalogue.get_config(name)
    build = config.lab2d_settings_builder
    config.lab2d_settings_builder = lambda **kwargs: {**build(**kwargs), **changes}
    return config


def play(env, actions):
    data, steps = env.reset(), []
    for action in actions:
        data = env.step(data.select().set(ACTION, torch.as_tensor(action)))["next"]
        steps.append(data)
        if data["done"].any():
            break
    return torch.stack(steps)


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_streams_share_no_episodes():
    env, seeds = MeltingpotEnv(COOKING), []
    assert env.episode_seed is None
    for seed in (0, 1):
        env.set_seed(seed)
        for _ in range(5):
            env.reset()
            seeds.append(env.episode_seed)
    assert len(set(seeds)) == 10
    assert seeds[0] == 1180961181  # Saved states rely on this mapping.


def test_global_generators_are_left_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    env = MeltingpotEnv("coins", seed=1, observations="tiles")
    play(env, [[1, 2]] * 30)
    env.reset(seed=2)
    assert states() == before


def test_a_new_seed_draws_a_new_coins_map_and_a_pickle_keeps_it():
    env = MeltingpotEnv("coins", seed=1)
    env.set_seed(2)
    second = env.reset()
    testing.assert_same(second, MeltingpotEnv("coins", seed=2).reset())
    testing.assert_same(second, pickle.loads(pickle.dumps(env)).reset())
    assert not torch.equal(second["RGB"], env.reset(seed=1)["RGB"])


def test_a_batch_of_coins_draws_right_from_one_atlas(closing):
    import meltingpot

    # A stock config, whose functions the workers must find without TensorFlow.
    config = meltingpot.substrate.get_config("coins")
    env = closing(MeltingpotEnv(config, seed=0, num_envs=6, num_workers=1, observations="tiles"))
    data = env.rollout(3)[:, -1]["next"]
    assert env.tile_names == MeltingpotEnv("coins", seed=9, observations="tiles").tile_names
    assert torch.equal(env.tile_renderer()(data["TILES"]), env.render())
    views = env.tile_renderer()(data["agents", "observation", "TILES"])
    assert torch.equal(views[:, 1], env.render("player_1"))
    assert len({tuple(tiles.unique().tolist()) for tiles in data["TILES"]}) > 1
    if sys.platform == "linux":
        with open(f"/proc/{env.worker_pids[0]}/maps") as file:
            libraries = file.read()
        assert "torchrl_envs_ext/_engine" in libraries
        assert "tensorflow" not in libraries and "libtorch" not in libraries


def test_playing_is_silent_and_light():
    done = run_python(
        "import sys\n"
        "from torchrl_envs_ext import MeltingpotEnv\n"
        f"for name in ('hidden_agenda', '{COOKING}'): MeltingpotEnv(name).rollout(3)\n"
        "assert not {'tensorflow', 'jax', 'meltingpot'} & set(sys.modules)\n"
    )
    assert not done.stdout and not done.stderr


@pytest.mark.sweep
def test_playing_leaves_the_stock_import_alone():
    run_python(
        "from torchrl_envs_ext import MeltingpotEnv\n"
        f"MeltingpotEnv('{COOKING}').rollout(3)\n"
        "import meltingpot\n"
        "assert meltingpot.substrate.build('coins', roles=['default'] * 2).reset().first()\n"
        "assert len(meltingpot.scenario.SCENARIOS) > 200\n"
    )


def test_the_engines_chatter_goes_to_logging(caplog):
    with caplog.at_level("INFO", "torchrl_envs_ext"):
        MeltingpotEnv(COOKING, engine="lua")
    assert "not found in the charPrefabMap" in caplog.text and "\x1b" not in caplog.text


def test_roles_set_the_players_and_can_group_them():
    env = MeltingpotEnv("daycare", roles=["parent", "child"], group_map="roles", seed=0)
    assert env.group_map == {"parent": ["player_0"], "child": ["player_1"]}
    check_env_specs(env)
    assert torch.equal(env.reset()["child", "observation", "RGB"][0], env.render(1))
    assert len(MeltingpotEnv("commons_harvest__open", roles=["default"] * 3).agent_names) == 3


def test_actions_reach_the_players_that_a_group_map_names():
    plain = play(MeltingpotEnv("coins", seed=0), [[5, 1]] * 3)
    swapped = MeltingpotEnv("coins", seed=0, group_map={"agents": ["player_1", "player_0"]})
    data = play(swapped, [[1, 5]] * 3)
    key = ("agents", "observation", "RGB")
    assert torch.equal(data["RGB"], plain["RGB"]) and torch.equal(data[key], plain[key].flip(1))


def test_options_choose_the_keys_and_dtypes():
    env = MeltingpotEnv("coins", world_rgb=False, float_dtype=torch.float32)
    check_env_specs(env)
    data = env.rollout(2)
    assert "RGB" not in data and env.render().shape == (136, 136, 3)
    assert data["next", "agents", "reward"].dtype == torch.float32
    assert env.action_names[:2] == ["NOOP", "FORWARD"]
    permitted = MeltingpotEnv("coins", permitted_only=True).reset()
    assert set(permitted["agents", "observation"].keys()) == {"RGB", "COLLECTIVE_REWARD"}
    assert "RGB" not in permitted


def test_the_permitted_observations_are_stocks():
    import meltingpot

    from torchrl_envs_ext.policies.permitted import PERMITTED_OBSERVATIONS

    assert PERMITTED_OBSERVATIONS == meltingpot.scenario.PERMITTED_OBSERVATIONS


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize("limit", ["max_steps", "the level's"])
def test_a_time_limit_on_an_odd_frame_stops_the_skip(truncate, limit):
    if limit == "max_steps":
        env = MeltingpotEnv(COOKING, max_steps=5, frame_skip=2, truncate=truncate)
    else:
        config = with_settings(COOKING, maxEpisodeLengthFrames=5)
        env = MeltingpotEnv(config, frame_skip=2, truncate=truncate)
    after = env.rollout(9)["next"]
    assert after["done"].flatten().tolist() == [False, False, True] and env.num_cycles == 5
    assert after["terminated"].any() != truncate
    assert ("truncated" in after) == truncate
    with pytest.raises(RuntimeError, match=r"Call reset\(\)"):
        env.rand_step()


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_a_real_ending_terminates_under_truncate(engine):
    torch.manual_seed(0)  # The actions decide when it ends, and some reach the time limit.
    env = MeltingpotEnv("coins", seed=0, truncate=True, frame_skip=100, engine=engine)
    after = env.rollout(50)["next"]
    assert after["terminated"][-1] and not after["truncated"].any()


def test_frame_skip_sums_the_rewards():
    actions = torch.randint(7, (150, 2), generator=torch.Generator().manual_seed(0))
    skipped = play(MeltingpotEnv("coins", seed=0, frame_skip=2), actions)
    single = play(MeltingpotEnv("coins", seed=0), actions.repeat_interleave(2, 0))
    rewards = single["agents", "reward"].unflatten(0, (-1, 2))
    assert rewards[:, 0].any() and torch.equal(skipped["agents", "reward"], rewards.sum(1))
    assert torch.equal(skipped["RGB"], single["RGB"][1::2])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ([0, -1], "player_1 is -1; expected an integer from 0 to 7"),
        ([8, 0], "player_0 is 8; expected an integer from 0 to 7"),
        ([1.0, 0.0], "dtype float32; expected integers from 0 to 7"),
        ([0, 0, 0], r"shape \(3,\); expected shape \(2,\)"),
    ],
)
def test_a_bad_action_is_named_and_loses_nothing(action, message):
    env = MeltingpotEnv(COOKING, seed=0)
    data = env.reset()
    with pytest.raises(ValueError, match=rf"\('agents', 'action'\).*{message}"):
        env.step(data.select().set(ACTION, torch.tensor(action)))
    with pytest.raises(KeyError, match="player_0, player_1"):
        env.step(data)
    after = env.step(data.select().set(ACTION, torch.tensor([1, 5])))["next"]
    testing.assert_same(after, play(MeltingpotEnv(COOKING, seed=0), [[1, 5]])[0])


def test_a_one_hot_row_of_zeros_is_refused():
    env = MeltingpotEnv(COOKING, categorical_actions=False)
    data = env.rand_action(env.reset())
    data[ACTION][1] = 0
    with pytest.raises(ValueError, match=r"player_1.*one-hot"):
        env.step(data)


def test_stepping_needs_a_live_episode():
    env = MeltingpotEnv(COOKING)
    for attempt in (env.rand_step, env.render):
        with pytest.raises(RuntimeError, match=r"Call reset\(\)"):
            attempt()
    env.close()
    with pytest.raises(RuntimeError, match="closed"):
        env.rand_step()


@pytest.mark.parametrize(
    ("substrate", "arguments", "message"),
    [
        ("comons_harvest_open", {}, "Did you mean 'commons_harvest__open'"),
        ("daycare", {"roles": ["child", "parnet"]}, "Did you mean 'parent'"),
        ("coins", {"roles": "default"}, "one role per player"),
        ("coins", {"roles": ["default"] * 3}, "3 players"),
        (COOKING, {"roles": ["default"] * 3}, "too few spawn points for 3 players"),
        (COOKING, {"roles": ["default"] * 3, "num_workers": 1}, "too few spawn points"),
        (COOKING, {"roles": ["default"] * 99}, "99 players"),
        (COOKING, {"max_steps": 0}, "max_steps must be at least 1"),
        (COOKING, {"group_map": {"RGB": ["player_0", "player_1"]}}, "cannot be named 'RGB'"),
        (COOKING, {"group_map": {"a": ["player_0"]}}, "lists player_1 0 times"),
        (COOKING, {"observations": "tile"}, "Did you mean 'tiles'"),
        ("coins", {"prefab_overrides": {"con": {}}}, "Did you mean 'coin'"),
        (
            "coins",
            {"prefab_overrides": {"coin": {"Coin": {"wait": 1}}}},
            "argument of Coin: 'wait'",
        ),
    ],
)
def test_bad_arguments_fail_at_construction(substrate, arguments, message):
    with pytest.raises(ValueError, match=message) as error:
        MeltingpotEnv(substrate, **arguments)
    assert "\x1b" not in str(error.value)


def test_a_map_without_spawn_points_fails_at_construction():
    with pytest.raises(ValueError, match="too few spawn points"):
        MeltingpotEnv(edited(COOKING, ascii_map="\n###\n# #\n###\n"))


@pytest.mark.oldest
def test_prefetching_changes_nothing():
    results = []
    for prefetch in (False, True):
        env = MeltingpotEnv("coins", seed=4, max_steps=25, engine="lua", prefetch=prefetch)
        first = play(env, [[1, 6]] * 25)
        assert (env._local_simulator._prefetch is not None) == prefetch
        second = play(env, [[1, 6]] * 25)
        env.set_seed(5)  # What was prepared is now the wrong episode.
        results.append(torch.cat([first, second, play(env, [[1, 6]] * 25)]))
    testing.assert_same(*results)
