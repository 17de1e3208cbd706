"""A policy that is called once for a whole batch plays each row as if it had that row alone."""

import collections
import random

import cloudpickle
import numpy as np
import pytest
import torch
from edits import edited
from scenario_policies import ACTION, by_picture, global_draws, lstm, some_actions
from tensordict import TensorDict
from tensordict.nn import TensorDictSequential
from torchrl.envs import ExplorationType, set_exploration_type

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv, PlayerPolicy
from torchrl_envs_ext.meltingpot.bots import estimate
from torchrl_envs_ext.meltingpot.bots.categorical_squad import CategoricalSquad
from torchrl_envs_ext.meltingpot.bots.policy_calls import PolicyCalls

GAME = "collaborative_cooking__figure_eight"
BOTS, ROWS, STEPS = [1, 2, 3, 4, 5], 4, 8
RGB = ("agents", "observation", "RGB")


class Alone:
    """One episode of one policy, as release 0.1.0 called it."""

    def __init__(self, policy, players, seed):
        self.policy, self.players = cloudpickle.loads(cloudpickle.dumps(policy)), players
        self.draws, self.frame = random.Random(seed), 0
        grouped = ("observation", "RGB") not in getattr(policy, "in_keys", ())
        self.group, own = ("agents",) * grouped, TensorDict({}, [len(players)])
        self.data = TensorDict({"agents": own}) if grouped else own

    def act(self, seen):
        data, seed = self.data, self.draws.getrandbits(63)
        own = data[self.group] if self.group else data
        own["observation"] = seen[self.players]
        for level in (data, own):
            level["is_init"] = torch.full((*level.shape, 1), self.frame == 0)
        random.seed(seed), np.random.seed(seed % 2**32), torch.manual_seed(seed)
        with torch.no_grad(), set_exploration_type(ExplorationType.RANDOM):
            self.policy(data)
        data.update(data.pop("next", {}))
        self.frame += 1
        return own.pop("action")


def team(population, seed):
    draws = random.Random(f"background/{seed}/0")
    names = {p: sorted(population)[int(draws.random() * len(population))] for p in BOTS}
    return [
        Alone(population[name], [p for p in BOTS if names[p] == name], draws.getrandbits(64))
        for name in sorted({*names.values()})
    ]


@pytest.fixture
def plays_as_if_alone(closing, monkeypatch):
    """Returns a check, which returns how often a policy's own code was called."""
    calls, call = [], PolicyCalls.call
    monkeypatch.setattr(PolicyCalls, "call", lambda *args: calls.append(1) or call(*args))

    def check(*policies, game=GAME, rows=ROWS, observations="rgb"):
        population = {f"policy_{i}": policy for i, policy in enumerate(policies)}
        shared = {"num_envs": rows, "num_workers": 0, "seed": 3, "observations": observations}
        focal = [True] + [False] * len(BOTS)
        env = closing(MeltingpotScenarioEnv(game, is_focal=focal, background=population, **shared))
        whole = closing(MeltingpotEnv(game, **shared))
        teams, chosen = [team(population, seed) for seed in env.seeds], collections.Counter()
        ours, theirs = env.reset(), whole.reset()
        for actions in some_actions(STEPS, rows, len(focal)):
            for row, members in enumerate(teams):
                for alone in members:
                    actions[row, alone.players] = alone.act(theirs["agents", "observation"][row])
            ours = env.step(ours.set(ACTION, actions[:, :1]))["next"]
            theirs = whole.step(theirs.set(ACTION, actions))["next"]
            assert env._rows.pool.simulator._actions.tolist() == actions.tolist()
            chosen.update(actions[:, BOTS].flatten().tolist())
        assert torch.equal(env.render(), whole.render()) and len(chosen) > 2
        return len(calls)

    return check


