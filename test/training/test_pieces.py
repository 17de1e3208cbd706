"""`train` with a user's transform, network, algorithm, partners and starting point."""

import shlex
import shutil

import pieces
import pytest
import torch
from paths import FIXTURES
from pieces import REWARD, SEEN, Blind, Bonus, LastAction, Predicting, Torso
from torch import nn
from torchrl.envs import Compose, Transform
from training_runs import GAME, HARVEST, QUIET, SMALL, TWO_ROLES, outcome

from torchrl_envs_ext import (
    PPO,
    InequityAversion,
    MeltingpotEnv,
    PlayerPolicy,
    SharedReward,
    SmoothedRewards,
    evaluate,
    load_policy,
    train,
)
from torchrl_envs_ext.cli.main import main

pytestmark = pytest.mark.usefixtures("no_plots")
BRIEFLY = {"episodes": 2, "max_steps": 5, "num_workers": 0, "progress": False}
ALL = {
    "transform": lambda: Compose(Bonus(), LastAction()),
    "network": Torso,
    "algorithm": Predicting,
}
THREE = {"num_players": 3, "is_focal": [True, False, True]}


@pytest.fixture
def run(tmp_path):
    folders = (tmp_path / str(number) for number in range(99))
    return lambda **options: train(
        HARVEST, next(folders), **{"frames": 48, **GAME, **SMALL, **QUIET, **options}
    )


def batches_of(run, **options):
    """Returns the batches that an algorithm is shown, its last minibatch, and the run."""
    seen, last = [], {}

    class Watching(PPO):
        def advantage(self, batch):
            seen.append(batch.clone())
            return super().advantage(batch)

        def loss(self, minibatch):
            last.update(minibatch)
            return super().loss(minibatch)

    result = run(algorithm=Watching, **options)
    return torch.cat(seen, 1), last, result


@pytest.mark.oldest
@pytest.mark.parametrize(
    "options",
    [
        {**ALL, "lstm": True, "population": 2, "shaping": SharedReward(0.5)},
        {"transform": LastAction, "observations": "rgb", "lstm": True},
        {**ALL, "observations": "rgb", "sharing": "none", "stagger": False},
        {**ALL, **THREE, "background": "past", "pool_size": 2, "pool_frames": 24, "lstm": True},
        {**THREE, "background": ["scripted:greedy", "random"], "transform": SmoothedRewards},
    ],
    ids=["population", "real pixels", "own pixels", "pool", "scripted"],
)
def test_a_resumed_run_is_one_that_never_stopped(run, options):
    whole, first = run(frames=120, **options), run(frames=48, **options)
    code = {name: options[name] for name in ALL if name in options}
    parts = train(out=first.checkpoint.parent, resume=True, frames=120, **code, **QUIET)
    assert outcome(parts) == outcome(whole) and len(whole.measures)


@pytest.mark.parametrize("name", ALL)
def test_resuming_needs_the_same_pieces(run, name):
    again = {"out": run(**{name: ALL[name]}).checkpoint.parent, "resume": True}
    with pytest.raises(ValueError, match=f"holds no code. Pass it again as `{name}`"):
        train(**again)
    with pytest.raises(ValueError, match=f"This run has {name}="):
        train(**again, **{name: type("Other", (PPO,), {})})


def test_a_transforms_rewards_are_learned_from_and_the_curve_has_both(run):
    batch, _, result = batches_of(run, transform=Bonus)
    assert (batch["reward"] - batch["raw_reward"])[0, :4, 0].tolist() == [3, 1, 3, 1]
    curve = result.curve
    assert curve["reward_per_1000"].mean() == pytest.approx(1000 * batch["raw_reward"].mean())
    assert (curve["shaped_reward_per_1000"] - curve["reward_per_1000"]).round().eq(2000).all()
    assert batch["raw_reward"].any() and result.policy.game.transform is None


@pytest.mark.parametrize("transform", [LastAction, Blind, SmoothedRewards])
def test_a_policy_needs_the_transform_that_made_its_observations(run, transform):
    policy = load_policy(run(transform=transform, shaping=InequityAversion()).checkpoint)
    assert len(policy.network.observation_names) == 3 + (transform is not Blind)
    with pytest.raises(ValueError, match=f"the transform {transform.__name__}.*`transform`"):
        evaluate(policy, HARVEST, **BRIEFLY)
    assert len(evaluate(policy, HARVEST, transform=transform, **BRIEFLY).episodes) == 2


