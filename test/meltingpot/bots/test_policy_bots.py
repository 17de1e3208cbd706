"""However a policy is run, each episode gets the actions of a call of its own."""

import collections
import functools
import random

import cloudpickle
import numpy as np
import pytest
import torch
from edits import edited
from scenario_policies import ACTION, by_picture, global_draws, lstm, some_actions
from tensordict import TensorDict
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl.envs import ExplorationType, set_exploration_type

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv, PlayerPolicy
from torchrl_envs_ext.meltingpot.bots import kernel_network
from torchrl_envs_ext.meltingpot.bots.policy_runner import PolicyRunner
from torchrl_envs_ext.meltingpot.scenarios.population import make_bots

GAME = "collaborative_cooking__figure_eight"
ROWS, STEPS = 3, 6
RGB, LOGITS = ("agents", "observation", "RGB"), ("agents", "logits")


class Alone:
    """One episode of one policy, called as the manual says, on a plain env's observations."""

    def __init__(self, policy, players, seed):
        self.policy, self.players = cloudpickle.loads(cloudpickle.dumps(policy)), players
        self.draws, self.frame = random.Random(seed), 0
        grouped = ("observation", "RGB") not in getattr(policy, "in_keys", ())
        self.group, own = ("agents",) * grouped, TensorDict({}, [len(players)])
        self.data = TensorDict({"agents": own}) if grouped else own

    def act(self, seen):
        if self.frame % getattr(self.policy, "frame_skip", 1) == 0:
            self.held = self.call(seen)
        self.frame += 1
        return self.held

    def call(self, seen):
        data, seed = self.data, self.draws.getrandbits(63)
        own = data[self.group] if self.group else data
        own["observation"] = seen[self.players]
        for level in (data, own):
            level["is_init"] = torch.full((*level.shape, 1), self.frame == 0)
        random.seed(seed), np.random.seed(seed % 2**32), torch.manual_seed(seed)
        with torch.no_grad(), set_exploration_type(ExplorationType.RANDOM):
            self.policy(data)
        data.update(data.pop("next", {}))
        if "action" not in own:
            return torch.distributions.Categorical(logits=own.pop("logits")).sample()
        return own.pop("action")


def team(population, seed, places):
    draws = random.Random(f"background/{seed}/0")
    names = {p: sorted(population)[int(draws.random() * len(population))] for p in places}
    return [
        Alone(population[name], [p for p in places if names[p] == name], draws.getrandbits(64))
        for name in sorted({*names.values()})
    ]


def with_bots(background, game=GAME, players=6, **kwargs):
    """Returns an env in which the first player alone is focal."""
    is_focal = [True] + [False] * (players - 1)
    kwargs = {"num_workers": 0, "seed": 3, **kwargs}
    return MeltingpotScenarioEnv(game, is_focal=is_focal, background=background, **kwargs)


def last_actions(env):
    return env._rows.pool.simulator._actions.tolist()


@pytest.fixture
def plays_as_if_alone(closing, monkeypatch):
    """Returns a check, which returns the ways that the policies ran."""
    sampled, sample = [], PolicyRunner.sample
    monkeypatch.setattr(PolicyRunner, "sample", lambda *a: sampled.append(a[1]) or sample(*a))

    def check(*policies, game=GAME, rows=ROWS, engine="native", **seen_as):
        population = {f"policy_{i}": policy for i, policy in enumerate(policies)}
        whole = closing(MeltingpotEnv(game, num_envs=rows, num_workers=0, seed=3, **seen_as))
        places, bots = range(1, len(whole.roles)), make_bots(population)
        env = closing(with_bots(bots, game, len(whole.roles), num_envs=rows, engine=engine))
        teams, chosen = [team(population, s, places) for s in env.seeds], collections.Counter()
        ours, theirs = env.reset(), whole.reset()
        for actions in some_actions(STEPS, rows, len(whole.roles)):
            for row, members in enumerate(teams):
                for alone in members:
                    actions[row, alone.players] = alone.act(theirs["agents", "observation"][row])
            ours = env.step(ours.set(ACTION, actions[:, :1]))["next"]
            theirs = whole.step(theirs.set(ACTION, actions))["next"]
            assert last_actions(env) == actions.tolist()
            chosen.update(actions[:, 1:].flatten().tolist())
            if [bot.runs_on for bot in bots.values()] == ["kernel"]:
                exact = torch.cat([alone.data[LOGITS] for (alone,) in teams])
                np.testing.assert_allclose(sampled[-1], exact, rtol=1e-4, atol=1e-5)
        assert torch.equal(env.render(), whole.render()) and len(chosen) > 2
        return [bot.runs_on for bot in bots.values()]

    return check


