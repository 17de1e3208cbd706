import concurrent.futures
import contextlib
import logging
import pickle
import sys

import numpy as np
import pytest
import torch
from cases import ALL_CHECKS, QUICK_CHECKS
from PIL import Image

from torchrl_envs_ext import (
    DRIVING_OUTCOMES,
    BenchmarkEnvWrapper,
    BenchmarkSuite,
    DriveEnvWrapper,
    MetaDriveEnv,
    MetaDriveWrapper,
    testing,
)
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.driving.metadrive import engine

if sys.version_info >= (3, 12):
    pytest.skip("MetaDrive needs Python 3.11", allow_module_level=True)

import metadrive
from metadrive.policy.idm_policy import IDMPolicy
from metadrive.utils import Config


@pytest.fixture(autouse=True)
def _downloads_fail(monkeypatch):
    def refuse(update):
        raise AssertionError("MetaDrive tried to download its assets.")

    monkeypatch.setattr("metadrive.engine.base_engine.pull_asset", refuse)


def raw(**config):
    defaults = {"map": "S", "num_scenarios": 4, "log_level": logging.ERROR}
    return metadrive.MetaDriveEnv({**defaults, **config})


def hold(steering, throttle):
    return lambda td: td.set("action", torch.tensor([steering, throttle], dtype=torch.float32))


def outcome(rollout):
    return DRIVING_OUTCOMES[rollout["next", "outcome"][-1]]


@pytest.fixture
def no_worker(monkeypatch):
    """Has a `MetaDriveEnv` play in this process, since a worker takes seconds to start."""
    monkeypatch.setattr(MetaDriveEnv, "_plan_workers", lambda self, envs, workers: (envs, 0))


def test_conforms(monkeypatch):
    def make(seed, num_envs=None):  # The checks share one batch, for its workers' sake.
        if num_envs is None:
            return MetaDriveWrapper(raw(), time_limit=4, seed=seed)
        batch.set_seed(seed)
        return batch

    # These build envs of their own, or close the shared one.
    apart = testing.check_frame_skip, testing.check_copies, testing.check_closing
    checks = [check for check in QUICK_CHECKS if check not in apart]
    batch = MetaDriveEnv(map="S", num_scenarios=4, time_limit=4, num_envs=2)
    with monkeypatch.context() as patch:
        patch.setattr(MetaDriveEnv, "close", lambda self, **_: None)
        testing.check_env(make, 10, checks)
    testing.check_closing(make)


def test_frame_skip():
    def play(frame_skip):  # One after the other: two envs at once would need a worker.
        with MetaDriveWrapper(raw(), time_limit=5, frame_skip=frame_skip, seed=0) as env:
            return env.rollout(9, hold(0, 1))["next"]

    plain, skipping = play(1), play(2)
    shown = ("observation", "info", "outcome", "done", "terminated", "truncated")
    testing.assert_same(plain[[1, 3, 4]].select(*shown), skipping.select(*shown))
    sums = torch.stack([pair.sum(0) for pair in plain["reward"].split(2)])
    assert sums.all()
    torch.testing.assert_close(skipping["reward"], sums)


@pytest.mark.sweep
@pytest.mark.parametrize("observation", ["state", "birdeye", "vectorized"])
def test_conforms_in_workers(observation):
    testing.check_env(
        lambda **kwargs: MetaDriveEnv(observation=observation, time_limit=8, **kwargs),
        20,
        ALL_CHECKS,
    )


def test_an_env_from_any_thread_lives_beside_raw_metadrive_and_matches_it(closing):
    options = {"map": "C", "start_seed": 40, "num_scenarios": 3, "traffic_density": 0.2}
    mine = {"speed_reward_weight": 2.0, "crash_penalty": 7.0, "decision_repeat": 10}
    mine["costs"] = {"torch": lambda step: "torch" in sys.modules}
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        train = closing(pool.submit(MetaDriveEnv, seed=2**40, **options, **mine).result())
    data = train.rollout(200, hold(0, 1))
    assert not data["next", "costs", "torch"].any()
    scenario = data["info", "scenario"][0].item()
    assert scenario == 40 + train.episode_seed % 3

    config = {"speed_reward": 2.0, "crash_vehicle_penalty": 7.0, "decision_repeat": 10}
    with contextlib.closing(raw(**options, **config)) as stock, engine.no_download(stock):
        assert np.array_equal(stock.reset(seed=scenario)[0], data["observation"][0])
        for step in data["next"]:
            observation, reward, terminated, _, info = stock.step([0, 1])
            assert np.array_equal(observation, step["observation"])
            assert (np.float32(reward), terminated) == (step["reward"], step["terminated"])
            assert np.float32(info["velocity"]) == step["info", "velocity"]
    assert terminated and train.render(64).shape == (64, 64, 3)


