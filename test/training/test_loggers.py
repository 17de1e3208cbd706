"""The real loggers, offline and with no network. `make test-all` installs them."""

import importlib.util
import json
import os
import subprocess
import sys

import pandas
import pytest
from no_network import with_only_loopback
from training_runs import KITCHEN, QUIET, SMALL

from torchrl_envs_ext import SharedReward, train
from torchrl_envs_ext.cli.main import main

pytestmark = pytest.mark.usefixtures("no_plots")
OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}
OVERRIDES = {"Receiver": {"reward": 7}}


@pytest.mark.sweep
@pytest.mark.loggers
@pytest.mark.parametrize("kind", ["tensorboard", "mlflow", "wandb"])
def test_what_a_run_and_its_resumption_log_can_be_read_back(tmp_path, kind):
    if not importlib.util.find_spec(kind):
        pytest.skip(f"needs {kind}, from requirements/loggers.txt")
    out, elsewhere = tmp_path / "it's 100%25 a run?", tmp_path / "elsewhere"
    elsewhere.mkdir()
    flags = "--frames 8 --num-envs 2 --steps 4 --hidden 8 --shaping shared -o max_steps=4"
    common = ["train", "--out", str(out), "--logger", kind, "--video-steps", "0"]
    commands = [
        [*common, KITCHEN, *flags.split(), "-o", f"component_overrides={OVERRIDES}"],
        [*common, "--resume", "--frames", "24"],
    ]
    reader = os.path.join(os.path.dirname(__file__), "log_and_read_back.py")
    own = {"WANDB_CACHE_DIR": str(tmp_path), "WANDB_CONFIG_DIR": str(tmp_path), **OFFLINE}
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("WANDB", "MLFLOW"))}
    subprocess.run(
        with_only_loopback(sys.executable, reader, kind, out, json.dumps(commands)),
        cwd=elsewhere,
        env=variables | own,
        check=True,
    )
    settings, scalars = json.loads((out / "read_back.json").read_text())
    assert (settings["substrate"], float(settings["lr"])) == (KITCHEN, 0.002)
    assert json.loads(settings["component_overrides"]) == OVERRIDES
    assert json.loads(settings["shaping"])["name"] == "SharedReward"
    curve = pandas.read_csv(out / "curve.csv", index_col="frames")
    for name in curve:
        logged = {step: value for key, step, value in scalars if key == name}
        assert logged == pytest.approx(curve[name].to_dict(), rel=1e-6)
    assert sorted(step for key, step, _ in scalars if key == "collective_return") == [8, 16, 24]
    assert not any(elsewhere.iterdir())


def test_a_logger_is_given_only_numbers_and_text(tmp_path):
    class Logger(dict):
        log_hparams, log_scalar = dict.update, lambda *_, **__: None

    game = {"shaping": SharedReward(), "roles": ["default"] * 2, "component_overrides": OVERRIDES}
    train(KITCHEN, tmp_path, frames=1, logger=(given := Logger()), **game, **SMALL, **QUIET)
    assert {type(value) for value in given.values()} == {bool, int, float, str}
    assert json.loads(given["roles"]) == ["default"] * 2


def test_a_logger_that_is_not_installed_is_named_before_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert main(["train", KITCHEN, "--out", str(tmp_path / "run"), "--logger", "wandb"]) == 2
    assert "[wandb]" in capsys.readouterr().err and not any(tmp_path.iterdir())