def player_policy(game=GAME, env=(), kind=PlayerPolicy, **kwargs):
    """Its actions depend strongly on what it sees, as a trained one's do. No weight is zero."""
    torch.manual_seed(0)
    with MeltingpotEnv(game, **dict(env)) as made:
        policy = kind(made, **{"hidden": 24, **kwargs})
    for name, weight in policy.named_parameters():
        weight.data.mul_(3 if name.endswith("weight") else 1).add_(torch.randn_like(weight) / 99)
    return policy


TILES = {"observations": "tiles"}


@pytest.mark.oldest
@pytest.mark.parametrize(
    ("seen_as", "network"),
    [
        ({}, {"channels": []}),
        ({}, {"memory": True}),
        ({}, {"channels": [5, 7], "cell_features": 3}),
        ({"downsample": 2}, {}),
        ({"downsample": 8}, {}),
        (TILES, {"hidden": 70, "memory": True}),
        (TILES, {"channels": [5, 7]}),
    ],
    ids=str,
)
def test_a_player_policy_runs_on_the_kernel(plays_as_if_alone, monkeypatch, seen_as, network):
    monkeypatch.setattr(kernel_network, "_VIEWS_AT_ONCE", 4)
    assert plays_as_if_alone(player_policy(env=seen_as, **network), **seen_as) == ["kernel"]


@pytest.mark.parametrize(("size", "downsample", "padded"), [(3, 1, 1), (3, 1, 0), (16, 4, 0)])
def test_pixels_whose_cells_are_not_the_networks_patches(
    plays_as_if_alone, size, downsample, padded
):
    game = edited(GAME, lambda settings: settings.update(spriteSize=size))
    policy = player_policy(game, {"downsample": downsample})
    if not padded:  # As in a checkpoint that cuts the remainder off.
        config = {key: value for key, value in policy.network.config.items() if key != "padded"}
        policy = PlayerPolicy(policy.network._from_config(config, None))
    assert plays_as_if_alone(policy, game=game, downsample=downsample) == ["kernel"]


def test_vectors_and_a_frame_skip_on_the_kernel(plays_as_if_alone):
    game = "running_with_scissors_in_the_matrix__arena"
    policy = player_policy(game, {"frame_skip": 2, **TILES}, memory=True)
    assert {"INVENTORY", "READY_TO_SHOOT"} < set(policy.network.observation_names)
    assert plays_as_if_alone(policy, game=game, rows=2, **TILES) == ["kernel"]


@pytest.mark.sweep
@pytest.mark.parametrize("seen_as", [{}, {"downsample": 8}, TILES], ids=str)
def test_the_kernel_on_the_lua_engine(plays_as_if_alone, seen_as):
    policy = player_policy(env=seen_as)
    assert plays_as_if_alone(policy, engine="lua", rows=2, **seen_as) == ["kernel"]


@pytest.mark.parametrize("seen_as", [{}, TILES], ids=str)
def test_the_kernels_logits_do_not_depend_on_the_batch(closing, monkeypatch, seen_as):
    sampled, sample = [], PolicyRunner.sample
    monkeypatch.setattr(PolicyRunner, "sample", lambda *a: sampled.append(a[1]) or sample(*a))
    policy = player_policy(env=seen_as, memory=True)
    batch = closing(with_bots(policy, num_envs=25, num_threads=2, num_workers=None))
    for env in (batch, closing(with_bots(policy, seed=batch.seeds[-1]))):
        env.rollout(3, lambda data, env=env: data.update(env.full_action_spec.zero()))
    assert [each[-5:].tobytes() for each in sampled[:3]] == [each.tobytes() for each in sampled[3:]]


