"""The vector envs equal their libraries' own loops over single envs with the same seeds."""

import functools
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from stable_baselines3 import PPO
from stable_baselines3.common import vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from torchrl_envs_ext import gymnasium_env, gymnasium_vector_env, sb3_vec_env
from torchrl_envs_ext.meltingpot.native.batch import NativeBatch

KITCHEN = "collaborative_cooking__cramped"
HARVEST = "commons_harvest__open"
ORCHARD = {"roles": ["default"] * 2, "max_steps": 27, "frame_skip": 2, "events": True}
MATRIX = "prisoners_dilemma_in_the_matrix__repeated"


def assert_equal(ours, theirs):
    assert data_equivalence(ours, theirs, exact=True)


class Singles:
    """A single env for each row, in which the game's other players act as their rows do."""

    def __init__(self, name, vector, **options):
        self.draws = np.random.default_rng(0)
        self.players, self.rows = vector.num_players, vector.num_envs
        self.choices = len(vector.torchrl_env.action_names)
        seeds = np.repeat(vector.torchrl_env.seeds, self.players)
        self.factories = [
            functools.partial(self.build, name, row, seed=seed, **options)
            for row, seed in enumerate(seeds)
        ]

    def build(self, name, row, **options):
        game, player = divmod(row, self.players)
        assert self.players <= 2

        def partner(observation):
            return self.actions[game * 2 + 1 - player]

        others = partner if self.players == 2 else None
        return gymnasium_env(name, player=player, others=others, **options)

    def draw(self):
        # Walking forward half of the time reaches the apples.
        drawn = self.draws.integers(self.choices, size=self.rows)
        self.actions = np.where(self.draws.random(self.rows) < 0.5, 1, drawn)
        return self.actions


def compare_with_sync(shut, name, mode, steps, batching=None, **options):
    """Returns the steps. Game 1 restarts early, so that the games end at different times."""
    options["render_mode"] = "rgb_array"
    ours = shut(
        gymnasium_vector_env(name, 3, autoreset_mode=mode, seed=5, **options, **batching or {})
    )
    singles = Singles(name, ours, **options)
    theirs = shut(SyncVectorEnv(singles.factories, autoreset_mode=mode))
    for space in ("observation", "action", "single_observation", "single_action"):
        assert getattr(ours, f"{space}_space") == getattr(theirs, f"{space}_space")
    results, played = [(ours.reset(), theirs.reset())], []
    for step in range(steps):
        actions = singles.draw()
        results.append((ours.step(actions), theirs.step(actions)))
        played.append(results[-1][0])
        mask = (played[-1][2] | played[-1][3]) & (ours.autoreset_mode is AutoresetMode.DISABLED)
        mask |= (np.arange(ours.num_envs) // ours.num_players == 1) & (step == 1)
        if mask.any():
            results.append([env.reset(options={"reset_mask": mask}) for env in (ours, theirs)])
    assert_equal(ours.render(), theirs.render())
    for result, expected in results:  # Only now, so that an overwritten array shows.
        assert_equal(result, expected)
    return played


@pytest.mark.oldest
@pytest.mark.parametrize("mode", AutoresetMode)
def test_equals_gymnasiums_own_loop(shut, mode):
    played = compare_with_sync(shut, HARVEST, mode, 45, **ORCHARD)
    _, rewards, _, truncations, infos = zip(*played, strict=True)
    assert np.any(rewards)
    assert any(info["events"]["edible_consumed"].any() for info in infos)
    assert {2, 4} <= {flags.sum() for flags in truncations}


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        (MATRIX, "SameStep", {"observations": "tiles", "truncate": False, "world_rgb": True}),
        (KITCHEN, "NextStep", {"batching": {"num_workers": 1}}),
        (f"{KITCHEN}_2", "NextStep", {"batching": {"num_workers": 0}, "events": True}),
        pytest.param(KITCHEN, "NextStep", {"engine": "lua"}, marks=pytest.mark.sweep),
    ],
)
def test_the_envs_options_reach_it(shut, name, mode, options):
    played = compare_with_sync(shut, name, mode, 9, max_steps=3, **options)
    assert any(step[3 if options.get("truncate", True) else 2].any() for step in played)


