"""The trainer's quick arithmetic, against TorchRL's and against the plain networks."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from paths import PROJECT
from pieces import Torso
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.modules import ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE
from training_runs import TWO_ROLES, bare_trainer

from torchrl_envs_ext import PPO, MeltingpotEnv, _engine
from torchrl_envs_ext.training.experience import experience_of
from torchrl_envs_ext.training.history import PlayerHistory
from torchrl_envs_ext.training.minibatch import Minibatch, Units
from torchrl_envs_ext.training.passes import TorchPasses
from torchrl_envs_ext.training.settings import TrainingSettings
from torchrl_envs_ext.training.updates import Centring

SMALL = {"num_envs": 4, "steps": 12, "hidden": 8, "max_steps": 7}
KINDS = {
    "plain": {"sharing": "all"},
    "everything": {"lstm": True, "population": 2, "algorithm": "mappo"},
    "pixels": {"observations": "rgb", "downsample": 2},
    "odd sizes": {"lstm": True, "hidden": 67, "cell_features": 3, "num_envs": 30, "sharing": "all"},
}
BOTH_WAYS = pytest.mark.parametrize("in_torch", [False, True])


def trainer_of(closing, in_torch=False, **options):
    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        if in_torch:
            patch.setattr("torchrl_envs_ext.training.trainer.passes_for", TorchPasses)
        return bare_trainer(closing, TWO_ROLES, SMALL | options)


def next_batch(trainer):
    """Returns the collector's batch, the algorithm's, and what the actor noted."""
    trainer._actor.begin()
    data, played = next(trainer._batches), trainer._actor.finish()
    parts = trainer.networks, trainer._passes, trainer._history, trainer._roster
    return data, experience_of(data, played, *parts), played


def second_batch(trainer):
    trainer.advance()
    data, batch, played = next_batch(trainer)
    assert played.starts.any() and not played.starts[0].all()
    return data, batch, played


def outputs(passes, batch, played):
    """Returns those for all of a batch."""
    memory = None if played.first_memory is None else played.first_memory.flatten(0, 1)
    return passes.outputs(Minibatch(Units(batch, True, None), torch.arange(len(batch))), memory)


@pytest.mark.parametrize("options", [*KINDS.values(), {"network": Torso, "lstm": True}], ids=str)
def test_the_kernels_values_and_gradients_equal_torchs(closing, monkeypatch, options):
    trainer = trainer_of(closing, **options)
    _, batch, played = second_batch(trainer)
    ours = outputs(trainer._passes, batch, played)
    monkeypatch.setattr("torchrl_envs_ext._compat.is_tracing", lambda: True)  # Encoders too.
    theirs = outputs(TorchPasses(trainer.networks), batch, played)
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)
    parameters = [*trainer.networks.parameters()]
    for name, value in ours.items():
        weights = torch.randn_like(value) / value.numel() ** 0.5
        found = [
            torch.autograd.grad(each[name], parameters, weights, True, materialize_grads=True)
            for each in (ours, theirs)
        ]
        largest = max(each.abs().max() for each in found[1]).item()
        torch.testing.assert_close(*found, atol=1e-4 * largest, rtol=1e-3)
        assert largest > 0


def test_a_graph_from_an_earlier_minibatch_is_refused(closing):
    trainer = trainer_of(closing)
    _, batch, played = next_batch(trainer)
    first, _ = (outputs(trainer._passes, batch, played) for _ in range(2))
    with pytest.raises(RuntimeError, match="only until the next one"):
        first["entropy"].sum().backward()


@pytest.mark.parametrize(
    ("tile", "cells", "words"), [(3, 2, "beyond"), (-1, 2, "beyond"), (1, 3, "differ")]
)
def test_the_tile_sums_stay_within_their_arrays(tile, cells, words):
    table, sums = np.zeros((3, 2, 4), np.float32), np.zeros((1, 4), np.float32)
    with pytest.raises(ValueError, match=words):
        _engine.gather_tile_sums(np.full((1, cells, 1), tile, np.int16), table, sums)


@pytest.mark.oldest
def test_advantages_equal_torchrls():
    torch.manual_seed(0)
    value, following, reward = torch.randn(3, 5, 40, 3, 1)
    done = torch.rand(5, 40, 1) < 0.15
    terminated = done & (torch.rand(5, 40, 1) < 0.5)
    after = TensorDict(
        {"done": done, "terminated": terminated, ("agents", "reward"): reward}, [5, 40]
    )
    numbers = {"value": value[..., 0], "next_value": following[..., 0], "reward": reward[..., 0]}
    batch = numbers | {"done": done.expand(-1, -1, 3), "terminated": terminated.expand(-1, -1, 3)}
    algorithm = PPO(None, TrainingSettings(gamma=0.9, lmbda=0.8))
    ours = algorithm.advantage(batch | {"value_target": algorithm.value_target(batch)})
    for player in range(3):
        own = after.exclude("agents").update(
            {"reward": reward[:, :, player], "state_value": following[:, :, player]}
        )
        data = TensorDict({"state_value": value[:, :, player], "next": own}, [5, 40])
        GAE(gamma=0.9, lmbda=0.8, value_network=None)(data)
        torch.testing.assert_close(ours[..., player], data["advantage"][..., 0])


@pytest.mark.oldest
def test_losses_and_their_gradients_equal_torchrls():
    torch.manual_seed(0)
    policy, critic, seen = torch.nn.Linear(4, 7), torch.nn.Linear(4, 1), torch.randn(9, 2, 3, 4)
    earlier = torch.distributions.Categorical(
        logits=policy(seen).detach() + 0.5 * torch.randn(9, 2, 3, 7)
    )
    action, (advantage, target) = earlier.sample(), torch.randn(2, 9, 2, 3)
    present, log_prob = (
        torch.distributions.Categorical(logits=policy(seen)),
        earlier.log_prob(action),
    )
    minibatch = {"log_prob": log_prob, "advantage": advantage, "value_target": target}
    minibatch |= {"new_log_prob": present.log_prob(action), "entropy": present.entropy()}
    minibatch |= {"new_value": critic(seen)[..., 0], "value_spread": 2}
    ours = PPO(None, TrainingSettings(entropy=1)).loss(minibatch)

    actor = ProbabilisticActor(
        TensorDictModule(policy, ["seen"], ["logits"]),
        in_keys=["logits"],
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    valuer = TensorDictModule(critic, ["seen"], ["state_value"])
    loss = ClipPPOLoss(
        actor, valuer, clip_epsilon=0.2, entropy_coeff=1, loss_critic_type="l2", functional=False
    )
    data = {"seen": seen, "action": action, "action_log_prob": log_prob}
    data |= {"advantage": advantage[..., None], "value_target": target[..., None]}
    terms = loss(TensorDict(data, [9, 2, 3]))
    assert 0.2 < terms["clip_fraction"] < 0.9
    theirs = terms["loss_objective"] + terms["loss_critic"] / 8 + terms["loss_entropy"]
    torch.testing.assert_close(ours, theirs)
    parameters = [policy.weight, critic.weight]
    torch.testing.assert_close(*(torch.autograd.grad(each, parameters) for each in (ours, theirs)))


def test_the_curves_figures_are_as_defined(closing):
    seen = []

    class Watching(PPO):
        def loss(self, minibatch):
            seen.append(TensorDict(dict(minibatch), minibatch["value"].shape))
            return super().loss(minibatch)

    metrics = trainer_of(closing, algorithm=Watching, lr=0.1).advance()[0]
    whole = torch.cat(seen).detach()
    ratio, target = (whole["new_log_prob"] - whole["log_prob"]).exp(), whole["value_target"]
    expected = {
        "kl_approx": (ratio - 1 - ratio.log()).mean(),
        "clip_fraction": ((ratio < 0.8) | (ratio > 1.2)).float().mean(),
        "explained_variance": 1 - (target - whole["value"]).var() / target.var(),
    }
    for name, value in expected.items():
        assert metrics[name] == pytest.approx(value.item(), abs=1e-4)
    assert metrics["clip_fraction"] > 0


@pytest.mark.oldest
@BOTH_WAYS
@pytest.mark.parametrize("kind", [*KINDS][:3])
def test_the_learner_and_the_saved_policies_give_the_actors_probabilities(closing, kind, in_torch):
    trainer = trainer_of(closing, in_torch, **KINDS[kind])
    data, batch, played = second_batch(trainer)
    again = outputs(trainer._passes, batch, played)
    torch.testing.assert_close(again["new_log_prob"], batch["log_prob"])
    torch.testing.assert_close(again["new_value"], batch["value"])

    if kind == "pixels":  # The saved policies get real ones.
        pixels = trainer._base.tile_renderer()(data["agents", "observation", "TILES"]).float()
        halved = pixels.unflatten(-2, (-1, 2)).unflatten(-4, (-1, 2)).mean((-4, -2))
        data["agents", "observation", "RGB"] = (halved + 0.5).byte()
    policies = [trainer.policy] if kind == "plain" else trainer.policy.values()
    for index, policy in enumerate(policies):
        memory = None if played.first_memory is None else played.first_memory.unflatten(-1, (2, -1))
        for time, step in enumerate(data.unbind(1)):
            given = step.select(("agents", "observation")).set("is_init", played.starts[time])
            policy(given if memory is None else given.set(("agents", "memory"), memory))
            own, memory = (
                played.member[time] == index,
                given.get(("next", "agents", "memory"), None),
            )
            torch.testing.assert_close(
                given["agents", "logits"][own], again["logits"][:, time][own]
            )


@BOTH_WAYS
@pytest.mark.parametrize("kind", ["plain", "everything"])
def test_a_step_that_is_cut_short_is_followed_by_the_value_of_its_last_view(
    closing, kind, in_torch
):
    trainer = trainer_of(closing, in_torch, **KINDS[kind])
    trainer.advance()
    history, networks, passes = (
        copy.deepcopy(trainer._history),
        trainer.networks,
        TorchPasses(trainer.networks),
    )
    data, batch, played = next_batch(trainer)
    later = history.advance(data["next", "agents"], played.starts)[1]
    assert data["next", "truncated"][:, :-1].any()
    for time, step in enumerate(batch["next_observation"].unbind(1)):
        rows = passes.assign(played.member[time])
        seen = [step[name].flatten(0, 1) for name in networks.observation_names]
        memory = None if played.later_memory is None else played.later_memory[time].flatten(0, 1)
        features = passes.features(rows, seen, memory)
        expected = passes.values(
            rows, features, networks.critic_extras(features, later[time], None)
        )
        torch.testing.assert_close(batch["next_value"][:, time].flatten(), expected)


@BOTH_WAYS
def test_actions_follow_the_policys_probabilities(closing, in_torch):
    trainer = trainer_of(closing, in_torch, sharing="all", num_envs=16, steps=60)
    last, chances = trainer.policy.network.head[-1], torch.tensor([0, 0.5, 0.3, 0, 0, 0, 0.2, 0])
    last.weight.data.zero_()
    last.bias.data = chances.log().clamp_min(-99)
    actions = next_batch(trainer)[1]["action"].flatten()
    assert actions.unique().tolist() == [1, 2, 6]
    torch.testing.assert_close(
        actions.bincount(minlength=8) / len(actions), chances, atol=0.04, rtol=0
    )


def test_members_are_drawn_for_their_roles_anew_in_each_episode(closing):
    swapped = [
        {"roles": roles}
        for roles in (["bach_fan", "stravinsky_fan"], ["stravinsky_fan", "bach_fan"])
    ]
    trainer = trainer_of(closing, population=3, steps=100, variants=swapped)
    assert trainer.networks.names[2:4] == ["bach_fan_2", "stravinsky_fan_0"]
    data, batch, _ = next_batch(trainer)
    members, starts = batch["member"], batch["is_init"][:, 1:, 0]
    assert (members // 3 == torch.tensor([[0, 1], [1, 0]])[data["variant"][..., 0]]).all()
    changed = (members[:, 1:] != members[:, :-1]).any(-1)
    assert not changed[~starts].any() and changed[starts].float().mean() > 0.7
    assert [len(members[..., place].unique()) for place in (0, 1)] == [6, 6]


@pytest.mark.parametrize("algorithm", ["ippo", "mappo"])
def test_only_mappos_critic_sees_the_others_and_no_gradient_reaches_them(closing, algorithm):
    trainer = trainer_of(closing, algorithm=algorithm)
    (_, batch, played), members = second_batch(trainer), trainer.networks.members
    trainer.networks.zero_grad()
    value = outputs(trainer._passes, batch, played)["new_value"][..., 0]
    value.sum().backward()
    assert [bool(m.network.torso.linear.weight.grad.any()) for m in members] == [True, False]
    members[1].network.torso.linear.bias.data += 1
    moved = outputs(trainer._passes, batch, played)["new_value"][..., 0]
    assert value.equal(moved) == (algorithm == "ippo")


def test_new_units_leave_the_values_as_they_were(closing):
    member = trainer_of(closing).networks.members[0]
    features = torch.randn(20, member.critic[0].in_features)
    before = member.state_value(features)
    for _ in range(200):
        member.rescale(100, 30**2)
    torch.testing.assert_close(member.state_value(features), before, atol=1e-3, rtol=0)
    assert (member.value_mean.item(), member.value_spread.item()) == pytest.approx(
        (100, 30), rel=0.01
    )


def test_centring_is_training_on_inputs_without_their_mean():
    torch.manual_seed(0)
    inputs, targets, linear = torch.rand(50, 9), torch.randn(50, 8), torch.nn.Linear(9, 8)
    centring = Centring(linear)
    centring.mean = inputs.mean(0)
    centring.start()
    plain = copy.deepcopy(linear)
    plain.bias.data.zero_()
    optimizer = torch.optim.SGD([*linear.parameters(), *plain.parameters()], 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        for output in linear(inputs), plain(inputs - inputs.mean(0)):
            (output - targets).square().mean().backward()
        with torch.no_grad():
            centring.before_step()
            optimizer.step()
            centring.after_step()
    torch.testing.assert_close(linear(inputs), plain(inputs - inputs.mean(0)))


@BOTH_WAYS
@pytest.mark.parametrize("options", [*[*KINDS.values()][:3], {"network": Torso}], ids=str)
def test_a_members_layers_are_centred_on_its_own_inputs(closing, monkeypatch, options, in_torch):
    trainer = trainer_of(closing, in_torch, **options, minibatches=1, lr=0.01)
    (_, batch, played), networks = next_batch(trainer), trainer.networks
    index = int(batch["member"][0, 0, 0])
    member, places = networks.members[index], batch["member"] == index
    monkeypatch.setattr(
        torch, "randint", lambda high, _: torch.arange(high)
    )  # Every view is sampled.
    trainer._learner.add_targets(batch, played, 0)
    assert batch["advantage"][places].mean() == pytest.approx(0, abs=1e-5)
    features = played.features.transpose(0, 1).flatten(0, 2)
    known = torch.cat([features, networks.critic_extras(features, batch["history"], None)], -1)
    cells = member.encoders[0].cells(batch["observation", "TILES"], **member.picture_options)
    means = [each[places.flatten()].mean(0).detach() for each in (cells, features, known)]
    layers = member.encoders[0].linear, member.network.head[0], member.critic[0]
    before = [layer(mean) for layer, mean in zip(layers, means, strict=True)]
    trainer._learner.learn(batch, played)
    for layer, mean, old in zip(layers, means, before, strict=True):
        assert 0.001 < (layer(mean) - old).abs().max() < 0.01002


def test_history_fades_carries_over_and_restarts(closing):
    history = PlayerHistory(closing(MeltingpotEnv("coins", num_envs=1)))

    def rewards_after(rewards, starts):
        paid = torch.tensor(rewards).view(1, -1, 1, 1).expand(-1, -1, 2, -1)
        both = history.advance(TensorDict(reward=paid), torch.tensor(starts).view(-1, 1, 1))
        return [(each.sign() * each.abs().expm1())[:, 0, 0, 1::2] for each in both]

    rewards_after([-2.0], [True])
    before, after = rewards_after([1.0, 5.0], [False, True])
    torch.testing.assert_close(before, torch.tensor([[-2.0, -2, -2], [0, 0, 0]]))
    torch.testing.assert_close(after, torch.tensor([[-0.8, -0.98, -1], [5, 5, 5]]))


def test_worlds_are_staggered_and_only_whole_episodes_are_measured(closing):
    trainer = trainer_of(closing, max_steps=48)
    lengths = torch.cat([trainer.advance()[1]["steps"] for _ in range(8)])
    assert sorted(trainer._base.num_cycles) == [0, 12, 24, 36]
    assert lengths.tolist() == [48] * 5


@pytest.mark.sweep
def test_the_portable_kernels_pass_these_tests_too():
    files = [__file__, PROJECT / "test/tiles/test_cell_encoders.py"]
    variables = os.environ | {"TORCHRL_ENVS_VECTORS": "portable"}
    subprocess.run([sys.executable, "-m", "pytest", "-q", *files], env=variables, check=True)
