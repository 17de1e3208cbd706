import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec
from tensordict.nn import TensorDictModule, TensorDictModuleBase

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv, gymnasium_env, pettingzoo_env

KITCHEN = "collaborative_cooking__cramped"
MATRIX = "prisoners_dilemma_in_the_matrix__repeated"

pytestmark = pytest.mark.filterwarnings("ignore:.*Box observation space m..imum value is")


@pytest.mark.parametrize("options", [{}, {"observations": "tiles", "events": True}])
def test_pettingzoos_own_tests(shut, options):
    parallel_api_test(shut(pettingzoo_env(KITCHEN, max_steps=8, **options)), num_cycles=20)
    parallel_seed_test(lambda: pettingzoo_env(KITCHEN, max_steps=8, **options))


@pytest.mark.oldest
def test_pettingzoo_plays_what_torchrl_plays(shut):
    options = {"max_steps": 120, "frame_skip": 2, "events": True}
    torch.manual_seed(0)
    rollout = shut(MeltingpotEnv("commons_harvest__open", seed=4, **options)).rollout(99)
    assert rollout["next", "agents", "reward"].any()
    groups = {"b": ["player_6", "player_0"], "a": [f"player_{i}" for i in range(1, 6)]}
    env = shut(pettingzoo_env("commons_harvest__open", group_map=groups, **options))
    env.reset(seed=4)
    for step in rollout:
        names, after = env.agents, step["next", "agents"]
        actions = dict(zip(names, step["agents", "action"].numpy(), strict=True))
        observations, rewards, terminations, truncations, infos = env.step(actions)
        for name, player in zip(names, after, strict=True):
            assert observations[name] in env.observation_space(name)
            assert data_equivalence(observations[name], player["observation"].numpy(), exact=True)
            assert rewards[name] == player["reward"]
            assert infos[name]["events"] == {k: v.item() for k, v in player["events"].items()}
        assert np.array_equal(env.state(), step["next", "RGB"])
    assert (env.agents, any(terminations.values()), all(truncations.values())) == ([], False, True)
    with pytest.raises(RuntimeError, match="reset"):
        env.step(actions)


def test_state_space_uses_up_no_episode(shut):
    env = shut(pettingzoo_env(KITCHEN, seed=3, render_mode="rgb_array"))
    space = env.state_space
    parallel_to_aec(env).reset()
    first = env.torchrl_env.episode_seed
    assert env.state() in space
    assert np.array_equal(env.render(), env.state())
    env.reset(seed=3)
    assert env.torchrl_env.episode_seed == first


def test_bad_actions_lose_nothing(shut):
    env = shut(pettingzoo_env(KITCHEN))
    env.reset()
    with pytest.raises(ValueError, match="an action for each of"):
        env.step({"player_0": 0})
    for bad in (8, -1, 1.0, None, "1", np.zeros(2, int), np.array(0.5)):
        with pytest.raises(ValueError, match=r"player_1 is .* from 0 to 7"):
            env.step({"player_0": 0, "player_1": bad})
    env.step({"player_0": torch.tensor(1), "player_1": np.array([2])})
    assert env.torchrl_env.num_cycles == 1


def test_gymnasiums_own_check_through_make(shut):
    env_id = "torchrl_envs_ext.adapters.gymnasium:MeltingPot-v0"
    env = shut(gymnasium.make(env_id, name=KITCHEN, render_mode="rgb_array", events=True))
    check_env(env.unwrapped)


def test_gymnasium_plays_a_scenario_against_its_bots(shut):
    env = shut(gymnasium_env(f"{KITCHEN}_2", max_steps=20))
    check_env(env, skip_render_check=True)
    torch.manual_seed(0)
    rollout = shut(MeltingpotScenarioEnv(f"{KITCHEN}_2", seed=7)).rollout(15)
    env.reset(seed=7)
    for step in rollout:
        observation = env.step(step["agents", "action"][0])[0]
        expected = step["next", "agents", "observation"][0].numpy()
        assert data_equivalence(observation, expected, exact=True)


