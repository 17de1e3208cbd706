"""The `torchrl-envs` command, on the real Melting Pot."""

import json
import os
import re
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import torchrl_envs_ext
from torchrl_envs_ext import MeltingpotEnv, testing
from torchrl_envs_ext.cli import main as cli
from torchrl_envs_ext.cli import simulators
from torchrl_envs_ext.cli._random_play import RandomPlay, Returns
from torchrl_envs_ext.cli._table import print_table
from torchrl_envs_ext.meltingpot.stock import source

SMALL = "collaborative_cooking__cramped"


@pytest.fixture
def families(monkeypatch):
    """Melting Pot, a simulator of several games, one of a single game, and an absent one."""
    table = {
        "meltingpot": simulators.SIMULATORS["meltingpot"],
        "cube": simulators.Family("CubeEnv", "json", games="cli.simulators:cubes"),
        "single": simulators.Family("SingleEnv", "json"),
        "absent": simulators.Family("AbsentEnv", "no_such_simulator", extra="absent"),
    }
    monkeypatch.setattr(simulators, "SIMULATORS", table)
    monkeypatch.setattr(simulators, "cubes", lambda: ["rubik", "soma"], raising=False)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def table_rows(text):
    header, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in text.splitlines()
        if line.startswith("|")
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_help_and_the_catalogue_import_nothing_heavy():
    out = python("""
import contextlib, sys
from torchrl_envs_ext.cli.main import _COMMANDS, main
for command in _COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
main(["list", "coins"])
assert not {"torch", "tensorflow", "jax", "meltingpot"} & sys.modules.keys()
""")
    assert re.findall(r"usage: torchrl-envs ([\w-]+)", out) == list(cli._COMMANDS)


def test_the_installed_command_is_main(run):
    (script,) = metadata.entry_points(group="console_scripts", name="torchrl-envs")
    assert script.load() is cli.main
    assert run("--version")[0] == f"torchrl_envs_ext {torchrl_envs_ext.__version__}\n"
    assert "rollout" in run()[0]


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("rolout coins", "Did you mean 'rollout'"),
        ("rollout coin", "Did you mean 'coins'"),
        ("check commons_harvest", "'commons_harvest__open'"),
        ("bench meltingpot", "torchrl-envs list meltingpot"),
        ("list cube:rubic", "Did you mean 'rubik'"),
        ("list cueb:rubik", "Did you mean 'cube'"),
        ("list soma", "Did you mean 'cube:soma'"),
        ("list singel", "Did you mean 'single'"),
        ("list single:game", "write 'single'"),
        ("rollout absent", "[absent]"),
        ("rollout coins --video out.avi", ".gif or .mp4"),
        ("rollout coins --device gpu", "Cannot use the device 'gpu'"),
        ("rollout coins --device cuda:99", "Cannot use the device 'cuda:99'"),
        ("rollout coins -o frame_skipp=2", "'frame_skipp'"),
        ("rollout coins -o max_steps=0", "max_steps must be at least 1"),
        ("rollout coins --num-workers 1 -o roles=['default']", "player"),
        ("check coins -o max_steps=0", "max_steps must be at least 1"),
        ("check coins -o seed=1", "choose seed themselves"),
        ("fetch --source no-such-file", "no-such-file"),
    ],
)
def test_a_mistake_is_one_line(run, families, argv, message):
    out, err = run(*argv.split(), status=2)
    assert out == ""
    (line,) = err.splitlines()
    assert line.startswith("torchrl-envs: error: ")
    assert message in line


@pytest.mark.parametrize("words", ["--steps 0", "--steps 1.5", "--seed -1", "-o frame_skip"])
def test_a_malformed_flag_is_named(run, words):
    flag = words.split()[0]
    assert f"error: argument {flag}" in run("rollout", "coins", *words.split(), status=2)[1]


def test_traceback_lets_the_error_through(families):
    with pytest.raises(ValueError, match="coins"):
        cli.main(["list", "coin", "--traceback"])


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "torchrl_envs_ext", "list", "coins"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_list_shows_every_game_and_names_what_is_missing(run, families):
    out, err = run("list", "--json")
    entries = {entry["name"]: entry for entry in json.loads(out)}
    assert list(entries)[49:] == ["cube:rubik", "cube:soma", "single"]
    assert entries["clean_up"]["players"] == 7
    assert "FIRE_CLEAN" in entries["clean_up"]["actions"]
    assert re.fullmatch(r"Not listed: absent\. .*\[absent\].*\n", err)
    assert run("list", "cube")[0] == "cube:rubik\ncube:soma\n"


