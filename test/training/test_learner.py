"""The trainer's quick arithmetic, against TorchRL's and against the plain networks."""

import copy

import numpy as np
import pytest
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.modules import ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from torchrl_envs_ext import MeltingpotEnv, TileEncoder, TileRenderer
from torchrl_envs_ext.meltingpot.native import _engine
from torchrl_envs_ext.tiles.atlas import Atlas
from torchrl_envs_ext.training import ppo
from torchrl_envs_ext.training.actor import observations_in
from torchrl_envs_ext.training.actor_critics import NetworkInputs
from torchrl_envs_ext.training.arguments import RunArguments
from torchrl_envs_ext.training.centring import Centring
from torchrl_envs_ext.training.history import PlayerHistory
from torchrl_envs_ext.training.tile_sums import TileSums
from torchrl_envs_ext.training.trainer import Trainer

TWO_ROLES = "bach_or_stravinsky_in_the_matrix__repeated"
SMALL = {"num_envs": 4, "steps": 12, "hidden": 8, "max_steps": 7}
KINDS = {
    "plain": {"sharing": "all"},
    "everything": {"lstm": True, "population": 2, "algorithm": "mappo"},
    "pixels": {"observations": "rgb", "downsample": 2},
}


def trainer_of(closing, substrate=TWO_ROLES, **options):
    torch.manual_seed(0)
    arguments = RunArguments(substrate, None, SMALL | options, None)
    return Trainer(closing(arguments.training_env("cpu", 1)), arguments.settings)


def second_batch(trainer):
    """Returns a batch that starts in mid-episode, and the same as the networks take it."""
    trainer.advance()
    memory, batch = trainer._actor.memory, next(trainer._batches)
    starts = batch["starts"][..., 0]
    assert starts.any() and not starts[:, 0].all()
    return batch, NetworkInputs(
        observations_in(batch, trainer.networks),
        trainer.networks.assign(batch["agents", "member"]),
        starts,
        memory,
    )


@pytest.mark.parametrize(("ids", "width"), [(20, 5), (256, 64), (300, 131)])
def test_tile_sums_equal_the_encoder_and_its_gradients(ids, width):
    torch.manual_seed(0)
    sprites = np.full((ids, 2, 2, 4), 9, np.uint8)
    sprites[0] = 0
    renderer = TileRenderer(Atlas(sprites, ("empty", *map(str, range(1, ids))), 3))
    encoder = TileEncoder(renderer, width, grid=(4, 5), embedding_dim=6, channels=[])
    tiles = torch.randint(1, ids, (50, 4, 5, 3)) * (torch.rand(50, 4, 5, 3) < 0.7).cumprod(-1)
    tiles, weights, sums = tiles.to(renderer.tile_dtype), torch.randn(50, width), TileSums(encoder)
    for _ in range(2):
        results = [layer(tiles) for layer in (encoder, sums)]
        gradients = [torch.autograd.grad(r, list(encoder.parameters()), weights) for r in results]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
        encoder.linear.weight.data.normal_(std=0.1)
        sums.refresh()


@pytest.mark.parametrize(
    ("tile", "cells", "words"), [(3, 2, "beyond"), (-1, 2, "beyond"), (1, 3, "differ")]
)
def test_the_kernels_stay_within_their_arrays(tile, cells, words):
    tiles = np.full((1, cells, 1), tile, np.int16)
    table, sums = np.zeros((3, 2, 4), np.float32), np.zeros((1, 4), np.float32)
    with pytest.raises(ValueError, match=words):
        _engine.gather_tile_sums(tiles, table, sums)
    with pytest.raises(ValueError, match=words):
        _engine.scatter_tile_sums(tiles, sums, table)