def test_pettingzoo_shows_a_scenarios_focal_players(shut):
    env = shut(pettingzoo_env(f"{KITCHEN}_2", max_steps=5, events=True))
    assert env.possible_agents == ["player_0"]
    assert env.state_space.shape == (40, 72, 3)
    parallel_api_test(env, num_cycles=10)


@pytest.mark.parametrize(("others", "action"), [(None, 0), (lambda observation: 5, 5)])
def test_the_others_idle_or_follow_a_function(shut, others, action):
    env = shut(gymnasium_env(MATRIX, player=1, others=others, max_steps=3))
    reference = shut(MeltingpotEnv(MATRIX, seed=1))
    data = reference.reset()
    env.reset(seed=1)
    for own in (1, 6, 2):
        observation, _, terminated, truncated, _ = env.step(own)
        data = reference.step(data.set(("agents", "action"), torch.tensor([action, own])))["next"]
        assert data_equivalence(observation, data["agents", "observation"][1].numpy(), exact=True)
        assert env.torchrl_env.render().equal(data["RGB"])
    assert (terminated, truncated) == (False, True)


def test_a_function_sees_its_own_players_view(shut):
    seen = []
    env = shut(gymnasium_env(KITCHEN, others=lambda view: seen.append(view["RGB"]) or 0))
    env.reset(seed=0)
    view = env.torchrl_env.render(1)
    env.step(0)
    assert np.array_equal(seen, [view])


class Counting(TensorDictModuleBase):
    """A recurrent policy that samples."""

    in_keys, out_keys = ["is_init", "count"], [("agents", "action"), ("next", "count")]

    def __init__(self):
        super().__init__()
        self.log = []

    def forward(self, data):
        count = torch.zeros(1) if data["is_init"] else data["count"]
        data["agents", "action"], data["next", "count"] = torch.randint(8, (2,)), count + 1
        self.log.append((int(count), int(data["agents", "action"][1])))
        return data


def test_a_torch_policy_keeps_its_state_and_draws_from_the_seed(shut):
    policy = Counting()
    env = shut(gymnasium_env(KITCHEN, others=policy))
    logs, worlds = [], []
    for global_seed, seed in enumerate([5, 5, 6]):
        before = torch.manual_seed(global_seed).get_state()
        env.reset(seed=seed)
        policy.log = []
        for _ in range(6):
            env.step(0)
        assert torch.get_rng_state().equal(before)
        logs.append(policy.log)
        worlds.append(env.torchrl_env.render())
    assert [count for count, _ in logs[0]] == list(range(6))
    assert logs[0] == logs[1] != logs[2]
    reference = shut(MeltingpotEnv(KITCHEN, seed=5))
    data = reference.reset()
    for _, action in logs[0]:
        data = reference.step(data.set(("agents", "action"), torch.tensor([0, action])))["next"]
    assert data["RGB"].equal(worlds[0])


def test_a_torch_policy_must_write_the_actions(shut):
    misplaced = TensorDictModule(lambda: torch.zeros(2).long(), [], ["action"])
    env = shut(gymnasium_env(KITCHEN, others=misplaced))
    env.reset()
    with pytest.raises(ValueError, match=r"must write \('agents', 'action'\)"):
        env.step(0)


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"substrate or scenario 'coin'.*'coins_0'"):
        pettingzoo_env("coin")
    with pytest.raises(ValueError, match="player_0, player_1"):
        gymnasium_env(KITCHEN, player=2)
    with pytest.raises(TypeError, match="others must be"):
        gymnasium_env(KITCHEN, others="random")


def test_pettingzoos_and_rllibs_own_spellings_work():
    env = pettingzoo_env("coins", max_cycles=2)
    with pytest.warns(UserWarning, match="no reset options"):
        env.reset(seed=0, options={"level": 2})
    assert np.array_equal(env.render("rgb_array"), env.state())
    truncated = [env.step(dict.fromkeys(env.agents, 0))[3]["player_0"] for _ in range(2)]
    assert truncated == [False, True]
    with pytest.raises(ValueError, match="Pass only one"):
        pettingzoo_env("coins", max_cycles=2, max_steps=3)