def test_scenarios_are_listed_and_played_by_their_names(run):
    assert "  substrate: territory__open" in run("list", "territory__open_2")[0].splitlines()
    assert "engine: native" in run("rollout", "territory__open_2", "--steps=3")[0]
    assert "'territory__open_2'" in run("rollout", "territory__open_22", status=2)[1]


def test_a_flag_that_has_no_effect_is_pointed_out(run):
    assert run("rollout", SMALL, "--steps=1", "-o", "seed=1")[1] == ""
    out, err = run("rollout", SMALL, "--steps=1", "--seed=2", "-o", "seed=1")
    assert "seed 2:" in out and "-o seed=1 has no effect" in err
    assert "--scale has no effect" in run("rollout", SMALL, "--steps=1", "--scale=2")[1]


def test_the_engine_can_be_chosen(run):
    assert "engine: lua" in run("rollout", SMALL, "--steps=3", "--engine=lua")[0]
    assert "True or False" in run("rollout", SMALL, "-o", "truncate=FALSE", status=2)[1]


def test_a_name_that_reads_as_a_number_stays_text_in_a_table(capsys):
    print_table(["policy", "return"], [["1e3", "0.10"], ["007", "2"]])
    assert [row["policy"] for row in table_rows(capsys.readouterr().out)] == ["1e3", "007"]


def test_list_describes_one_game(run):
    lines = run("list", "meltingpot:daycare")[0].splitlines()
    assert lines[:3] == ["daycare", "  players: 2", "  roles: child, parent"]
    assert [line.split(":")[0] for line in lines[3:5]] == ["  actions", "  observations"]
    assert lines[5:] == ["  engine: native"]


