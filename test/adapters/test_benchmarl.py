"""BenchMARL needs torchrl below 0.12, so `make test` runs these on the oldest torchrl."""

import contextlib
import pickle
from importlib import metadata

import pytest
import torch
from cases import conformance_checks
from packaging.version import Version
from torchrl.envs import Compose, TransformedEnv

from torchrl_envs_ext import MeltingpotEnv, SocialValueOrientation, benchmarl_task

KITCHEN = "collaborative_cooking__cramped"
MATRIX = "prisoners_dilemma_in_the_matrix__repeated"

pytestmark = [
    pytest.mark.oldest,
    pytest.mark.skipif(
        Version(metadata.version("torchrl")) >= Version("0.12"), reason="needs torchrl below 0.12"
    ),
]


def experiment(task, folder, algorithm="MappoConfig", seed=3, **settings):
    """Returns a one-iteration experiment, and a list that will hold its batch."""
    from benchmarl import algorithms
    from benchmarl.experiment import Experiment, ExperimentConfig
    from benchmarl.models import CnnConfig

    config = ExperimentConfig.get_from_yaml()
    vars(config).update(
        max_n_iters=1,
        max_n_frames=None,
        on_policy_collected_frames_per_batch=12,
        on_policy_n_envs_per_worker=2,
        on_policy_n_minibatch_iters=1,
        on_policy_minibatch_size=6,
        evaluation_episodes=2,
        evaluation_interval=12,
        loggers=[],
        create_json=False,
        save_folder=str(folder),
    )
    vars(config).update(settings)
    model, cell = CnnConfig.get_from_yaml(), 1 if task.config.get("observations") == "tiles" else 8
    model.cnn_num_cells, model.cnn_kernel_sizes, model.cnn_strides = [4], cell, cell
    run = Experiment(task, getattr(algorithms, algorithm).get_from_yaml(), model, seed, config)
    batches = []
    run._on_batch_collected = lambda batch: batches.append(batch.clone())
    return run, batches


def weights(run):
    return torch.cat([weight.detach().flatten() for weight in run.policy.parameters()])


def test_mappo_trains_and_evaluates_on_our_seeds_and_workers(tmp_path, monkeypatch):
    from torchrl.record import CSVLogger

    videos = []  # BenchMARL's MP4 writer needs torchvision.
    monkeypatch.setattr(CSVLogger, "log_video", lambda _, name, video, step: videos.append(video))
    task = benchmarl_task(MATRIX, max_steps=4, events=True, num_workers=1)
    run, batches = experiment(task, tmp_path, loggers=["csv"], create_json=True)
    assert len(run.collector.env.worker_pids) == 1
    assert {key[1] for key in run.observation_spec.keys(True, True)} == {"observation"}
    before = weights(run)
    run.run()
    after = weights(run)
    assert after.isfinite().all()
    assert not after.equal(before)
    (batch,) = batches
    assert batch["next", "truncated"][..., 0].tolist() == [[False] * 3 + [True, False, False]] * 2
    with contextlib.closing(MeltingpotEnv(MATRIX, seed=3, num_envs=2, num_workers=0)) as env:
        assert env.reset()["RGB"].equal(batch["RGB"][:, 0])
    assert videos[0].shape[:3] == (1, 3, 3)
    logged = {file.stem for file in tmp_path.rglob("*.csv")}
    assert {"collection_agents_events_interaction", "eval_reward_episode_reward_mean"} <= logged


def test_a_seed_fixes_a_run_with_groups_and_no_world(tmp_path):
    groups = {"left": ["player_0"], "right": ["player_1"]}
    task = benchmarl_task(KITCHEN, group_map=groups, world_rgb=False, num_workers=0)
    results = []
    for copy in (task, pickle.loads(pickle.dumps(task))):
        run, _ = experiment(copy, tmp_path, "IppoConfig", evaluation=False)
        run.run()
        results.append(weights(run))
    assert results[0].equal(results[1])


def test_shaped_rewards_and_extra_observations_reach_the_learner(tmp_path):
    extras = ["POSITION", "ON_MAP", "VISIBLE_PLAYERS"]
    task = benchmarl_task(KITCHEN, shaping=SocialValueOrientation(), extra_observations=extras)
    run, batches = experiment(task, tmp_path, evaluation=False)
    run.run()
    paid = batches[0]["next", "agents"]
    assert (paid["reward"] < 0).all() and not paid["raw_reward"].any()
    assert paid["observation", "POSITION"].any() and weights(run).isfinite().all()


def test_a_run_goes_on_from_benchmarls_checkpoint(tmp_path):
    task = benchmarl_task(KITCHEN, num_workers=0, evaluation_steps=2)
    first, _ = experiment(task, tmp_path, checkpoint_at_end=True)
    assert first.max_steps == 2
    first.run()
    (file,) = tmp_path.rglob("checkpoint_*.pt")
    second, batches = experiment(task, tmp_path, restore_file=str(file), max_n_iters=2)
    assert weights(second).equal(weights(first))
    second.run()
    assert (len(batches), second.total_frames) == (1, 24)


@pytest.mark.parametrize(
    ("name", "options"),
    [(KITCHEN, {}), (KITCHEN, {"observations": "tiles"}), (f"{KITCHEN}_2", {"num_workers": 0})],
)
def test_training_and_evaluation_each_play_one_native_batch(tmp_path, name, options):
    task = benchmarl_task(name, max_steps=4, **options)
    run, _ = experiment(task, tmp_path, evaluation_episodes=3, render=False, create_json=True)
    for env, size in ((run.collector.env, 2), (run.test_env, 3)):
        assert (env.engine, env.batch_size, env.worker_pids) == ("native", (size,), [])
    evaluated, before = [], weights(run)
    run._on_evaluation_end = evaluated.extend
    run.run()
    assert not weights(run).equal(before)
    assert [rollout["next", "done"].sum() for rollout in evaluated] == [1] * 3


@pytest.mark.parametrize("check", conformance_checks())
def test_the_tasks_envs_conform(check):
    def make(seed, num_envs=None, **options):
        task = benchmarl_task(MATRIX, max_steps=5, events=True, **options)
        env = task.get_env_fun(num_envs, False, seed, "cpu")()
        return TransformedEnv(env, Compose(*task.get_env_transforms(env)))

    check(make, 8)


def test_bad_arguments():
    with pytest.raises(ValueError, match="discrete"):
        benchmarl_task(KITCHEN).get_env_fun(2, True, 0, "cpu")
    with pytest.raises(ValueError, match="Leave out seed"):
        benchmarl_task(KITCHEN, seed=0)
    with pytest.raises(ValueError, match="evaluation_steps"):
        benchmarl_task(KITCHEN, evaluation_steps=0)
