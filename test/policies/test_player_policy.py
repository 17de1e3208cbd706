from pathlib import Path

import numpy as np
import pytest
import torch
from paths import FIXTURES
from scenario_policies import ACTION, CRAMPED
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.envs import StepCounter, TransformedEnv
from torchrl.objectives import ClipPPOLoss

from torchrl_envs_ext import (
    MeltingpotEnv,
    PlayerNetwork,
    PlayerPolicy,
    PlayerPopulation,
    load_policy,
    save_policy,
)

FIXTURE = FIXTURES / "policy_v1.pt"
LOGITS = ("agents", "logits")


@pytest.fixture(scope="module", params=["rgb", "tiles"])
def env(request):
    base = MeltingpotEnv(
        "prisoners_dilemma_in_the_matrix__repeated",
        observations=request.param,
        frame_skip=2,
        seed=0,
        num_envs=2,
        num_workers=0,
    )
    yield TransformedEnv(base, StepCounter())
    base.close()


@pytest.mark.oldest
def test_ppo_trains_every_weight_and_the_result_is_saved(env, tmp_path):
    torch.manual_seed(0)
    policy = PlayerPolicy(env)
    critic = TensorDictModule(PlayerNetwork(env, 1), policy.in_keys, [("agents", "value")])
    with torch.no_grad():
        data = env.rollout(4, policy)
    data["advantage"] = data["value_target"] = torch.randn(2, 4, 2, 1)
    loss = ClipPPOLoss(policy, critic)
    loss.set_keys(
        action=ACTION, value=("agents", "value"), sample_log_prob=("agents", "action_log_prob")
    )
    optimizer = torch.optim.Adam(loss.parameters())
    before = [weight.clone() for weight in policy.parameters()]
    loss(data)["loss_objective"].backward()
    optimizer.step()
    assert not any(map(torch.equal, before, policy.parameters()))

    save_policy(tmp_path / "new/a.pt", policy, {"optimizer": optimizer.state_dict(), "step": 7})
    generator = torch.get_rng_state()
    loaded = load_policy(tmp_path / "new/a.pt")
    assert torch.equal(torch.get_rng_state(), generator)
    assert torch.equal(loaded(data.clone())[LOGITS], policy(data.clone())[LOGITS])
    assert all(weight.requires_grad for weight in loaded.parameters())
    optimizer.load_state_dict(loaded.training_state["optimizer"])
    assert (loaded.training_state["step"], loaded.frame_skip) == (7, 2)
    assert loaded.network.config["substrate"] == env.substrate_name


def test_reads_only_permitted_observations_of_one_player(env):
    policy, data = PlayerPolicy(env), env.reset()
    assert "INTERACTION_INVENTORIES" in data["agents", "observation"]
    assert policy.network.observation_names[1:] == (
        "COLLECTIVE_REWARD",
        "INVENTORY",
        "READY_TO_SHOOT",
    )
    together = policy(data.clone())[LOGITS]
    alone = TensorDict({"red": data["agents"][1, 1:].clone()})
    red = PlayerPolicy(policy.network, group="red")
    torch.testing.assert_close(red(alone)["red", "logits"], together[1, 1:])
    alone["red", "observation", "INVENTORY"] += 5
    assert not torch.allclose(red(alone)["red", "logits"], together[1, 1:])


def test_bad_arguments(env, closing):
    with pytest.raises(TypeError, match="Melting Pot env"):
        PlayerPolicy("coins")
    with pytest.raises(ValueError, match="Unknown group"):
        PlayerPolicy(env, group="red")
    with pytest.raises(ValueError, match="hidden"):
        PlayerPolicy(env, hidden=0)
    with pytest.raises(ValueError, match="categorical_actions"):
        PlayerPolicy(closing(MeltingpotEnv(CRAMPED, categorical_actions=False)))
    policy = PlayerPolicy(env)
    picture, *vectors = env.reset().select(*policy.in_keys).values(True, True)
    with pytest.raises(ValueError, match="takes pictures of shape"):
        policy.network(picture[..., 1:, :, :], *vectors)


@pytest.mark.oldest
def test_opens_version_1():
    policy = load_policy(FIXTURE, group="cooks")
    saved = policy.training_state
    seen = {"TILES": saved["tiles"], "COLLECTIVE_REWARD": torch.zeros(2, 1)}
    data = policy(TensorDict({"cooks": {"observation": seen}}))
    torch.testing.assert_close(data["cooks", "logits"], saved["logits"])
    assert policy.tile_renderer(saved["tiles"]).shape == (2, 40, 40, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "version 4.*Upgrade"),
        ({"architecture": "Other"}, "architecture 'Other'"),
        ({"format": None}, "not written by save_policy"),
        ({"weights": {}}, "damaged"),
        ({"config": {}}, "damaged"),
    ],
)
def test_refuses_other_files(tmp_path, change, message):
    torch.save({**torch.load(FIXTURE, weights_only=True), **change}, tmp_path / "a.pt")
    with pytest.raises(ValueError, match=message):
        load_policy(tmp_path / "a.pt")


def test_loading_runs_no_code(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"format": Touches()}, tmp_path / "code.pt")
    (tmp_path / "cut.pt").write_bytes(FIXTURE.read_bytes()[:999])
    for name in ("code.pt", "cut.pt"):
        with pytest.raises(ValueError, match="damaged"):
            load_policy(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("state", [np.zeros(2), lambda: 0])
def test_state_that_would_not_load_is_refused_and_the_old_file_kept(tmp_path, state):
    policy = load_policy(FIXTURE)
    save_policy(tmp_path / "a.pt", policy, "old")
    with pytest.raises(ValueError, match="training_state"):
        save_policy(tmp_path / "a.pt", policy, state)
    with pytest.raises(TypeError, match="PlayerPolicy"):
        save_policy(tmp_path / "a.pt", policy.network)
    assert [load_policy(path).training_state for path in tmp_path.iterdir()] == ["old"]


def test_numpys_numbers_and_text_are_saved_as_pythons(closing, tmp_path):
    env = closing(MeltingpotEnv(np.str_(CRAMPED)))
    sizes = {"hidden": np.int64(2), "channels": np.array([2]), "memory": np.True_}
    policy = PlayerPolicy(env, group=np.str_("agents"), **sizes)
    policy.roles = roles = tuple(np.array(env.roles))
    state = {
        np.int64(1): [np.float32(0.5), (np.True_,)],
        "norm": torch.nn.BatchNorm1d(1).state_dict(),
    }
    save_policy(tmp_path / "a.pt", PlayerPopulation({np.str_("a"): policy}, roles), state)
    loaded = load_policy(tmp_path / "a.pt")
    assert (loaded.game.substrate, loaded.places, loaded["a"].roles) == (CRAMPED, roles, roles)
    assert loaded.training_state[1] == [0.5, (True,)]
    assert loaded.training_state["norm"]._metadata == state["norm"]._metadata
