"""A run's folder, which one process at a time may write, and its checkpoint."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock

from torchrl_envs_ext.policies.checkpoint import TRAINING_FORMAT, load_policy, save_policy
from torchrl_envs_ext.saving.versions import check_version

VERSION = 1


class RunFolder:
    """`resume` or `start` locks it, until `close` or the end of the process."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.checkpoint = Path(path), Path(path, "checkpoint.pt")
        self._lock = filelock.FileLock(self.path / ".lock", timeout=0)

    def start(self) -> None:
        """Makes the folder of a new run."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._acquire()
        if self.checkpoint.exists():
            raise FileExistsError(
                f"{self.checkpoint} exists. Resume that run, or choose another folder."
            )

    def resume(self) -> tuple[Any, Mapping[str, Any]]:
        """Returns the policy and the state to go on from."""
        path = self.checkpoint
        if not path.exists():
            raise FileNotFoundError(
                f"There is no {path} to resume. Check the folder, or start anew."
            )
        self._acquire()
        policy = load_policy(path)
        state = policy.training_state
        if not isinstance(state, Mapping) or state.get("format") != TRAINING_FORMAT:
            raise ValueError(
                f"{path} was not written by train. Resume it with the program that wrote it."
            )
        check_version(f"The training state in {path}", state["version"], VERSION)
        return policy, state

    def save(self, policy: Any, state: Mapping[str, Any]) -> None:
        save_policy(
            self.checkpoint, policy, {"format": TRAINING_FORMAT, "version": VERSION, **state}
        )

    def close(self) -> None:
        self._lock.release()

    def _acquire(self) -> None:
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise BlockingIOError(
                f"Another run is training in {self.path}. Stop it first, or choose another folder."
            ) from None