def player_policy(observations="rgb", game=GAME, **kwargs):
    """Its actions depend strongly on what it sees, as a trained one's do."""
    torch.manual_seed(0)
    with MeltingpotEnv(game, observations=observations) as env:
        policy = PlayerPolicy(env, **kwargs)
    for name, weight in policy.named_parameters():
        weight.data *= 3 if name.endswith("weight") else 1
    return policy


def with_sprites(size):
    return edited(GAME, lambda settings: settings.update(spriteSize=size))


@pytest.mark.oldest
@pytest.mark.parametrize(
    ("observations", "channels", "sprites"),
    [
        *(("rgb", channels, 8) for channels in ([], None, [5, 7])),
        ("rgb", None, 3),
        *(("tiles", channels, 8) for channels in (None, [5])),
    ],
)
def test_a_player_policy_takes_one_pass(
    plays_as_if_alone, monkeypatch, observations, channels, sprites
):
    game, errors = GAME if sprites == 8 else with_sprites(sprites), []
    policy = player_policy(observations, game, channels=channels)
    act, codes = CategoricalSquad.act_together, []

    def checked(squad, seats, actions):
        names = policy.network.observation_names
        with torch.no_grad():
            logits, lead = squad._estimator({name: squad._observe(name, seats) for name in names})
            exact = policy.network(*(squad.calls.observe(name, seats) for name in names))
        errors.append(((logits - exact).abs() / lead[:, None]).max())
        codes.append(squad._estimator.takes_codes)
        return act(squad, seats, actions)

    monkeypatch.setattr(CategoricalSquad, "act_together", checked)
    monkeypatch.setattr(estimate, "_CELLS_AT_ONCE", 200)
    monkeypatch.setattr(estimate, "_MEMO_BYTES", 20_000)
    assert plays_as_if_alone(policy, game=game, observations=observations) <= 1
    assert codes == [observations == "rgb" and sprites == 8] * STEPS
    assert max(errors) < 0.01


def test_close_calls_go_to_the_policy_itself(plays_as_if_alone, monkeypatch):
    estimated, noise = estimate.LogitEstimator.__call__, torch.Generator().manual_seed(0)

    def rough(self, seen):
        logits, lead = estimated(self, seen)
        return logits + torch.rand(logits.shape, generator=noise) * 0.3, lead + 0.3

    monkeypatch.setattr(estimate.LogitEstimator, "__call__", rough)
    assert 0 < plays_as_if_alone(player_policy()) < ROWS * STEPS


def test_sixteen_bit_products_are_not_estimated(plays_as_if_alone):
    torch.set_float32_matmul_precision("medium")
    try:
        assert plays_as_if_alone(player_policy()) == ROWS * STEPS
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    "edit",
    [
        lambda network: network.register_forward_hook(lambda _, __, logits: -logits),
        lambda network: network.torso.layers.__setitem__(3, torch.nn.Tanh()),
        lambda network: setattr(network.torso, "forward", lambda x: torch.ones(len(x), 128) * 9),
    ],
)
def test_an_edited_player_policy_runs_its_own_code(plays_as_if_alone, edit):
    policy = player_policy()
    edit(policy.network)
    assert plays_as_if_alone(policy) == STEPS


def sums(data):
    return data[RGB].flatten(1).sum(1)


def draws_twice(data):
    noise = torch.randint(7, data["agents"].shape) + sums(data)
    return data.set(ACTION, (noise + (torch.rand(len(noise)) * 7).long()) % 7)


def adds_in_place(data):
    total = data.setdefault(("agents", "total"), torch.zeros(data["agents"].shape).long())
    return data.set(ACTION, total.add_(sums(data)) % 7)


@pytest.mark.oldest
@pytest.mark.parametrize(
    "make",
    [by_picture, lstm, lambda: TensorDictSequential(player_policy()), draws_twice, adds_in_place],
)
def test_another_policy_is_called_once_a_frame(plays_as_if_alone, make):
    policy = make if make in (draws_twice, adds_in_place) else make()
    assert plays_as_if_alone(policy) == STEPS