def test_an_arrival_without_a_lidar(closing, no_worker):
    env = closing(
        MetaDriveEnv(observation="birdeye", map="S", traffic_density=0, success_reward=33)
    )
    arrival = env.rollout(200, hold(0, 1))["next"]
    assert arrival["reward"][-1] == 33
    assert arrival["info", "goal_reached"].flatten().tolist()[-2:] == [False, True]
    assert torch.equal(arrival["speed"], arrival["info", "velocity"])


def test_config_may_be_metadrives_own_and_hold_any_of_its_blocks(closing, no_worker):
    def on_a_parking_lot(step):
        return step.vehicle.navigation.map.blocks[-1].ID == "P"

    config = Config({"map": "P", "traffic_density": 0, "map_config": {"lane_num": 1}})
    env = closing(MetaDriveEnv(config=config, costs={"lot": on_a_parking_lot}))
    assert env.rollout(1)["next", "costs", "lot"] == 1


def test_alfs_settings_match_raw_metadrive_in_a_copy(closing, no_worker):
    options = {"map": "S", "traffic_density": 0, "num_scenarios": 6, "random_lane_num": True}
    expected, lanes = [], set()
    with contextlib.closing(raw(**options)) as stock, engine.no_download(stock):
        for scenario in (0, 1, 2, 3, 0):
            expected.append((scenario, stock.reset(seed=scenario)[0].copy()))
            lanes.add(stock.current_map.config["lane_num"])
    assert lanes == {2, 3}
    env = closing(pickle.loads(pickle.dumps(MetaDriveEnv(out_of_road_penalty=7, **options))))
    for scenario, observation in expected:
        assert np.array_equal(env.reset(scenario=scenario)["observation"], observation)
    data = env.rollout(200, hold(-0.3, 0.5))
    assert outcome(data) == "off_road" and data["next", "reward"][-1] == -7


def test_col_is_failure_holds_for_one_episode(closing):
    env = closing(MetaDriveWrapper(raw(traffic_density=0.5, num_scenarios=1)))
    start = env.reset(col_is_failure=False)
    lenient = env.rollout(80, hold(0, 1), auto_reset=False, tensordict=start)
    strict = env.rollout(80, hold(0, 1))
    assert outcome(strict) == "collided" and len(lenient) > len(strict)
    assert lenient["next", "costs", "vehicle_collision"][len(strict) - 1] == 20


@pytest.mark.parametrize("kind", [MetaDriveWrapper, DriveEnvWrapper])
def test_random_traffic_warns_that_the_seed_will_not_repeat(kind):
    with pytest.warns(UserWarning, match="random_traffic=True"):
        kind(raw(random_traffic=True), seed=0).close()


def test_a_wrapper_is_copied_until_it_is_reset(closing):
    env = closing(MetaDriveWrapper(raw(), seed=3))
    copy = closing(pickle.loads(pickle.dumps(env)))
    first = copy.reset()
    copy.close()
    testing.assert_same(first, env.reset())
    with pytest.raises(TypeError, match="Use MetaDriveEnv"):
        pickle.dumps(env)


def test_an_episode_depends_on_nothing_before_it(closing):
    env = closing(MetaDriveWrapper(raw(map="X", traffic_density=0.2), seed=0))

    def play(steps, **params):
        start = env.reset(**params)
        return env.rollout(steps, env.rule_based_policy, auto_reset=False, tensordict=start)

    first = play(40, scenario=1)
    play(5, scenario=2)
    testing.assert_same(first, play(40, scenario=1))
    other = play(2, scenario=5001, map="SS", traffic_density=0)
    assert other["info", "scenario"][0] == 5001 and len(env.engine.get_objects()) == 1
    assert [block.ID for block in env.current_map.blocks] == ["I", "S", "S"]
    testing.assert_same(first, play(40, scenario=1))