@pytest.mark.parametrize("workers", [0, 1])
def test_all_games_may_restart_in_one_step(shut, workers):
    envs, plain = (
        shut(gymnasium_vector_env(KITCHEN, 2, max_steps=1, seed=1, num_workers=n))
        for n in (workers, 0)
    )
    envs.reset(), plain.reset()
    assert envs.step([1] * 4)[3].all()
    observations, *results, _ = envs.step([-1] * 4)  # These actions are not played.
    assert_equal(observations, plain.reset()[0])
    assert not np.any(results)


def test_a_seed_restarts_the_games_of_its_mask(shut):
    envs = shut(gymnasium_vector_env("clean_up", num_envs=2))
    assert (envs.num_envs, envs.num_games, envs.num_players) == (14, 2, 7)
    assert envs.reset(seed=np.int64(3))[0] in envs.observation_space
    assert (envs.np_random_seed, envs.torchrl_env.seeds[0]) == (3, 3)
    assert envs.render() is None
    first = envs.torchrl_env.episode_seed
    envs.reset()
    second = envs.torchrl_env.episode_seed
    envs.reset(seed=3, options={"reset_mask": np.arange(14) >= 7})
    assert envs.torchrl_env.episode_seed == [second[0], first[1]] != second


@pytest.mark.parametrize("mode", AutoresetMode)
def test_gymnasiums_wrappers_work_on_it(shut, mode):
    envs = shut(gymnasium_vector_env(HARVEST, 2, autoreset_mode=mode, **ORCHARD))
    if mode is not AutoresetMode.SAME_STEP:  # Gymnasium's observation wrappers refuse that one.
        envs = wrappers.FilterObservation(envs, ["RGB"])
    envs = wrappers.DictInfoToList(wrappers.RecordEpisodeStatistics(envs))
    envs.reset(seed=5)
    envs.action_space.seed(0)
    returns, recorded = np.zeros(4), []
    while len(recorded) < 3:
        observations, rewards, _, ended, infos = envs.step(envs.action_space.sample())
        returns += rewards
        assert observations in envs.observation_space
        if ended.any():
            episodes = [(info["episode"]["r"], info["episode"]["l"]) for info in infos]
            assert episodes == [(total, 14) for total in returns]
            recorded.append(returns)
            returns = np.zeros(4)
            if mode is AutoresetMode.SAME_STEP:
                assert infos[3]["final_obs"] in envs.single_observation_space
            elif mode is AutoresetMode.DISABLED:
                envs.reset(options={"reset_mask": ended})
    assert np.any(recorded)


def test_bad_calls_lose_nothing(shut):
    envs = shut(gymnasium_vector_env(KITCHEN, 2, autoreset_mode="Disabled", max_steps=1))
    with pytest.raises(RuntimeError, match="first reset"):
        envs.reset(options={"reset_mask": np.arange(4) < 2})
    envs.reset()
    episodes = envs.torchrl_env.episode_seed
    for actions in ([0, 0], np.zeros(4), np.zeros((2, 2), int), None):
        with pytest.raises(ValueError, match=r"integer actions of shape \(4,\)"):
            envs.step(actions)
    for bad in (-1, 8):
        with pytest.raises(ValueError, match=r"row 2 \(player_0 of game 1\) is .* 0 to 7"):
            envs.step([0, 0, bad, 0])
    for mask in ([True] * 2, [1] * 4, [False] * 4):
        with pytest.raises(ValueError, match="a bool for each of the 4 rows"):
            envs.reset(options={"reset_mask": mask})
    with pytest.raises(ValueError, match=r"leaves out row 3 \(player_1 of game 1\)"):
        envs.reset(options={"reset_mask": np.arange(4) < 3})
    with pytest.raises(ValueError, match="Unknown reset option 'level'"):
        envs.reset(options={"level": 2})
    with pytest.raises(ValueError, match="share its seed"):
        envs.reset(seed=[1, 2, 3, 4])
    assert envs.step(torch.ones(4, dtype=torch.uint8))[3].all()
    with pytest.raises(RuntimeError, match="reset_mask"):
        envs.step([0] * 4)
    assert envs.torchrl_env.episode_seed == episodes
    with pytest.raises(ValueError, match="SameStep"):
        gymnasium_vector_env(KITCHEN, autoreset_mode="same_step")
    with pytest.raises(ValueError, match="num_envs must be"):
        gymnasium_vector_env(KITCHEN, None)