@pytest.mark.oldest
def test_advantages_equal_torchrls():
    torch.manual_seed(0)
    value, following, reward = torch.randn(3, 5, 40, 3, 1)
    done = torch.rand(5, 40, 1) < 0.15
    terminated = done & (torch.rand(5, 40, 1) < 0.5)
    after = TensorDict(
        {"done": done, "terminated": terminated, ("agents", "reward"): reward}, [5, 40]
    )
    ours = ppo.advantages(after, value[..., 0], following[..., 0], 0.9, 0.8)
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
    targets = ppo.PPOTargets(
        action, earlier.log_prob(action), advantage, target, torch.tensor(2.0), None
    )
    ours = ppo.losses(policy(seen), critic(seen)[..., 0], targets, 0.2)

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
    data = {"seen": seen, "action": action, "action_log_prob": targets.log_prob}
    data |= {"advantage": advantage[..., None], "value_target": target[..., None]}
    terms = loss(TensorDict(data, [9, 2, 3]))
    assert 0.2 < terms["clip_fraction"] < 0.9
    theirs = (
        terms["loss_objective"],
        terms["loss_critic"] / 4,
        -terms["loss_entropy"],
        terms["kl_approx"],
    )
    torch.testing.assert_close(ours, torch.stack(theirs))
    weights, parameters = (
        torch.randn(4) * torch.tensor([1, 1, 1, 0]),
        [policy.weight, critic.weight],
    )
    gradients = (
        torch.autograd.grad(each, parameters, weights) for each in (ours, torch.stack(theirs))
    )
    torch.testing.assert_close(*gradients)


@pytest.mark.oldest
@pytest.mark.parametrize("kind", KINDS)
def test_the_learner_and_the_saved_policies_give_the_actors_probabilities(closing, kind):
    trainer = trainer_of(closing, **KINDS[kind])
    batch, inputs = second_batch(trainer)
    logits = trainer.networks.logits(inputs.assignment, trainer.networks.encode(inputs)[0])
    log_probs = logits.log_softmax(-1).gather(-1, batch["agents", "action"][..., None])[..., 0]
    torch.testing.assert_close(log_probs, batch["agents", "action_log_prob"])

    policies = [trainer.policy] if kind == "plain" else trainer.policy.values()
    for index, policy in enumerate(policies):
        memory = inputs.memory
        for time, step in enumerate(batch.unbind(1)):
            data = step.select(("agents", "observation")).set("is_init", step["starts"])
            policy(data if memory is None else data.set(("agents", "memory"), memory))
            own, memory = (
                inputs.assignment.members[:, time] == index,
                data.get(("next", "agents", "memory"), None),
            )
            torch.testing.assert_close(data["agents", "logits"][own], logits[:, time][own])


@pytest.mark.parametrize("kind", ["plain", "everything"])
def test_a_step_that_is_cut_short_is_followed_by_the_value_of_its_last_view(closing, kind):
    trainer = trainer_of(closing, **KINDS[kind])
    (batch, inputs), networks = second_batch(trainer), trainer.networks
    history = trainer._history.advance(batch)
    following = ppo.values(networks, batch, history)[1]
    assert batch["next", "truncated"][:, :-1].any()
    for time, step in enumerate(batch.unbind(1)):
        seen, assignment = (
            [part[:, None] for part in observations_in(step["next"], networks)],
            inputs.assignment.at(time),
        )
        after = NetworkInputs(
            seen,
            assignment,
            torch.zeros(4, 1, dtype=bool),
            step.get(("agents", "later_memory"), None),
        )
        expected = networks.values(assignment, networks.encode(after)[0], history[1][:, time, None])
        torch.testing.assert_close(following[:, time], expected[:, 0])


def test_actions_follow_the_policys_probabilities(closing):
    trainer = trainer_of(closing, sharing="all", num_envs=16, steps=60)
    last, chances = trainer.policy.network.head[-1], torch.tensor([0.5, 0, 0.3, 0, 0, 0, 0, 0.2])
    last.weight.data.zero_()
    last.bias.data = chances.log()
    actions = next(trainer._batches)["agents", "action"].flatten()
    torch.testing.assert_close(actions.bincount() / len(actions), chances, atol=0.04, rtol=0)