@pytest.mark.sweep
def test_long_episodes_repeat_in_any_order(closing):
    def play(scenarios):
        with contextlib.closing(MetaDriveEnv(traffic_density=0.2, time_limit=400)) as env:
            return {
                s: env.rollout(
                    400, env.rule_based_policy, auto_reset=False, tensordict=env.reset(scenario=s)
                )
                for s in scenarios
            }

    first, second = play(range(8)), play([7, 3, 5, 1, 0, 6, 2, 4, 7, 3])
    for scenario, episode in first.items():
        testing.assert_same(episode, second[scenario], f"The runs of scenario {scenario}")


@pytest.mark.sweep
@pytest.mark.parametrize("traffic_mode", ["trigger", "respawn"])
def test_dense_traffic_matches_raw_metadrive_through_crashes(closing, traffic_mode):
    config = {"traffic_mode": traffic_mode, "crash_vehicle_done": False, "force_destroy": True}
    env = closing(MetaDriveEnv(traffic_density=0.2, config=config, time_limit=200))

    def reckless(td):
        env.rule_based_policy(td)["action"][1] = 0.5
        return td

    crashes = 0
    with contextlib.closing(raw(map=3, traffic_density=0.2, **config)) as stock:
        for scenario in range(4):
            start = env.reset(scenario=scenario)
            data = env.rollout(200, reckless, auto_reset=False, tensordict=start)
            with engine.no_download(stock):
                stock.reset(seed=scenario)
            for action, after in zip(data["action"].tolist(), data["next"], strict=True):
                observation, reward, _, _, info = stock.step(action)
                assert np.array_equal(observation, after["observation"])
                assert np.float32(reward) == after["reward"]
                assert 20 * info["crash_vehicle"] == after["costs", "vehicle_collision"]
                crashes += info["crash_vehicle"]
    assert crashes


def test_the_rule_based_policy_is_metadrives(closing):
    with contextlib.closing(raw(map="C", agent_policy=IDMPolicy)) as stock:
        with engine.no_download(stock):
            stock.reset(seed=1)
        expected = [stock.step([0, 0])[-1]["raw_action"] for _ in range(100)]
    env = closing(MetaDriveWrapper(raw(map="C", start_seed=1, num_scenarios=1)))
    data = env.rollout(100, lambda td: env.rule_based_policy(env.rule_based_policy(td)))
    assert np.abs(expected)[:, 0].max() > 0.05
    np.testing.assert_allclose(data["action"], expected, atol=1e-3)


def test_outcomes_and_flags(closing):
    env = closing(MetaDriveWrapper(raw(traffic_density=0, num_scenarios=1), time_limit=110))
    for policy, expected in [
        (hold(0, 1), "success"),
        (hold(0.3, 0.5), "wrong_direction"),
        (hold(-0.3, 0.5), "off_road"),
        (hold(0, -1), "stuck"),
        (hold(0, 0.1), "timeout"),
    ]:
        data = env.rollout(200, policy)
        after, limited = data["next"], expected in ("stuck", "timeout")
        assert outcome(data) == expected and (after["outcome"][:-1] == -1).all()
        assert (after["truncated"][-1], after["terminated"][-1]) == (limited, not limited)
        assert torch.equal(after["info", "steering"], data["action"][:, :1].abs())
        torch.testing.assert_close(after["episode_return"], after["reward"].cumsum(0))


