"""The TorchRL logger that the command opens in a run's folder."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from torchrl_envs_ext import _checks
from torchrl_envs_ext._files import naming

LOGGERS = {
    "csv": (),
    "tensorboard": ("tensorboard",),
    "wandb": ("wandb",),
    "mlflow": ("mlflow", "omegaconf"),
}
"""The modules that each needs, which the extra of its name installs."""


class FolderLogger:
    """Opens the logger when it is first used, so that a refused run leaves no trace."""

    def __init__(self, kind: str, run_folder: Path) -> None:
        for module in LOGGERS[kind]:
            _checks.require(module, kind)
        self._kind, self._name = kind, run_folder.resolve().name
        self._folder = run_folder.resolve() / "logs"
        self._logger: Any = None

    def log_hparams(self, settings: Mapping[str, Any]) -> None:
        from torchrl.record.loggers import MLFlowLogger, get_logger

        self._folder.mkdir(exist_ok=True)
        if self._kind == "mlflow":  # `get_logger` asks for a store of files, which MLflow refuses.
            database = f"sqlite:///{quote(str(self._folder / 'mlflow.db'))}"
            artifacts = (self._folder / "artifacts").as_uri()
            self._logger = MLFlowLogger(self._name, database, artifact_location=artifacts)
        else:
            self._logger = get_logger(self._kind, str(self._folder), self._name)
        with naming(self._folder):
            self._logger.log_hparams(settings)

    def log_scalar(self, name: str, value: float, step: int) -> None:
        with naming(self._folder):
            self._logger.log_scalar(name, value, step=step)

    def close(self) -> None:
        """Writes what is still queued, and ends the logger's run."""
        if self._logger is None:
            return
        if self._kind == "tensorboard":
            self._logger.experiment.close()
        elif self._kind == "wandb":
            self._logger.experiment.finish()
        elif self._kind == "mlflow":
            _checks.require("mlflow", "mlflow").end_run()