class Contrary(PlayerPolicy):
    def forward(self, data):
        return super().forward(data).set(ACTION, 7 - data[ACTION])


@pytest.mark.parametrize(
    "edit",
    [
        lambda policy: setattr(policy, "__class__", Contrary),
        lambda policy: policy.network.register_forward_hook(lambda _, __, logits: -logits),
        lambda policy: policy.network.torso.layers.__setitem__(3, torch.nn.Tanh()),
        lambda policy: setattr(policy.network.torso, "forward", lambda x: torch.ones(len(x), 24)),
        lambda policy: policy.double(),
    ],
)
def test_an_edited_player_policy_runs_its_own_code(plays_as_if_alone, edit):
    edit(policy := player_policy())
    assert plays_as_if_alone(policy, rows=1) == ["python"]


def test_weights_that_are_not_finite_are_refused():
    policy = player_policy()
    policy.network.head[0].bias.data[1] = torch.nan
    with pytest.raises(ValueError, match=r"'mine' has weights that are .* NaN, in head.0.bias"):
        make_bots({"mine": policy})


class Counts(torch.nn.Module):
    """Keeps its memory on itself."""

    def __init__(self):
        super().__init__()
        self.calls, self.generator = 0, torch.Generator().manual_seed(0)
        self.register_buffer("total", torch.zeros((), dtype=torch.long))

    def forward(self, data):
        self.calls, sums = self.calls + 1, data[RGB].flatten(1).sum(1)
        self.total += sums.sum() + torch.randint(7, (), generator=self.generator)
        return data.set(ACTION, (sums + self.calls + self.total) % 7)


def remembers_in_place(data):
    """Takes any leading dimensions, and leaves the sampling to us."""
    total = data.setdefault(("agents", "total"), torch.zeros(data["agents"].shape).long())
    total.add_(data[RGB].sum((-3, -2, -1)) + data["agents", "is_init"][..., 0])
    data["agents", "half"] = total.bfloat16()
    return data.set(LOGITS, (total[..., None] % torch.arange(2, 10)).float())


@pytest.mark.oldest
@pytest.mark.parametrize(
    "policy",
    [by_picture(), lstm(), Counts(), global_draws, remembers_in_place],
    ids=["module", "lstm", "attributes", "draws", "logits"],
)
def test_another_policy_gets_a_copy_for_each_episode(plays_as_if_alone, policy):
    assert plays_as_if_alone(policy, rows=2) == ["python"]


def batched(policy):
    policy = policy if isinstance(policy, torch.nn.Module) else functools.partial(policy)
    policy.batched = True
    return policy


def without_sampling(policy):
    return TensorDictSequential(policy.module[0])


@pytest.mark.oldest
@pytest.mark.parametrize(
    "make",
    [lambda: remembers_in_place, lstm, lambda: without_sampling(player_policy(memory=True))],
    ids=["logits", "lstm", "network"],
)
def test_a_batched_policy_keeps_each_players_memory(plays_as_if_alone, make):
    assert plays_as_if_alone(batched(make())) == ["torch batch"]


def test_a_mixed_population(plays_as_if_alone):
    policies = player_policy(memory=True), global_draws, batched(remembers_in_place)
    assert plays_as_if_alone(*policies, rows=4) == ["kernel", "python", "torch batch"]


CALLS = []


def test_a_batched_policy_gets_one_call_with_a_row_for_each_player(closing):
    def notes(data):
        from test_policy_bots import CALLS

        CALLS.append(data.clone())
        age = data.get(("agents", "age"), torch.zeros(data["agents"].shape).long())
        return data.set(("next", "agents", "age"), age + 1).set(ACTION, age % 7)

    env = closing(with_bots(batched(notes), num_envs=2))
    env.rollout(2)
    env.reset(env.observe().set("_reset", torch.tensor([[False], [True]])))
    env.rand_step(env.observe())
    first, _, last = CALLS
    assert (first.shape, first["agents"].shape) == ((10,), (10, 1))
    assert first[RGB].shape == (10, 1, 40, 40, 3) and ("agents", "age") not in first
    assert first["is_init"].tolist() == [[True]] * 10
    assert last["agents", "is_init"].tolist() == [[[False]]] * 5 + [[[True]]] * 5
    assert last["agents", "age"].tolist() == [[2]] * 5 + [[0]] * 5