def test_costs_on_the_road(closing):
    def play(policy, **options):
        stock = raw(traffic_density=0.5, num_scenarios=1)
        with contextlib.closing(MetaDriveWrapper(stock, **options)) as env:
            return env.rollout(200, policy)

    free, charged = play(hold(0, 1)), play(hold(0, 1), cost_weight=0.5)["next"]
    assert outcome(free) == "collided"
    assert charged["costs", "vehicle_collision"].flatten().tolist()[-2:] == [0, 20]
    total = sum(charged["costs"].values())
    torch.testing.assert_close(charged["reward"], free["next", "reward"] - 0.5 * total)

    steps = []
    costs = {"line": "broken_line", "spy": lambda step: steps.append(step) or 1}
    data = play(hold(-0.1, 0.5), costs=costs, frame_skip=2)
    assert data["costs", "spy"][:3].flatten().tolist() == [0, 2, 2]
    assert data["next", "costs", "line"].min() == 0
    assert data["next", "costs", "line"].max() == pytest.approx(0.1)
    assert steps[0].seconds == pytest.approx(0.1)
    assert steps[0].speeds[:3] == (data["info", "velocity"][0].item(),) * 3
    assert steps[5].headings == tuple(step.headings[-1] for step in steps[2:6])


def test_vectorized_is_in_the_egos_frame(closing):
    stock = raw(map="C", traffic_density=0.2, num_scenarios=1)
    env = closing(MetaDriveWrapper(stock, observation="vectorized", max_lanes=99, history=6))
    data = env.rollout(110, env.rule_based_policy)
    assert data["ego_mask"][:7].sum(-1).tolist() == [1, 2, 3, 4, 5, 6, 6]
    last, ego = data["next"][-1], stock.agent
    assert abs(ego.heading_theta) > 0.2
    assert last["ego"][-1].tolist() == pytest.approx([0, 0, 0, ego.speed], abs=1e-6)
    assert last["ego"][-2, 0] == pytest.approx(-0.1 * ego.speed, rel=0.05)

    others = [v for v in stock.engine.traffic_manager.vehicles if v is not ego]
    local = [ego.convert_to_local_coordinates(v.position, ego.position) for v in others]
    near = sorted((p for p in local if np.hypot(*p) <= 40), key=lambda p: np.hypot(*p))
    seen = last["vehicles_mask"]
    assert seen[:, -1].sum() == len(near) > 1
    np.testing.assert_allclose(last["vehicles"][: len(near), -1, :2], near, atol=0.05)
    assert not last["vehicles"][~seen].any() and not last["lanes"][~last["lanes_mask"]].any()

    own = last["lanes"][0]
    assert last["lanes_on_route"][0] and own.norm(dim=-1).min() < 1.5
    assert (own.diff(dim=0)[:, 0] > 0).all()
    assert 0 < last["lanes_on_route"].sum() < last["lanes_mask"].sum() < 99
    assert env.observation_spec.is_in(last.select(*env.observation_spec.keys()))


def test_birdeye_and_render_show_the_scene(closing):
    stock = raw(traffic_density=0.3, num_scenarios=1, random_spawn_lane_index=False)
    env = closing(MetaDriveWrapper(stock, observation="birdeye", raster_size=81, view_distance=40))
    data = env.rollout(50, env.rule_based_policy)["next"][-1]
    road, route, lines, others, ego = data["birdeye"]
    # About a pixel a metre. The ego is in the leftmost of three lanes, beside the centre line.
    assert road[40, 29:49].all() and not road[40, :26].any() and not road[40, 52:].any()
    assert route[40, 39:49].all() and not route[40, :37].any()
    assert lines[40, 38] == 1 and lines[40, 42] == 0.5
    assert ego[40, 40] == 1 and not ego[:36].any() and 0 < ego[45, 40] < 1
    cars = [v for v in stock.engine.traffic_manager.vehicles if v is not stock.agent]
    local = [
        stock.agent.convert_to_local_coordinates(v.position, stock.agent.position) for v in cars
    ]
    ahead, left = min(local, key=lambda p: np.hypot(*p))
    assert others[round(40 - ahead * 81 / 80), round(40 - left * 81 / 80)] == 1

    picture = env.render(81)
    assert picture.dtype == torch.uint8 and picture[40, 40].tolist() == [230, 90, 40]
    testing.assert_same(data.select("birdeye"), env.observe().select("birdeye"))