@pytest.mark.parametrize(
    "options", [{}, {"observations": "rgb", "lstm": True, "population": 2}], ids=str
)
def test_a_network_is_loaded_only_with_its_function(run, closing, options):
    result = run(network=Torso, **options)
    with pytest.raises(
        ValueError, match=r"holds no code\. Pass that function, Torso, as `network`"
    ):
        load_policy(result.checkpoint)
    before = torch.get_rng_state()
    loaded = load_policy(result.checkpoint, network=Torso)
    assert torch.get_rng_state().equal(before)
    data = closing(
        MeltingpotEnv(HARVEST, **GAME, observations=options.get("observations", "tiles"))
    ).reset()
    data["is_init"] = torch.tensor([True])
    assert loaded(data.clone())["agents", "logits"].equal(result.policy(data)["agents", "logits"])
    scores = evaluate(loaded, HARVEST, **BRIEFLY)
    assert {*scores.settings["runs_on"]["focal"].values()} == {"torch batch"}
    with pytest.raises(ValueError, match="The network <lambda> does not fit the weights"):
        load_policy(result.checkpoint, network=lambda env: nn.Sequential(Torso(env)))
    with pytest.raises(ValueError, match="built-in network"):
        load_policy(FIXTURES / "policy_v3.pt", network=Torso)


def test_a_network_learns(tmp_path):
    game = {**GAME, "max_steps": 12}
    options = {"frames": 12_000, "num_envs": 16, "steps": 12, "lr": 5e-3, "network": Torso}
    rewards = train(HARVEST, tmp_path, **options, **game, **QUIET).curve["reward_per_1000"]
    assert rewards.tail(10).mean() > 1.5 * rewards.head(5).mean()


def test_an_algorithm_sees_all_players_and_trains_its_own_layer(run):
    batch, minibatch, _ = batches_of(run, num_players=3)
    assert batch.shape == (4, 12, 3) and batch["observation", "TILES"].shape[:5] == (
        4,
        12,
        3,
        11,
        11,
    )
    assert (batch["reward"] == batch["events", "edible_consumed"][..., 0]).all()
    going_on = ~batch["done"][:, :5]
    assert batch["next_value"][:, :5][going_on].equal(batch["value"][:, 1:6][going_on])
    assert minibatch["logits"].shape == (6, 1, 3, 8) and minibatch["next_observation"].shape == (
        6,
        1,
        3,
    )
    curve = run(algorithm=Predicting, frames=480, lr=0.02, transform=Bonus).curve
    assert curve["guess"].iloc[-1] < curve["guess"].iloc[0] / 2


def test_an_update_may_move_the_weights_to_other_memory(run):
    class Flattening(PPO):
        def update(self, loss):
            super().update(loss)
            vector = nn.utils.parameters_to_vector(self.networks.parameters())
            nn.utils.vector_to_parameters(vector, self.networks.parameters())

    class Twice(PPO):
        def update(self, loss):
            torch.autograd.grad(loss, [*self.networks.parameters()], retain_graph=True)
            super().update(loss)

    usual = run(lstm=True).curve["entropy"]
    assert run(lstm=True, algorithm=Twice).curve["entropy"].equals(usual)
    assert run(lstm=True, algorithm=Flattening).curve["entropy"].tolist() == pytest.approx(usual)


def test_each_player_keeps_its_own_network(run, closing):
    batch, _, result = batches_of(run, sharing="none", num_players=3, frames=120)
    assert (batch["member"] == torch.arange(3)).all() and batch["is_init"][:, 1:].any()
    assert list(result.policy) == ["player_0", "player_1", "player_2"]
    data = closing(
        MeltingpotEnv(HARVEST, **GAME | {"num_players": 3}, observations="tiles")
    ).reset()
    together = result.policy(data.clone())["agents", "logits"]
    for place, member in enumerate(result.policy.values()):
        assert member(data.clone())["agents", "logits"][place].equal(together[place])


def test_without_stagger_episodes_run_in_step(run):
    starts = batches_of(run, stagger=False, frames=192)[0]["is_init"][..., 0]
    assert (starts == (torch.arange(48) % 16 == 0)).all()


