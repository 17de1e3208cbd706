"""Stock bots, on small saved models that have the interface of DeepMind's."""

import dataclasses
import functools
import http.server
import inspect
import io
import random
import shutil
import tarfile
import threading

import dm_env
import numpy as np
import pytest
import reference
import torch
from scenario_policies import ACTION, CRAMPED, SCENARIO, play, same_worlds, some_actions

from torchrl_envs_ext import MeltingpotScenarioEnv, MeltingpotWrapper, _cache
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.meltingpot.bots import base, models
from torchrl_envs_ext.meltingpot.bots.catalogue import bot_configs
from torchrl_envs_ext.meltingpot.bots.observations import Viewers
from torchrl_envs_ext.meltingpot.scenarios import catalogue

CHEF = f"{CRAMPED}__chef_0"
DRAWS_AT_RANDOM = "running_with_scissors_in_the_matrix__repeated__resp2prev_margin_0"
OTHER = f"{CRAMPED}__chef_1"


def save_model(path, side, goals=0, noisy=False):
    """Its action depends on all that it is given, now and earlier."""
    import tensorflow as tf

    key, scalar = tf.TensorSpec([2], tf.uint32), tf.TensorSpec([], tf.float32)
    seen = {"RGB": tf.TensorSpec([side, side, 3], tf.uint8)}
    if goals:
        seen["GOAL"] = tf.TensorSpec([goals], tf.int32)
    timestep = dm_env.TimeStep(tf.TensorSpec([], tf.int32), scalar, scalar, seen)

    def step(key, timestep, prev_state):
        total = prev_state * 3 + tf.reduce_sum(tf.cast(timestep.observation["RGB"], tf.int32))
        total += timestep.step_type + tf.cast(timestep.reward * 5 + timestep.discount * 2, tf.int32)
        if goals:
            total += 1 + tf.argmax(timestep.observation["GOAL"], output_type=tf.int32)
        if noisy:
            total += tf.cast(key[1], tf.int32) % 1009
        return key, ((total % 1009 % 7, ()), total % 1009)

    kind = int(inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signatures = {
        "initial_state": [("key", kind)],
        "step": [(name, kind) for name in ("key", "timestep", "prev_state")],
    }
    function = functools.partial(tf.function, autograph=False)
    model = tf.Module()
    model.step = function(step, input_signature=[key, timestep, tf.TensorSpec([], tf.int32)])
    model.initial_state = function(lambda key: (key, tf.constant(0)), input_signature=[key])
    model.function_signatures = function(lambda: signatures, input_signature=[])
    model.function_tables = function(lambda: {}, input_signature=[])
    tf.saved_model.save(model, str(path))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(_cache.CACHE_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.delenv(_cache.OFFLINE_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(models, "URL", str(tmp_path / "no download was expected"))
    if models.locate(CHEF):
        pytest.skip("dm-meltingpot is installed with its real bots")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("saved_models")
    save_model(root / models.model_of(CHEF), 40)
    save_model(root / models.model_of(OTHER), 40, noisy=True)
    save_model(root / models.model_of(catalogue.describe("coins_2")["bots"][0]), 88, goals=3)
    return root


def stock_scenario(name, bot_names, saved, episode_seed):
    import meltingpot
    from meltingpot.utils.scenarios import scenario

    config = meltingpot.scenario.get_config(name)
    (bot,) = bot_names
    path = str(saved / models.model_of(bot))
    policy = meltingpot.bot.build_from_config(
        dataclasses.replace(meltingpot.bot.get_config(bot), model_path=path)
    )
    return scenario.build_scenario(
        substrate=reference.build(
            config.substrate, seed=1, episode_seed=episode_seed, roles=config.roles
        ),
        bots={bot: policy},
        bots_by_role={"default": [bot]},
        roles=config.roles,
        is_focal=config.is_focal,
        permitted_observations=meltingpot.scenario.PERMITTED_OBSERVATIONS,
    )


def exactly(timestep):
    def described(value):
        return type(value), np.asarray(value).dtype, np.shape(value), np.asarray(value).tobytes()

    seen = {name: described(value) for name, value in timestep.observation.items()}
    return timestep.step_type, described(timestep.reward), described(timestep.discount), seen


@pytest.mark.parametrize(
    ("name", "background", "steps"), [(f"{CRAMPED}_0", CHEF, 25), ("coins_2", None, 150)]
)
def test_plays_as_stock_does(cache, saved, closing, name, background, steps):
    models.fetch(saved)
    env = closing(MeltingpotScenarioEnv(name, seed=1, background=background, prefetch=False))
    data, sent, total = env.reset(), [], 0.0
    seen = env._rows.pool.simulator.observations
    with stock_scenario(name, env.background_names(), saved, env.episode_seed) as stock:
        stock.observables().background.timestep.subscribe(sent.append)
        timestep = stock.reset()
        for action in some_actions(steps, 1):
            (theirs,) = timestep.observation
            assert set(data["agents", "observation"].keys()) == set(theirs)
            for key, value in theirs.items():
                assert data["agents", "observation", key].numpy().tobytes() == value.tobytes()
            (ours,) = base.stock_timesteps(seen, Viewers(0, (1,)))
            bot = sent[-1]._replace(reward=sent[-1].reward[0], observation=sent[-1].observation[0])
            assert exactly(ours) == exactly(bot)
            data = env.step(data.set(ACTION, action))["next"]
            timestep = stock.step(action.tolist())
            assert data["agents", "reward"].item() == timestep.reward[0]
            total += sent[-1].reward[0]
    assert env.background_returns() == [total]


def test_a_sampling_model_follows_the_envs_seed(cache, saved, closing):
    models.fetch(saved)
    first, second, other = (
        closing(MeltingpotScenarioEnv(SCENARIO, seed=seed, background=OTHER)) for seed in (1, 1, 2)
    )
    idle, before = torch.zeros(10, 1, dtype=torch.long), random.getstate()
    frames = play(first, idle)  # This one loads the model, too.
    assert random.getstate() == before
    random.random()
    assert same_worlds(frames, play(second, idle))
    assert not same_worlds(frames, play(other, idle))
    other.load_state_dict(first.state_dict())
    assert torch.equal(other.render(), first.render())


@pytest.mark.sweep
def test_models_play_alike_in_a_worker(cache, saved, closing):
    models.fetch(saved)
    single = closing(MeltingpotScenarioEnv(f"{CRAMPED}_0", seed=1))
    batch = closing(MeltingpotScenarioEnv(f"{CRAMPED}_0", seed=1, num_workers=1))
    for _ in range(4):
        rows = [(None, picture[0]) for _, picture in play(batch, some_actions(10, 1, 1))]
        assert same_worlds(rows, play(single, some_actions(10, 1)))


def puppet_scenarios():
    """Returns a bot for each kind of puppeteer on each substrate, and one of its scenarios."""
    kinds = {}
    for name in catalogue.scenarios():
        for bot in catalogue.describe(name)["bots"]:
            config = bot_configs().get(bot)
            if config and config.puppeteer_builder:
                marks = [] if bot == DRAWS_AT_RANDOM else [pytest.mark.sweep]
                kind = config.substrate, type(config.puppeteer_builder())
                kinds[kind] = pytest.param(name, bot, marks=marks, id=bot)
    return list(kinds.values())


@pytest.mark.parametrize(("name", "bot"), puppet_scenarios())
def test_real_puppeteers_get_what_they_read(monkeypatch, closing, name, bot):
    goals = []

    class Puppet:
        def initial_state(self):
            return ()

        def step(self, timestep, state):
            goals.append(timestep.observation["GOAL"])
            return 1, state

    monkeypatch.setattr(models, "locate", lambda bot: "unused")
    monkeypatch.setattr(base, "_saved_model", lambda path: Puppet())
    env, before = closing(MeltingpotScenarioEnv(name, background=bot, seed=0)), random.getstate()
    env.rollout(3)
    assert random.getstate() == before
    assert [goal.sum() for goal in goals] == [1] * 3 * env.is_focal.count(False)


def test_wrapper_takes_a_stock_scenario(closing):
    import meltingpot

    env = closing(MeltingpotWrapper(meltingpot.scenario.build(SCENARIO), max_steps=4))
    data = env.rollout(9)
    assert data.shape == (4,) and "RGB" not in data
    ours = closing(MeltingpotScenarioEnv(SCENARIO, max_steps=4))
    assert env.specs == ours.specs
    ours.reset()
    assert env.render().shape == ours.render().shape
    assert torch.equal(env.render(0), data[-1]["next", "agents", "observation", "RGB"][0])


def stubs(folder, names, content=b"model"):
    for model in names:
        (folder / model).mkdir(parents=True)
        (folder / model / "saved_model.pb").write_bytes(content)
    return folder


def archive(names, extra=()):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for name in [*(f"assets/saved_models/{model}/saved_model.pb" for model in names), *extra]:
            info = tarfile.TarInfo(name)
            info.size = 5
            tar.addfile(info, io.BytesIO(b"model"))
    return data.getvalue()


@pytest.fixture
def server(cache, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        body, status, missing, requests = b"", 200, 0, 0

        def do_GET(self):
            Handler.requests += 1
            self.send_response(self.status)
            self.send_header("Content-Length", str(len(self.body) + self.missing))
            self.end_headers()
            self.wfile.write(self.body)

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(models, "URL", f"http://127.0.0.1:{httpd.server_port}/base.tar.gz")
        yield Handler
        httpd.shutdown()


def test_a_missing_model_or_tensorflow_gives_the_command(cache, tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"chef_0.*`torchrl-envs fetch --bots`"):
        MeltingpotScenarioEnv(f"{CRAMPED}_0")
    monkeypatch.setattr(base.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(FileNotFoundError, match=r"fetch --bots.*\[bots\]"):
        MeltingpotScenarioEnv(f"{CRAMPED}_0")
    models.fetch(stubs(tmp_path / "given", map(models.model_of, (CHEF, OTHER))))
    with pytest.raises(ImportError, match=r"pip install .*\[bots\]"):
        MeltingpotScenarioEnv(f"{CRAMPED}_0")


def test_a_damaged_model_is_named(cache, tmp_path, closing):
    models.fetch(stubs(tmp_path / "given", [models.model_of(CHEF)]))
    with pytest.raises(OSError, match="chef_0 did not load"):
        closing(MeltingpotScenarioEnv(SCENARIO, background=CHEF)).reset()


def test_downloads_once(server, tmp_path, capsys):
    models.fetch(stubs(tmp_path / "given", [models.model_of(CHEF)]))  # A part is not the whole.
    server.body = archive(models.all_models())
    assert main(["fetch", "--bots"]) == main(["fetch", "--bots"]) == 0
    out, err = capsys.readouterr()
    count = len(models.all_models())
    assert f"{count} of the {count}" in out and not err  # A log gets no progress bar.
    assert server.requests == 1
    assert all(map(models.locate, bot_configs()))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "404"),
        ({"body": b"half", "missing": 4}, "4 of 8 bytes"),
        ({"body": b"<html>"}, "not a whole tar archive"),
        ({"body": archive([], ["notes.txt"])}, "holds no stock bot"),
        ({"body": archive([], ["../outside"])}, "Refusing"),
    ],
)
def test_a_bad_download_loses_nothing(server, tmp_path, capsys, fault, message):
    models.fetch(stubs(tmp_path / "given", [models.model_of(CHEF)]))
    for name, value in fault.items():
        setattr(server, name, value)
    assert main(["fetch", "--bots"]) == 2
    assert message in capsys.readouterr().err
    assert [
        p.name for p in _cache.cache_dir().rglob("*") if p.is_file() and p.suffix != ".lock"
    ] == ["saved_model.pb"]


def test_offline_takes_local_files_only(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(_cache.OFFLINE_VARIABLE, "1")
    assert main(["fetch", "--bots"]) == main(["fetch", "--bots", str(tmp_path / "no")]) == 2
    assert "forbids downloads" in capsys.readouterr().err and not server.requests
    (tmp_path / "base.tgz").write_bytes(archive([models.model_of(CHEF)]))
    folder = stubs(tmp_path / "clone/meltingpot/assets/saved_models", [models.model_of(OTHER)])
    for given in ("base.tgz", "clone"):
        assert main(["fetch", "--bots", str(tmp_path / given)]) == 0
    assert models.models_in(folder) == {models.model_of(OTHER)}  # Copied, not moved.
    shutil.rmtree(folder)
    assert models.locate(CHEF) and models.locate(OTHER)
