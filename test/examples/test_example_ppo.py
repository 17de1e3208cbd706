import shlex
import shutil

import pandas
import pytest
import torch
from paths import FIXTURES
from PIL import Image
from training_runs import KITCHEN, TINY_EXAMPLE, example, run_example

from torchrl_envs_ext import Evaluation, evaluate, load_policy, save_policy
from torchrl_envs_ext.cli.main import main as torchrl_envs

FIXTURE = FIXTURES / "ppo_checkpoint_v1.pt"
ppo = example("ppo")
pytestmark = pytest.mark.usefixtures("no_plots")


def refusal(capsys, out, options):
    with pytest.raises(SystemExit):
        run_example(out, options)
    return capsys.readouterr().err


def weights(policy):
    return [*policy.network.parameters(), *policy.training_state["critic"].values()]


def curve(out):
    return pandas.read_csv(out / "curve.csv").drop(columns="cpu_seconds")


@pytest.fixture
def saved(tmp_path):
    """A run's folder: TINY_EXAMPLE with --frames 16."""
    shutil.copy(FIXTURE, tmp_path / "checkpoint.pt")
    return tmp_path


@pytest.mark.parametrize("observations", ["tiles", "rgb"])
@pytest.mark.parametrize("algorithm", ["ippo", "mappo"])
def test_each_mode_trains_resumes_and_films(tmp_path, algorithm, observations):
    mode = f"--algorithm {algorithm} --observations {observations}"
    early = run_example(tmp_path, f"{TINY_EXAMPLE} {mode} --frames 16")
    late = run_example(tmp_path, "--resume --frames 32 --video-steps 8")
    assert late.network.config["observations"] == observations
    for before, after in zip(weights(early), weights(late), strict=True):
        assert after.isfinite().all()
        assert not torch.equal(before, after)
    assert curve(tmp_path)["frames"].tolist() == [16, 32]
    with Image.open(tmp_path / "video.gif") as video:
        assert video.n_frames > 1


@pytest.mark.oldest
def test_an_interrupted_run_ends_as_if_it_had_not_been(tmp_path, monkeypatch):
    options = f"{TINY_EXAMPLE} --algorithm mappo --frames 64 --save-every 32 --seed 3"
    whole = run_example(tmp_path / "whole", options)
    learn, calls = ppo.learn, iter(range(3, -1, -1))

    def interrupt_the_fourth(*args):
        if not next(calls):
            raise KeyboardInterrupt
        return learn(*args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ppo, "learn", interrupt_the_fourth)
        run_example(tmp_path / "cut", options)
    assert curve(tmp_path / "cut")["frames"].tolist() == [16, 32]
    resumed = run_example(tmp_path / "cut", "--resume --workers 1")
    assert all(map(torch.equal, weights(whole), weights(resumed)))
    assert curve(tmp_path / "cut").equals(curve(tmp_path / "whole"))


def test_a_checkpoint_goes_into_evaluate_and_its_curve_beside_the_result(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.undo()  # This one draws.
    out, results = tmp_path / "_it's $x^$", tmp_path / "results.json"
    run_example(out, f"{TINY_EXAMPLE} --frames 32")
    with Image.open(out / "curve.png") as plot:
        assert plot.format == "PNG"
    printed = shlex.split(capsys.readouterr().out.partition("Next: torchrl-envs")[2])
    short = ["--episodes", "2", "--max-steps", "10", "--num-workers", "0"]
    assert not torchrl_envs([*printed, *short, "--json", str(results)])
    episodes = Evaluation.from_json(results).episodes
    assert {KITCHEN, f"{KITCHEN}_2"} <= set(episodes["scenario"])
    assert set(episodes["steps"]) == {10}

    rows = episodes[:2].assign(focal_per_capita_return=[1.0, 5.0], steps=[100, 400])
    Evaluation(rows.to_dict("records"), {"focal": {"random": None}}).to_json(results)
    drawing = [str(out), "--baseline", str(results), "--out", str(tmp_path / "all.png")]
    (axes,) = example("learning_curves").main(drawing).axes
    assert list(axes.lines[0].get_xdata()) == [16, 32]
    assert list(axes.lines[-1].get_ydata()) == [12, 12]
    assert axes.get_legend().get_texts()[0].get_text() == out.name


@pytest.mark.parametrize(("algorithm", "sees_others"), [("ippo", False), ("mappo", True)])
def test_only_the_central_critic_sees_other_players(closing, tmp_path, algorithm, sees_others):
    args, _ = ppo.parse_arguments(
        [*TINY_EXAMPLE.split(), "--algorithm", algorithm, "--out", str(tmp_path)]
    )
    torch.manual_seed(0)
    env = closing(ppo.make_env(args, seed=0))
    _, critic = ppo.make_networks(env, args)
    data = env.reset()
    before = critic(data.clone())[ppo.VALUE]
    data["agents", "observation", "TILES"][1] = 0
    changed = (critic(data)[ppo.VALUE] != before).flatten().tolist()
    assert changed == [sees_others, True]


def test_a_rewarded_action_becomes_likelier(tmp_path, monkeypatch):
    learn = ppo.learn

    def pay_for_action_3(batch, *args):
        batch["next", "agents", "reward"] = (batch["agents", "action"] == 3).float().unsqueeze(-1)
        return learn(batch, *args)

    monkeypatch.setattr(ppo, "learn", pay_for_action_3)
    run_example(
        tmp_path, f"{TINY_EXAMPLE} --steps 32 --minibatch 32 --frames 512 --lr 0.02 --gamma 0.5"
    )
    rewards = curve(tmp_path)["reward_per_1000"]
    assert rewards.iloc[0] < 250 and rewards.iloc[-1] > 600


def test_a_version_1_checkpoint_resumes(saved):
    run_example(saved, "--resume")  # It is finished, so this trains no further.
    assert (saved / "checkpoint.pt").read_bytes() == FIXTURE.read_bytes()
    run_example(saved, "--resume --frames 32")
    assert curve(saved)["frames"].tolist() == [16, 32]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Pass --resume, or another --out"),
        ("--resume --cell-features 3", "This run has --cell-features 2"),
        ("--resume --frames 0", "must be at least 1"),
        ("--resume --gamma nan", "must be from 0 to 1"),
        ("--resume --device gpu", "--device"),
    ],
)
def test_bad_options_leave_a_run_alone(saved, capsys, options, message):
    assert message in refusal(capsys, saved, options).splitlines()[-1]
    assert (saved / "checkpoint.pt").read_bytes() == FIXTURE.read_bytes()


@pytest.mark.parametrize("state", [None, {"ppo_version": 2}])
def test_other_checkpoints_are_not_resumed(saved, capsys, state):
    save_policy(saved / "checkpoint.pt", load_policy(FIXTURE), state)
    assert "no version 1 state" in refusal(capsys, saved, "--resume")
    assert "There is no" in refusal(capsys, saved / "elsewhere", "--resume")


@pytest.mark.sweep
def test_the_default_run_beats_random_play(tmp_path):
    trained, random = (
        evaluate(policy, "coop_mining", episodes=10, seed=1000).summary().iloc[0]
        for policy in (run_example(tmp_path, ""), "random")
    )
    assert trained["ci_low"] > random["ci_high"]