def test_the_generic_wrapper_takes_raw_metadrive(closing):
    env = closing(DriveEnvWrapper(raw(discrete_action=True, start_seed=9, horizon=3), seed=1))
    data = env.rollout(9)
    assert len(data) == 3 and outcome(data) == "timeout" and 9 <= env.current_seed < 13
    assert env.render().shape == (400, 400, 3)


def test_a_suite_on_raw_metadrive_with_replays(closing, tmp_path):
    suite = BenchmarkSuite.load("MetaDriveRoundabout-v0")[2:4]
    env = closing(BenchmarkEnvWrapper(raw(), suite, time_limit=3, replay_dir=tmp_path, seed=0))
    assert env.evaluate(env.rule_based_policy).rates["MetaDriveRoundabout-v0"]["timeout"] == 1
    assert env.current_seed == 5001 and env.current_map.blocks[-1].ID == "O"
    with Image.open(tmp_path / "seed0-episode00001.gif") as video:
        assert video.size == (400, 400)


def test_the_command_prints_the_report(capsys, no_worker):
    assert main(["drive", "MetaDriveStraight-v0", "--episodes", "1"]) == 0
    header, _, row = (
        line.replace("|", "").split() for line in capsys.readouterr().out.splitlines()
    )
    assert header[:3] == ["suite", "episodes", "success"]
    assert row[:3] == ["MetaDriveStraight-v0", "1", "100.0%"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observation": "birdseye"}, "Did you mean 'birdeye'"),
        ({"map": "SZ"}, "block letters"),
        ({"map": 0}, "map must be at least 1"),
        ({"traffic_density": 10}, "from 0 to 1"),
        ({"crash_penalty": float("nan")}, "finite number"),
        ({"num_scenarios": 0}, "at least 1"),
        ({"time_limit": 0}, "time_limit must be at least 1"),
        ({"history": 0}, "history must be at least 1"),
        ({"out_of_road_penalty": "5"}, "finite number"),
        ({"random_lane_num": "no"}, "must be True or False"),
        ({"map": 10**4}, "map must be at most 100"),
        ({"map": "S" * 101}, "length of map must be at most 100"),
        ({"num_scenarios": 10**9}, "at most 10,000,000"),
        ({"config": {"num_scenarios": 10**9}}, "at most 10,000,000"),
        ({"config": {"map_config": {"config": 10**9}}}, "map must be"),
        ({"map": "S", "config": {"map_config": {"config": 2}}}, "both give the blocks"),
        ({"decision_repeat": 10**9}, "at most 1,000"),
        ({"observation": "birdeye", "raster_size": 10**5}, "at most 4,096"),
        ({"num_envs": 10**4}, "at most 512"),
        ({"costs": {"shape": abs}}, "cannot hold a key named 'shape'"),
        ({"num_envs": 4, "num_workers": 2}, "one worker per env"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        MetaDriveEnv(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"raster_size": 64}, "no effect on observation='state'.*'birdeye'"),
        ({"observation": "birdeye", "max_lanes": 9}, "no effect.*'vectorized'"),
        ({"costs": (), "cost_weight": 1}, "no effect without costs"),
    ],
)
def test_a_setting_of_what_is_switched_off_warns(options, message):
    with pytest.warns(UserWarning, match=message):
        MetaDriveWrapper(raw(), **options).close()


def test_mistakes_leave_the_env_usable(closing):
    second = MetaDriveWrapper(raw())
    values = [None, 1.0]
    env = closing(MetaDriveWrapper(raw(), costs={"toll": lambda step: values.pop(0)}))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert "main thread" in str(pool.submit(env.reset).exception())
    with pytest.raises(RuntimeError, match="reset"):
        env.render()
    with pytest.raises(ValueError, match="cost 'toll' must be a finite number"):
        env.rollout(1)
    data = env.reset()
    with pytest.raises(ValueError, match="Unknown reset parameter 'town'"):
        env.reset(town="Town01")
    with pytest.raises(RuntimeError, match="Another MetaDrive env"):
        second.reset()
    second.close()
    assert env.step(env.rand_action(data))["next", "costs", "toll"] == 1
    with pytest.raises(TypeError, match="need DriveEnvWrapper"):
        MetaDriveWrapper(object())
