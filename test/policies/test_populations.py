"""Policies with memory, small pictures or roles: alone, in checkpoints, and as bots."""

import pytest
import torch
from paths import FIXTURES
from torchrl.envs import InitTracker

from torchrl_envs_ext import (
    Collector,
    MeltingpotEnv,
    MeltingpotScenarioEnv,
    PlayerPolicy,
    PlayerPopulation,
    evaluate,
    load_policy,
    save_policy,
)
from torchrl_envs_ext.meltingpot.scenarios.population import make_bots

HARVEST = "commons_harvest__open"
TWO_ROLES = "bach_or_stravinsky_in_the_matrix__repeated"
QUIET = {"num_workers": 0, "progress": False}


def lively(env, **options):
    """Returns a policy whose likeliest action depends much on what it sees and remembers."""
    torch.manual_seed(1)
    policy = PlayerPolicy(env, hidden=16, **options)
    for weights in policy.parameters():
        weights.data *= 4 * (weights.ndim > 1)
    seen = env.reset(seed=0)["agents", "observation", "RGB"]
    linear = policy.network.torso.linear
    linear.bias.data = -linear.weight.data @ policy.network.torso.cells(seen).mean(0).detach()
    return policy


@pytest.mark.oldest
@pytest.mark.parametrize("rows", [None, 2])
def test_memory_lasts_for_an_episode(closing, rows):
    env = closing(MeltingpotEnv("coins", observations="tiles", max_steps=3, num_envs=rows, seed=0))
    policy = PlayerPolicy(env, memory=True, hidden=4)
    for lacking in env, env.append_transform(InitTracker()):
        with pytest.raises((ValueError, RuntimeError)) as refusal:
            lacking.rollout(2, policy)
        assert "memory_transform" in f"{refusal.value} {refusal.value.__cause__}"
    tracked = env.append_transform(policy.memory_transform(env))
    played = tracked.rollout(7, policy, break_when_any_done=False)
    for data in played, next(iter(Collector(tracked, policy, frames_per_batch=7 * (rows or 1)))):
        data = data[0] if rows else data
        memory, following = data["agents", "memory"], data["next", "agents", "memory"]
        assert memory.flatten(1).any(1).tolist() == [False, True, True] * 2 + [False]
        assert memory[1:3].equal(following[:2])


@pytest.mark.parametrize("engine", ["native", "lua"])
@pytest.mark.parametrize(
    "options", [{"memory": True}, {"downsample": 8}, {"downsample": 2}], ids=str
)
def test_a_bot_plays_as_the_policy_does_in_its_own_env(closing, tmp_path, engine, options):
    env = closing(
        MeltingpotEnv(HARVEST, seed=3, permitted_only=True, downsample=options.get("downsample", 1))
    )
    save_policy(tmp_path / "policy.pt", lively(env, memory="memory" in options))
    policy = load_policy(tmp_path / "policy.pt")
    data, actions = env.reset(seed=3), []
    for step in range(60 if engine == "native" else 12):  # The Lua draws small pictures slowly.
        policy(data.set("is_init", torch.tensor([step == 0])))
        actions.append(data["agents", "logits"].argmax(-1))
        remembered = data.set(("agents", "action"), actions[-1]).pop("next", {})
        data = env.step_mdp(env.step(data)).update(remembered)
    assert len(torch.stack(actions).unique()) > 2

    bots = make_bots(policy, deterministic=True)
    scenario = MeltingpotScenarioEnv(
        HARVEST,
        is_focal=[True] + [False] * 6,
        background=bots,
        seed=3,
        engine=engine,
        num_envs=3 if engine == "native" else 1,
        num_workers=0,
    )
    data = closing(scenario).reset()
    for action in actions:
        scenario.step(data.set(("agents", "action"), action[:1].expand(*scenario.batch_size, 1)))
    assert scenario.render()[0].equal(env.render())


def test_another_modules_attributes_are_its_own():
    def policy(td):
        return td.set(("agents", "action"), td["agents", "observation", "RGB"][:, 87, 0, 0] * 0)

    policy.downsample, policy.roles = torch.nn.AvgPool2d(2), ["nobody"]
    assert evaluate(policy, "coins", episodes=1, max_steps=2, **QUIET).episodes["steps"][0] == 2


def always(env, action, role):
    policy = PlayerPolicy(env, hidden=4)
    policy.network.head[-1].bias.data[action] = 50
    policy.roles = role and (role,)
    return policy


def test_a_population_plays_its_roles(closing, tmp_path):
    roles = ["bach_fan", "stravinsky_fan", "bach_fan", "bach_fan"]
    env = closing(
        MeltingpotEnv(
            "bach_or_stravinsky_in_the_matrix__arena", roles=roles, observations="tiles", num_envs=2
        )
    )
    members = {name: always(env, i, roles[i]) for i, name in enumerate("abc")}
    save_policy(tmp_path / "all.pt", PlayerPopulation(members, roles), {"note": 1})
    population = load_policy(tmp_path / "all.pt")
    assert population.training_state == {"note": 1}
    assert env.rollout(2, population)["agents", "action"].tolist() == [[[0, 1, 2, 0]] * 2] * 2
    collector = Collector(env, population, frames_per_batch=2)
    batch = next(iter(collector))
    assert batch["agents", "action"].tolist() == [[[0, 1, 2, 0]]] * 2
    game = {"roles": roles, "max_steps": 1, **QUIET}
    names = evaluate({"p": population}, env.substrate_name, episodes=8, **game).episodes[
        "focal_player_names"
    ]
    assert [set(place) for place in zip(*names, strict=True)] == [
        {"p/a", "p/c"},
        {"p/b"},
        *[{"p/a", "p/c"}] * 2,
    ]
    with pytest.raises(ValueError, match="None of policy_0 was trained for the role 'stravinsky"):
        evaluate(population["a"], env.substrate_name, **game)
    swapped = {"bach_fan": ["b"], "stravinsky_fan": ["a"]}
    result = evaluate(population, env.substrate_name, episodes=1, names_by_role=swapped, **game)
    assert result.episodes["focal_player_names"][0] == list("babb")
    with pytest.raises(ValueError, match="trained for 2 places, and the group has 4"):
        PlayerPopulation(members, roles[:2])(env.reset())
    with pytest.raises(ValueError, match="No member has the role 'referee'"):
        PlayerPopulation(members, ["referee"])
    with pytest.raises(ValueError, match="differ in their networks"):
        PlayerPopulation({**members, "wide": PlayerPolicy(env)}, roles)


def test_version_2_opens_and_plays():
    population = load_policy(FIXTURES / "training_v1.pt")
    assert torch.load(FIXTURES / "training_v1.pt")["version"] == 2
    assert all(member.network.has_memory for member in population.values())
    names = evaluate(population, TWO_ROLES, episodes=1, max_steps=3, **QUIET).episodes[
        "focal_player_names"
    ]
    assert names[0] == ["bach_fan", "stravinsky_fan"]