class Keeps(torch.nn.Module):
    """Keeps its memory on itself."""

    def __init__(self, way):
        super().__init__()
        self.way, self.count, self.generator = way, 0, torch.Generator().manual_seed(0)
        self.register_buffer("total", torch.zeros((), dtype=torch.long))

    def forward(self, data):
        if self.way == "number":
            self.count += 1
        elif self.way == "tensor":
            self.count = self.count + sums(data)
        elif self.way == "buffer":
            self.total += sums(data).sum()
        elif self.way == "data":
            self.total.data += sums(data).sum()
        elif self.way == "array":
            self.total.numpy()[...] += 1
        else:
            self.count = torch.randint(7, (), generator=self.generator)
        return data.set(ACTION, (sums(data) + self.count + self.total) % 7)


def in_numpy(data):
    return data.set(ACTION, torch.from_numpy(sums(data).numpy() % 7))


def branches_later(data):
    """Its memory is already changed when the rows turn out to differ."""
    adds_in_place(data)
    data["frames"] = data.get("frames", torch.zeros(())) + 1
    if data["frames"] > 3:
        data[ACTION] = (data[ACTION] + int(data["agents", "total"][0])) % 7
    return data


def reseeds(data):
    torch.manual_seed(5)
    return draws_twice(data)


def differentiates(data):
    with torch.enable_grad():
        weight = torch.ones(data["agents"].shape, requires_grad=True)
        (weight * sums(data)).sum().backward()
    return data.set(ACTION, weight.grad.long() % 7)


def catches_errors(data):
    try:
        torch.zeros(2)[sums(data)[0] % 3]
    except IndexError:
        return draws_twice(data)
    return adds_in_place(data)


class Attends(torch.nn.Module):
    """Its actions are the last bits of a result."""

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.attention = torch.nn.MultiheadAttention(12, 2, batch_first=True).eval()

    def forward(self, data):
        words = data[RGB].flatten(1)[:, :1200].view(-1, 100, 12) / 255
        result = self.attention(words, words, words, need_weights=False)[0].sum((1, 2))
        return data.set(ACTION, result.view(torch.int32).long() % 7)


@pytest.mark.parametrize(
    "policy",
    [
        *(
            pytest.param(Keeps(way), id=way)
            for way in ("number", "tensor", "buffer", "data", "array", "generator")
        ),
        pytest.param(Attends(), id="attention"),
        *(global_draws, in_numpy, branches_later, reseeds, differentiates, catches_errors),
    ],
)
def test_a_policy_that_cannot_be_shared_gets_a_copy_for_each_row(plays_as_if_alone, policy):
    assert plays_as_if_alone(policy) > 2 * STEPS


def test_a_mixed_population(plays_as_if_alone):
    calls = plays_as_if_alone(player_policy(), draws_twice, rows=16)
    assert calls <= len(BOTS) * STEPS  # One for each number of players that it was drawn for.


def test_rows_that_start_at_other_times_keep_their_own_memory(closing):
    shared = {"is_focal": [True] + [False] * 5, "background": adds_in_place, "num_workers": 0}
    batch = closing(MeltingpotScenarioEnv(GAME, num_envs=6, seed=0, **shared))
    singles = [closing(MeltingpotScenarioEnv(GAME, seed=seed, **shared)) for seed in batch.seeds]
    for env in (batch, *singles):
        env.reset()
    for step, actions in enumerate(some_actions(9, 6, 1)):
        if step % 3 == 2:
            batch.reset(batch.observe().set("_reset", (torch.arange(6) == step // 3)[:, None]))
            singles[step // 3].reset()
        for env, action in zip((batch, *singles), (actions, *actions), strict=True):
            env.step(env.observe().set(ACTION, action))
        assert torch.equal(batch.render(), torch.stack([env.render() for env in singles]))