def test_a_bad_action_delays_no_autoreset(shut):
    envs = shut(gymnasium_vector_env(KITCHEN, 2, max_steps=2))
    envs.reset()
    envs.step([0] * 4)
    envs.reset(options={"reset_mask": np.arange(4) >= 2})
    assert envs.step([0] * 4)[3].tolist() == [True, True, False, False]
    with pytest.raises(ValueError, match="row 3"):
        envs.step([0, 0, 0, 9])
    assert envs.step([0] * 4)[3].tolist() == [False, False, True, True]
    assert envs.torchrl_env.num_cycles == [0, 2]


@pytest.mark.parametrize("truncate", [True, False])
def test_equals_sb3s_own_loop(shut, truncate):
    options = {**ORCHARD, "truncate": truncate, "render_mode": "rgb_array"}
    ours = shut(sb3_vec_env(HARVEST, 3, seed=5, **options))
    singles = Singles(HARVEST, ours, **options)
    theirs = shut(vec_env.DummyVecEnv(singles.factories))
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    results = [[dict(env.reset()) for env in (ours, theirs)]]
    for step in range(35):
        if step == 2:  # SB3 has no partial reset, and the games should end at different times.
            ours.torchrl_env.reset(
                ours.torchrl_env.observe().set("_reset", torch.arange(3)[:, None] == 1)
            )
            theirs.env_method("reset", indices=[2, 3])
        actions = singles.draw()
        steps = [env.step(actions) for env in (ours, theirs)]
        results.append([(dict(observations), *rest) for observations, *rest in steps])
        assert ours.reset_infos == theirs.reset_infos
    for result, expected in results:
        assert_equal(result, expected)
    assert any(result[1].any() for result, _ in results[1:])
    assert {result[2].sum() for result, _ in results[1:]} == {0, 2, 4}
    assert_equal(ours.get_images(), theirs.get_images())
    assert_equal(ours.render(), vec_env.base_vec_env.tile_images(theirs.get_images()[::2]))


def test_sb3s_seed_waits_for_reset(shut):
    env, plain = (shut(sb3_vec_env(HARVEST, 2, max_steps=1, seed=1)) for _ in range(2))
    env.reset(), plain.reset()
    seeds = env.seed(9)
    assert_equal(env.step(np.zeros(14, int))[0], plain.step(np.zeros(14, int))[0])
    first = env.reset()
    assert seeds == np.repeat(env.torchrl_env.seeds, 7).tolist()
    assert_equal(first, shut(sb3_vec_env(HARVEST, 2, seed=9)).reset())
    assert not data_equivalence(env.reset(), first, exact=True)
    drawn = env.seed()
    env.reset()
    assert drawn[::7] == env.torchrl_env.seeds != seeds[::7]


def lines_run(call):
    """Counts the lines of Python that a call runs, in any module."""
    events, before = [], sys.gettrace()

    def trace(frame, event, argument):
        events.append(event)
        return trace

    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(before)
    return events.count("line")


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "SB3"])
def test_no_python_runs_for_each_row(shut, mode):
    factory = functools.partial(gymnasium_vector_env, autoreset_mode=mode)

    def lines(games):
        envs = shut((sb3_vec_env if mode == "SB3" else factory)(KITCHEN, games, **options))
        envs.reset()
        return [lines_run(lambda: envs.step(np.zeros(2 * games, int))) for _ in range(4)]

    options = {"max_steps": 2, "events": True, "world_rgb": True}  # Episodes end and restart.
    few, many = lines(10), lines(210)
    assert min(few) > 50
    assert (np.subtract(many, few) < 100).all()  # A line for each game would add 200.


