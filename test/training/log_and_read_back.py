"""For test_loggers.py: runs commands, and reads their logs with the logger's own package.

It writes read_back.json: the settings, and each scalar as (name, step, value).
"""

import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

from torchrl_envs_ext.cli.main import main


def read_tensorboard(logs):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.plugins.hparams import metadata

    settings, scalars = {}, []
    for file in logs.rglob("events.out.*"):
        for event in LegacyEventFileLoader(str(file)).Load():
            for entry in event.summary.value:
                if entry.tag == metadata.SESSION_START_INFO_TAG:
                    content = entry.metadata.plugin_data.content
                    given = metadata.parse_session_start_info_plugin_data(content).hparams
                    settings |= {k: getattr(v, v.WhichOneof("kind")) for k, v in given.items()}
                elif entry.HasField("simple_value"):
                    scalars.append((entry.tag, event.step, entry.simple_value))
    return settings, scalars


def read_mlflow(logs):
    from mlflow import MlflowClient

    assert (logs / "mlflow.db").exists()
    client = MlflowClient(f"sqlite:///{quote(str(logs / 'mlflow.db'))}")
    runs = client.search_runs([client.get_experiment_by_name(logs.parent.name).experiment_id])
    assert {run.info.status for run in runs} == {"FINISHED"}
    return runs[0].data.params, [
        (name, metric.step, metric.value)
        for run in runs
        for name in run.data.metrics
        for metric in client.get_metric_history(run.info.run_id, name)
    ]


def read_wandb(logs):
    def ask(*words):
        return json.loads(subprocess.check_output([sys.executable, "-m", "wandb", "leet", *words]))

    settings, scalars = {}, []
    for file in logs.glob("wandb/offline-run-*/*.wandb"):
        summary = ask("summary", file)
        assert summary["state"] == "finished"
        settings |= summary["config"]
        for row in ask("history", file, "--keys", "*", "--x-axis", "step")["rows"]:
            scalars += [(name, row["step"], value) for name, value in row.items()]
    return settings, scalars


if __name__ == "__main__":
    kind, out, commands = sys.argv[1:]
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "There is a network."
    assert not any(map(main, json.loads(commands)))
    read = {"tensorboard": read_tensorboard, "mlflow": read_mlflow, "wandb": read_wandb}[kind]
    Path(out, "read_back.json").write_text(json.dumps(read(Path(out, "logs"))))