def test_members_are_drawn_for_their_roles_anew_in_each_episode(closing):
    swapped = [
        {"roles": roles}
        for roles in (["bach_fan", "stravinsky_fan"], ["stravinsky_fan", "bach_fan"])
    ]
    trainer = trainer_of(closing, population=3, steps=100, variants=swapped)
    assert trainer.networks.names[2:4] == ["bach_fan_2", "stravinsky_fan_0"]
    batch = next(trainer._batches)
    members, starts = batch["agents", "member"], batch["starts"][:, 1:, 0]
    assert (members // 3 == torch.tensor([[0, 1], [1, 0]])[batch["variant"][..., 0]]).all()
    changed = (members[:, 1:] != members[:, :-1]).any(-1)
    assert not changed[~starts].any() and changed[starts].float().mean() > 0.7
    assert [len(members[..., place].unique()) for place in (0, 1)] == [6, 6]


@pytest.mark.parametrize("algorithm", ["ippo", "mappo"])
def test_only_mappos_critic_sees_the_others_and_no_gradient_reaches_them(closing, algorithm):
    trainer = trainer_of(closing, algorithm=algorithm)
    (batch, inputs), networks = second_batch(trainer), trainer.networks
    history, features = trainer._history.advance(batch)[0], networks.encode(inputs)[0]
    value = networks.values(inputs.assignment, features, history)[..., 0]
    moved = networks.values(inputs.assignment, features + torch.tensor([[0], [1]]), history)[..., 0]
    assert value.equal(moved) == (algorithm == "ippo")
    networks.zero_grad()
    value.sum().backward()
    assert [bool(m.network.torso.linear.weight.grad.any()) for m in networks.members] == [
        True,
        False,
    ]


def test_new_units_leave_the_values_as_they_were(closing):
    member = trainer_of(closing).networks.members[0]
    features = torch.randn(20, member.critic[0].in_features)
    before = member.state_value(features)
    for _ in range(200):
        member.rescale(torch.tensor([70.0, 130.0]))
    torch.testing.assert_close(member.state_value(features), before, atol=1e-3, rtol=0)
    assert (member.value_mean.item(), member.value_spread.item()) == pytest.approx(
        (100, 30), rel=0.01
    )


def test_centring_is_training_on_inputs_without_their_mean(closing):
    trainer = trainer_of(closing, sharing="all")
    torso, pictures = (
        trainer.policy.network.torso,
        second_batch(trainer)[1].observations[0].flatten(0, 2),
    )
    cells, centring = torso.cells(pictures).detach(), Centring(torso.linear)
    centring.measure(cells)
    centring.start()
    plain, targets = copy.deepcopy(torso.linear), torch.randn(len(cells), 8)
    plain.bias.data.zero_()
    optimizer = torch.optim.SGD([*torso.linear.parameters(), *plain.parameters()], 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        for output in torso.linear(cells), plain(cells - cells.mean(0)):
            (output - targets).square().mean().backward()
        centring.before_step()
        optimizer.step()
        centring.after_step()
    torch.testing.assert_close(torso.linear(cells), plain(cells - cells.mean(0)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_moves_a_later_layer_at_its_mean_input_by_the_rate_at_most(closing, kind):
    trainer = trainer_of(closing, **KINDS[kind], minibatches=1, lr=0.01)
    memory, batch, networks = trainer._actor.memory, next(trainer._batches), trainer.networks
    own, history = batch["agents"], copy.deepcopy(trainer._history.sums)
    known = networks.critic_inputs(own["features"], trainer._history.advance(batch)[0])
    trainer._history.sums = history
    index = int(own["member"][0, 0, 0])
    member, places = networks.members[index], own["member"] == index

    def outputs():
        chosen = member.network.head[0](own["features"][places].mean(0))
        return torch.stack([chosen, member.critic[0](known[places].mean(0))]).detach()

    before = outputs()
    trainer._learner.learn(batch, memory, 0)
    for moved in (outputs() - before).abs().amax(1):
        assert 0.001 < moved < 0.01001


def test_history_fades_carries_over_and_restarts(closing):
    history = PlayerHistory(closing(MeltingpotEnv("coins", num_envs=1)))

    def rewards_after(rewards, starts):
        paid = torch.tensor(rewards).view(1, -1, 1, 1).expand(-1, -1, 2, -1)
        entries = {
            ("next", "agents", "reward"): paid,
            "starts": torch.tensor(starts).view(1, -1, 1),
        }
        both = history.advance(TensorDict(entries, paid.shape[:2]))
        return [(each.sign() * each.abs().expm1())[0, :, 0, 1::2] for each in both]

    rewards_after([-2.0], [True])
    before, after = rewards_after([1.0, 5.0], [False, True])
    torch.testing.assert_close(before, torch.tensor([[-2.0, -2, -2], [0, 0, 0]]))
    torch.testing.assert_close(after, torch.tensor([[-0.8, -0.98, -1], [5, 5, 5]]))


def test_worlds_are_staggered_and_only_whole_episodes_are_measured(closing):
    trainer = trainer_of(closing, max_steps=48)
    lengths = torch.cat([trainer.advance()[1]["steps"] for _ in range(8)])
    assert sorted(trainer._base.num_cycles) == [0, 12, 24, 36]
    assert lengths.tolist() == [48] * 5