@pytest.mark.parametrize("network", [None, Torso])
def test_a_run_starts_from_a_checkpoints_policies_and_critics(run, network):
    first = run(network=network, sharing="none", lstm=True, hidden=12)
    still = {"network": network, "init": first.checkpoint, "lr": 0, "hidden": None, "frames": 24}
    batch, _, same = batches_of(run, sharing="none", **still)
    assert outcome(same)[0] == outcome(first)[0]
    fresh = batches_of(run, sharing="none", **still | {"init": first.policy})[0]
    assert not batch["value"][:, 0].allclose(fresh["value"][:, 0])
    assert batch["log_prob"].equal(fresh["log_prob"])
    assert (
        outcome(run(**still, population=3))[0]
        == (2 * outcome(first)[0])[: len(outcome(first)[0]) * 3 // 2]
    )


def test_a_policy_with_convolutions_is_trained_on_and_resumed(run, closing):
    env = closing(MeltingpotEnv(HARVEST, **GAME, observations="tiles", permitted_only=True))
    start = PlayerPolicy(env, hidden=8, channels=[2], cell_features=2)
    whole, first = run(init=start, frames=72), run(init=start, frames=24)
    assert outcome(train(out=first.checkpoint.parent, resume=True, frames=72, **QUIET)) == outcome(
        whole
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"hidden": 16}, "init was trained with hidden=8"),
        ({"transform": LastAction}, "other observations"),
        ({"ascii_map": None, "num_players": 7}, "other sprites"),
        ({"network": Torso}, "init has the built-in network"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(run, options, words):
    with pytest.raises(ValueError, match=words):
        run(init=run().checkpoint, **options)


def test_fixed_partners_play_the_other_places(run):
    batch, minibatch, result = batches_of(run, background="scripted:greedy", **THREE)
    assert batch.shape[-1] == minibatch["action"].shape[-1] == 2
    assert batch["background_reward"].shape == (4, 12, 2, 1) and batch["background_reward"].any()
    beside = run(background=result.policy, **THREE, video_steps=2)
    again = {"out": beside.checkpoint.parent, "resume": True, "frames": 72, **QUIET}
    with pytest.raises(ValueError, match="Pass them again"):
        train(**again)
    with pytest.raises(ValueError, match="background"):
        train(**again, background=beside.policy)
    assert len(train(**again, background=result.policy).curve) == 3
    assert (
        evaluate(beside.policy, HARVEST, **BRIEFLY)
        .episodes["focal_player_names"]
        .map(len)
        .eq(3)
        .all()
    )


def test_the_pool_holds_past_policies_which_do_not_learn(run):
    pool = {"background": "past", "pool_size": 2, "pool_frames": 48, "max_steps": 3, **THREE}
    batch, minibatch, result = batches_of(run, frames=168, **pool)
    members = batch["member"]
    assert (members[..., [0, 2]] == 0).all() and minibatch["member"].eq(0).all()
    assert members[:, :12, 1].unique().tolist() == [1] and members[:, 12:, 1].unique().tolist() == [
        1,
        2,
    ]
    assert batch["is_focal"][0, 0].tolist() == THREE["is_focal"] and batch["value"][..., 1].any()
    kept = load_policy(result.checkpoint).training_state["trainer"]["critics"]
    for slot, frames in enumerate([96, 144]):
        then = run(frames=frames, **pool).policy.network.head[0].weight
        assert kept[f"past.{slot}.network.head.0.weight"].equal(then)


def transform_that(method):
    return lambda: type("Mine", (Transform,), {"_step": lambda self, data, after: method(after)})()


def network_that(method):
    def forward(self, seen):
        features = Torso.forward(self, seen)
        return method(features) if self.training else features

    return type("Mine", (Torso,), {"forward": forward})


def algorithm_with(**methods):
    return type("Mine", (PPO,), methods)


@pytest.mark.parametrize(
    ("kind", "piece", "words"),
    [
        ("transform", transform_that(lambda after: 1 / 0), r"test_pieces.py:\d+: ZeroDivision"),
        ("transform", transform_that(lambda a: a.set(REWARD, a[REWARD][..., 0])), r"shape \("),
        ("transform", transform_that(lambda a: a.set((*SEEN, "X"), a[REWARD])), "Declare it"),
        ("transform", transform_that(lambda after: None), ""),
        ("transform", lambda: 3, "must return a Transform"),
        ("network", network_that(lambda features: 1 / 0), "ZeroDivisionError"),
        ("network", network_that(lambda features: features[:, :2]), r"shape \(12, 5\)"),
        ("network", lambda env: nn.Identity(), "got TensorDict"),
        ("network", lambda env: env.rollout(2), "cannot play"),
        (
            "algorithm",
            algorithm_with(advantage=lambda self, b: b["reward"][..., None]),
            "`advantage`",
        ),
        (
            "algorithm",
            algorithm_with(loss=lambda self, m: m["new_value"]),
            r"shape \(\) from `loss`",
        ),
        ("algorithm", algorithm_with(loss=lambda self, m: m["advantge"]), "mean 'advantage'"),
        ("algorithm", algorithm_with(update=lambda self, loss: 1 / 0), "failed in `update`"),
        ("algorithm", algorithm_with(update=lambda self, loss: self.log("entropy", 1)), "taken"),
    ],
)
def test_a_piece_that_fails_is_named(run, kind, piece, words):
    with pytest.raises(ValueError, match=f"The {kind} {piece.__name__} .*{words}"):
        run(**{kind: piece})


@pytest.mark.parametrize("fault", [lambda loss: 1 / 0, lambda loss: loss * torch.nan])
def test_a_failure_in_mid_run_leaves_a_checkpoint_that_resumes_exactly(run, tmp_path, fault):
    def failing(self, minibatch):
        loss = PPO.loss(self, minibatch)
        return fault(loss) if self.frames == 48 else loss

    with pytest.raises(ValueError, match="he algorithm Mine"):
        run(algorithm=algorithm_with(loss=failing), frames=96, save_every=1e-9)
    resumed = train(out=tmp_path / "0", resume=True, algorithm=algorithm_with(), **QUIET)
    assert outcome(resumed) == outcome(run(frames=96))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"transform": Bonus()}, "function of no arguments"),
        ({"network": nn.Identity()}, "function of the env"),
        ({"algorithm": Torso}, "a subclass of PPO"),
        ({"network": Torso, "cell_features": 4}, "for the built-in network"),
        ({"background": "random"}, "go together"),
        ({"background": "past", "is_focal": [True, True]}, "some of each"),
        ({"background": "past", "is_focal": [True, False, True]}, "2 players"),
        ({"background": ["past", "random"], "is_focal": [True, False]}, "Pass it alone"),
        ({"pool_size": 3}, 'needs background="past"'),
        ({"init": 3}, "a checkpoint's path"),
    ],
)
def test_refusals_leave_no_folder(run, tmp_path, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        run(**options)
    assert not any(tmp_path.iterdir())


def test_a_role_that_no_learner_has_cannot_come_from_the_pool(tmp_path):
    with pytest.raises(ValueError, match="No focal place has the role 'stravinsky_fan'"):
        train(TWO_ROLES, tmp_path, background="past", is_focal=[True, False])


def test_the_command_takes_each_piece_and_prints_commands_that_work(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(pieces.__file__, "my method.py")
    own = {"transform": "LastAction", "network": "Torso", "algorithm": "Predicting"}
    code = [word for kind, name in own.items() for word in (f"--{kind}", f"my method.py:{name}")]
    small = f"train {HARVEST} --frames 8 --num-envs 2 --steps 4 --hidden 4 --video-steps 0"
    flags = "--out a -o num_players=2 --no-stagger --background past --is-focal 1 0"
    assert main([*small.split(), *flags.split(), *code]) == 0
    following = shlex.split(capsys.readouterr().out.partition("Next: torchrl-envs")[2])
    briefly = ["--episodes", "1", "--max-steps", "2", "--num-workers", "0"]
    assert main([*following, *briefly]) == 0 and "focal_shaped_return" in capsys.readouterr().out
    assert main(["cross-play", HARVEST, "a/checkpoint.pt", "random", *code[:4], *briefly]) == 0
    assert main(["evaluate", "a/checkpoint.pt"]) == 2 and "--network" in capsys.readouterr().err
    assert (
        main(["train", "--out", "a", "--resume", "--frames", "16", *code, "--video-steps", "2"])
        == 0
    )
    assert (
        main(
            [
                *small.split(),
                "--out",
                "b",
                "-o",
                "num_players=2",
                "--init",
                "a/checkpoint.pt",
                *code,
            ]
        )
        == 0
    )
    for wrong, words in (
        ("my method.py:Torzo", "mean 'Torso'"),
        ("Torso", "FILE.py:NAME"),
        ("no.py:x", "no file"),
    ):
        assert main([*small.split(), "--out", "c", "--network", wrong]) == 2
        assert words in capsys.readouterr().err


def test_version_2_resumes(tmp_path):
    path = FIXTURES / "training_v2.pt"
    shutil.copy(path, tmp_path / "checkpoint.pt")
    further = train(out=tmp_path, resume=True, frames=96, algorithm=Predicting, **QUIET)
    assert further.curve["guess"].notna().tolist() == [True] * 4
    assert (
        load_policy(further.checkpoint).training_state["trainer"]["processes"][0]["algorithm"][
            "batches"
        ]
        == 4
    )
