"""A policy and its checkpoint know the game that they were built for."""

import fractions

import numpy as np
import pytest
import torch
from paths import FIXTURES
from tensordict import TensorDict
from torchrl.envs import StepCounter

from torchrl_envs_ext import (
    MeltingpotEnv,
    MeltingpotScenarioEnv,
    PlayerPolicy,
    PlayerPopulation,
    load_policy,
    save_policy,
)
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.policies.game import TrainedGame

KITCHEN, HARVEST = "collaborative_cooking__cramped", "commons_harvest__open"
ORCHARD = "WWWWW\nWPAQW\nWQAPW\nWWWWW"
SOUP = {"component_overrides": {"Receiver": {"reward": 7}}}
COOKING = ("NOOP", "FORWARD", "BACKWARD", "STEP_LEFT", "STEP_RIGHT")
COOKING += ("TURN_LEFT", "TURN_RIGHT", "INTERACT")


def saved_and_loaded(policy, folder):
    save_policy(folder / "policy.pt", policy)
    return load_policy(folder / "policy.pt")


@pytest.mark.parametrize(
    "changes",
    [
        {"component_overrides": {"Edible": {"rewardForEating": np.float64(0.1)}}},
        {"prefab_overrides": {"apple": {"Edible": {"rewardForEating": np.int64(3)}}}},
        {
            "variants": [{}, {"component_overrides": {"Edible": {"rewardForEating": 2}}}],
            "variant_weights": np.array([0.1, 0.7]),
        },
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_the_stored_game_builds_the_env_again(closing, tmp_path, changes):
    env = closing(MeltingpotEnv(HARVEST, ascii_map=ORCHARD, num_players=2, **changes))
    policy = PlayerPolicy(env.append_transform(StepCounter()), hidden=2)
    game = saved_and_loaded(policy, tmp_path).game
    assert game == policy.game and game.action_names == tuple(env.action_names)
    again = closing(MeltingpotEnv(game.substrate, **game.arguments))
    assert again.state_dict()["identity"] == env.state_dict()["identity"]
    assert again.variant_weights == env.variant_weights


def test_a_game_that_cannot_be_stored_is_not_taken_for_stock(closing, tmp_path, monkeypatch):
    config = closing(MeltingpotEnv(catalogue.get_config(KITCHEN)))
    odd = closing(MeltingpotEnv(KITCHEN))
    recipe = {"substrate": KITCHEN, "component_overrides": {"A": {"b": fractions.Fraction(1, 3)}}}
    monkeypatch.setattr(odd, "_state_recipe", lambda: recipe)
    for env in config, odd:
        game = saved_and_loaded(PlayerPolicy(env, hidden=2), tmp_path).game
        assert game == TrainedGame(None, {}, COOKING)


def test_a_stock_scenarios_game_is_its_substrate(closing):
    env = closing(MeltingpotScenarioEnv(f"{KITCHEN}_0", background="random"))
    assert PlayerPolicy(env, hidden=2).game == TrainedGame(KITCHEN, {}, COOKING)


def test_a_population_has_the_game_that_its_members_share(closing, tmp_path):
    stock, other = (closing(MeltingpotEnv(KITCHEN, **changes)) for changes in ({}, SOUP))
    a, b, c = (PlayerPolicy(env, hidden=2) for env in (stock, other, other))
    alike, mixed = (
        saved_and_loaded(PlayerPopulation({"one": one, "two": c}, stock.roles), tmp_path)
        for one in (b, a)
    )
    assert alike.game == c.game and mixed.game == TrainedGame(None, {}, COOKING)
    assert [member.game for member in mixed.values()] == [a.game, c.game]
    a.network.game = TrainedGame(action_names=COOKING[::-1])
    with pytest.raises(ValueError, match="different actions"):
        PlayerPopulation({"one": a, "two": c}, stock.roles)


@pytest.mark.oldest
@pytest.mark.parametrize(
    ("name", "version", "arguments", "actions"),
    [
        ("policy_v1", 1, {}, None),
        ("ppo_checkpoint_v1", 1, {}, None),
        ("policy_v2", 2, {}, None),
        ("training_v1_changed_game", 1, {"num_players": 1, **SOUP}, None),
        ("policy_v3", 3, {"roles": ["default"], **SOUP}, COOKING),
    ],
)
def test_each_version_gives_what_it_kept_of_its_game(tmp_path, name, version, arguments, actions):
    assert torch.load(FIXTURES / f"{name}.pt")["version"] == version
    policy = load_policy(FIXTURES / f"{name}.pt")
    assert policy.game == TrainedGame(KITCHEN, arguments, actions)
    assert saved_and_loaded(policy, tmp_path).game == policy.game
    assert torch.load(tmp_path / "policy.pt")["version"] == 3


@pytest.mark.oldest
@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_policy_with_memory_gives_the_logits_that_it_gave(version):
    policy = load_policy(FIXTURES / f"policy_v{version}.pt")
    saved = policy.training_state
    data = TensorDict(agents={"observation": saved["observation"]}, is_init=torch.tensor([True]))
    torch.testing.assert_close(policy(data)["agents", "logits"], saved["logits"])
    assert policy.roles == ("default",)