def test_a_step_that_restarts_a_game_draws_once(shut, monkeypatch):
    draws, draw, step = [], NativeBatch.draw, NativeBatch.step_and_draw
    monkeypatch.setattr(NativeBatch, "draw", lambda *args: draws.append(1) or draw(*args))
    monkeypatch.setattr(NativeBatch, "step_and_draw", lambda *a: draws.extend(a[3]) or step(*a))
    envs = shut(gymnasium_vector_env(KITCHEN, 2, max_steps=1))
    envs.reset()
    assert [envs.step([0] * 4)[3].all() for _ in range(3)] == [True, False, True]
    assert len(draws) == 4
    envs.close()
    with pytest.raises(RuntimeError, match="the env is closed"):
        envs.step([0] * 4)


def test_a_state_saved_after_an_autoreset_resumes(shut):
    envs, later = (shut(gymnasium_vector_env(HARVEST, 2, max_steps=3, seed=s)) for s in (0, 1))
    envs.reset(), later.reset()
    actions = np.random.default_rng(0).integers(8, size=(9, 14))
    for each in actions[:5]:
        envs.step(each)
    later.torchrl_env.load_state_dict(envs.torchrl_env.state_dict())
    for each in actions[5:]:
        assert_equal(later.step(each), envs.step(each))


def trained(env, policy, seed=2):
    """Returns a model after one update, and its weights before and after."""
    model = PPO(policy, env, n_steps=6, batch_size=12, n_epochs=1, seed=seed, device="cpu")
    before = torch.tensor(model.policy.parameters_to_vector())
    return model.learn(6 * env.num_envs), before, torch.tensor(model.policy.parameters_to_vector())


def test_ppo_learns_from_pixels_and_bootstraps_at_time_limits(shut):
    def train(**options):
        env = vec_env.VecExtractDictObs(
            shut(sb3_vec_env(KITCHEN, 2, max_steps=4, **options)), "RGB"
        )
        return trained(vec_env.VecMonitor(vec_env.VecFrameStack(env, 2)), "CnnPolicy")

    model, before, after = train()
    assert after.isfinite().all()
    assert not after.equal(before)
    assert [episode["l"] for episode in model.ep_info_buffer] == [4] * 4
    # No soup is served so soon: a reward is the value of a terminal observation.
    assert model.rollout_buffer.rewards.all(1).tolist() == [False] * 3 + [True, False, False]
    assert not train(truncate=False)[0].rollout_buffer.rewards.any()
    lengths = evaluate_policy(model, model.env, 4, return_episode_rewards=True)[1]
    assert lengths == [4] * 4


def test_ppos_seed_fixes_a_run_on_tiles(shut):
    envs = [shut(sb3_vec_env(MATRIX, 2, max_steps=4, observations="tiles")) for _ in range(2)]
    (_, before, first), (_, _, second) = (trained(env, "MultiInputPolicy") for env in envs)
    assert first.equal(second)
    assert not first.equal(before)
    assert envs[0].torchrl_env.seeds[0] == 2
    assert envs[0].reset()["TILES"][0] in envs[0].observation_space["TILES"]


def test_sb3_refuses_what_rows_cannot_do(shut):
    env = shut(sb3_vec_env(KITCHEN))
    assert env.get_attr("num_players", 1) == [2]
    assert not env.has_attr("action_masks")
    assert env.env_is_wrapped(gymnasium.Wrapper) == [False, False]
    with pytest.raises(NotImplementedError, match="torchrl_env"):
        env.set_attr("max_steps", 3)
    with pytest.raises(NotImplementedError, match="torchrl_env"):
        env.env_method("reset", indices=0)
    env.set_options([{}, {}])
    with pytest.raises(ValueError, match="no reset options"):
        env.set_options({"level": 2})
    with pytest.raises(RuntimeError, match="step_async"):
        env.step_wait()
    with pytest.warns(UserWarning, match="render_mode"):
        assert env.render() is None