def test_a_batched_policys_own_draws_follow_the_seed(closing):
    def played(seed):
        env, before = closing(with_bots(batched(global_draws), num_envs=2, seed=seed)), states()
        data, actions = env.reset(), []
        for _ in range(3):
            data = env.step(data.update(env.full_action_spec.zero()))["next"]
            actions += last_actions(env)
        assert states() == before
        return actions

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    first = played(1)
    torch.rand(1), random.random(), np.random.random()
    assert first == played(1) != played(2)
    assert len(set(map(tuple, first))) == len(first)


def grows(data):
    seen = data.get("seen", torch.zeros(len(data), 0))
    return global_draws(data.set("seen", torch.cat([seen, torch.ones(len(data), 1)], 1)))


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (grows, r"its \('seen',\) must be a tensor with the same dtype and shape"),
        (lambda data: global_draws(data.set("note", "text")), r"its \('note',\) must be a tensor"),
        (lambda data: data.set(LOGITS, torch.zeros(5, 1, 3)), r"wrote logits of shape \(5, 1, 3\)"),
        (lambda data: data.set(LOGITS, torch.full((5, 1, 8), torch.nan)), "are not finite"),
        (by_picture(), "each player is a row of the batch"),
    ],
)
def test_a_batched_policys_faults_are_named(closing, policy, message):
    with pytest.raises(Exception, match=message):
        closing(with_bots(batched(policy))).rollout(2)


def test_batched_must_be_a_flag():
    policy = by_picture()
    policy.batched = "yes"
    with pytest.raises((TypeError, ValueError), match="`batched` of 'policy_0'"):
        make_bots(policy)


@pytest.mark.parametrize(
    "make",
    [
        lambda: player_policy(env={"frame_skip": 2, **TILES}, memory=True),
        lambda: batched(remembers_in_place),
        lambda: batched(player_policy(memory=True)),
    ],
    ids=["kernel", "batched", "batched sampler"],
)
def test_a_snapshot_holds_the_memory(closing, monkeypatch, make):
    policy = make()
    env, other = (closing(with_bots(policy, num_envs=2, seed=seed)) for seed in (1, 2))
    env.rollout(2), other.rollout(1)
    env.reset(env.observe().set("_reset", torch.tensor([[False], [True]])))
    env.rand_step(env.observe())
    with monkeypatch.context() as patch:
        patch.delattr(PolicyRunner, "observe")  # Nothing is played again.
        other.restore(env.snapshot())
    for actions in some_actions(4, 2, 1):
        for each in (env, other):
            each.step(each.observe().set(ACTION, actions))
        assert last_actions(env) == last_actions(other)


def test_any_policy_can_be_shown_downsampled_pixels(closing):
    policy = by_picture()
    env = closing(with_bots(make_bots(policy, downsample=8)))
    whole = closing(MeltingpotEnv(GAME, seed=3, downsample=8))
    seen = whole.reset()["agents", "observation"]
    env.rollout(1)
    assert seen["RGB"].shape == (6, 5, 5, 3)
    assert last_actions(env)[0][1:] == Alone(policy, [1, 2, 3, 4, 5], 0).act(seen).tolist()
    assert make_bots(player_policy(env={"downsample": 8}), downsample=8)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (player_policy, {}, "was trained with downsample=1. Train it on pixels with downsample=8"),
        (lambda: player_policy(env=TILES), {}, "reads tiles"),
        (lambda: TensorDictModule(min, [RGB, (*RGB[:2], "TILES")], [ACTION]), {}, "reads tiles"),
        (lambda: global_draws, TILES, "reads tiles"),
    ],
)
def test_a_policy_that_cannot_take_downsampled_pixels_is_refused(make, options, message):
    with pytest.raises(ValueError, match=f"The policy 'policy_0' {message}"):
        make_bots(make(), downsample=8, **options)