@pytest.mark.oldest
@pytest.mark.parametrize("batch", [{}, {"num_envs": 2, "num_workers": 0}])
def test_rollout_reports_and_films_what_a_plain_loop_plays(run, closing, tmp_path, batch):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in batch.items()]
    flags += ["--steps=101", "--seed=0", "-o", "max_steps=70", "--scale=2"]
    played = []
    with pytest.MonkeyPatch.context() as patch:
        add = Returns.add
        patch.setattr(Returns, "add", lambda self, b: add(self, b) or played.append(b.clone()))
        out, _ = run("rollout", "coins", *flags, "--video", tmp_path / "new" / "out.gif")
    actions = torch.cat(played, -1).select(("agents", "action")).unbind(-1)
    assert len(actions) == 101

    env = closing(MeltingpotEnv("coins", seed=0, max_steps=70, **batch))
    data, pictures, rewards = env.reset(), [], []
    for action in actions:
        pictures.append(data["RGB"][0] if batch else data["RGB"])
        step, data = env.step_and_maybe_reset(data.update(action))
        rewards.append(step["next", "agents", "reward"].reshape(-1, 2))
    rewards = torch.stack(rewards)
    assert rewards.any()
    for kind, episode in ((" finished", rewards[:70]), (" unfinished", rewards[70:])):
        (printed,) = re.findall(rf"{kind} episodes?\): (.*)", out)
        assert list(map(float, printed.split())) == episode.sum(0).mean(0).tolist()
    assert re.search(r"^steps/s: [1-9][\d,]*$", out, re.MULTILINE)

    with Image.open(tmp_path / "new" / "out.gif") as gif:
        filmed = [  # A GIF holds equal frames once, for longer.
            np.asarray(frame.convert("RGB"))[::2, ::2]
            for frame in ImageSequence.Iterator(gif)
            for _ in range(frame.info["duration"] // 100)
        ]
    assert np.array_equal(filmed, torch.stack(pictures))


def test_rollout_prints_a_seed_that_repeats_it(run, tmp_path):
    first, second = tmp_path / "first.gif", tmp_path / "second.gif"
    out, _ = run("rollout", SMALL, "--steps=10", "-o", "world_rgb=false", "--video", first)
    (seed,) = re.findall(r"seed (\d+)", out)
    run("rollout", SMALL, "--steps=10", "--seed", seed, "--video", second)
    assert first.read_bytes() == second.read_bytes()


def test_rollout_says_when_an_env_cannot_be_filmed(run, monkeypatch, tmp_path):
    def render(self):
        raise RuntimeError("No OpenGL.")

    monkeypatch.setattr(MeltingpotEnv, "render", render)
    _, err = run("rollout", SMALL, "--video", tmp_path / "out.gif", status=2)
    assert err == "torchrl-envs: error: Cannot write a --video: No OpenGL.\n"
    assert not (tmp_path / "out.gif").exists()


def test_the_rate_counts_every_row_and_leaves_filming_out(closing, monkeypatch):
    env = closing(MeltingpotEnv(SMALL, seed=0, num_envs=2, num_workers=0))
    clock = [0.0]

    def costing(seconds, method):
        def timed(*args):
            clock[0] += seconds
            return method(*args)

        return timed

    monkeypatch.setattr(MeltingpotEnv, "_play", costing(0.5, MeltingpotEnv._play))
    monkeypatch.setattr(MeltingpotEnv, "render", costing(7, MeltingpotEnv.render))
    monkeypatch.setattr("torchrl_envs_ext.cli._random_play.perf_counter", lambda: clock[0])
    play = RandomPlay(env, 4, film=True)
    play.warm_up()
    assert sum(batch.numel() for batch in play) == 8
    assert play.steps_per_second == 4
    play.close()


@pytest.mark.cuda
def test_rollout_on_a_gpu_plays_and_films(run, tmp_path):
    out, _ = run("rollout", SMALL, "--steps=5", "--device=cuda", "--video", tmp_path / "out.gif")
    assert "1 unfinished episode" in out
    assert (tmp_path / "out.gif").exists()


def test_check_passes_a_real_game(run):
    count = len(testing.CHECKS) + len(testing.OPTION_CHECKS)
    assert f"{count} of {count} checks passed" in run("check", SMALL)[0]


def test_check_reports_a_failure_and_goes_on(run, monkeypatch):
    monkeypatch.setattr(testing, "CHECKS", (testing.check_episode_ends, testing.check_closing))
    monkeypatch.setattr(testing, "OPTION_CHECKS", ())
    failed, passed, total = run("check", SMALL, "-o", "max_steps=99", status=1)[0].splitlines()
    assert re.match(r"FAILED +episode ends: .*No episode ended", failed)
    assert passed.split() == ["ok", "closing"]
    assert "1 of 2" in total


def test_bench_measures_one_env_and_a_batch_without_the_incumbent(run, monkeypatch):
    monkeypatch.setattr(simulators.Family, "module_installed", lambda self: False)
    flags = ["--steps=10", "--num-envs=2", "--num-workers=1", "-o", "max_steps=10"]
    out, err = run("bench", SMALL, *flags)
    rows = table_rows(out)
    assert [(row["envs"], row["workers"]) for row in rows] == [("1", "0"), ("2", "1")]
    assert [row["episode ends"] for row in rows] == ["1", "2"]
    assert rows[0]["ratio"] == "1.0x"
    assert "torchrl.envs.MeltingpotEnv was not measured" in err


@pytest.mark.sweep
def test_bench_compares_with_the_incumbent(run):
    rows = table_rows(run("bench", SMALL, "--steps=20", "--num-envs=2")[0])
    assert (rows[2]["class"], rows[2]["ratio"]) == ("torchrl.envs.MeltingpotEnv", "1.0x")
    ours, theirs = (float(row["steps/s"].replace(",", "")) for row in rows[::2])
    assert float(rows[0]["ratio"][:-1]) == pytest.approx(ours / theirs, rel=0.1, abs=0.1)


def test_doctor_finds_this_installation_healthy(run):
    out, _ = run("doctor")
    assert f"torch {torch.__version__}" in out
    assert re.search(rf"^ok +Melting Pot games .* {re.escape(str(source.root()))}$", out, re.M)


def test_doctor_names_each_fault_and_its_command(run, monkeypatch, tmp_path):
    def version(name, real=metadata.version):
        return "0.3" if name == "torchrl" else real("no-such-package" if name == "ray" else name)

    monkeypatch.setattr(metadata, "version", version)
    monkeypatch.setattr(source, "installed", lambda: None)
    monkeypatch.setitem(sys.modules, "dmlab2d", None)
    (tmp_path / "torch.py").write_text("raise ImportError('undefined symbol')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("TORCHRL_ENVS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TORCHRL_ENVS_OFFLINE", "1")
    out, _ = run("doctor", status=1)
    for line in (
        r"PROBLEM +TorchRL .*undefined symbol.* pip install",
        r"ok +Native engine +19 levels",
        r"absent +Lua engine .*pip install dmlab2d",
        r"PROBLEM +Melting Pot games .*torchrl-envs fetch",
        r"PROBLEM +dependencies +torchrl is 0\.3, not .* pip install",
        r"absent +extra \[ray\] +missing ray\. Run: pip install .*\[ray\]",
    ):
        assert re.search(line, out), line
    assert not (tmp_path / "cache").exists()
