"""A run's folder, which one process at a time may write, and the state in its checkpoint."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torchrl_envs_ext._files import RunLock
from torchrl_envs_ext.meltingpot.keys import PLAYERS
from torchrl_envs_ext.meltingpot.user_transform import GROUP
from torchrl_envs_ext.policies.checkpoint import (
    TRAINING_FORMAT,
    is_record_of,
    read_checkpoint,
    save_policy,
)
from torchrl_envs_ext.saving.versions import check_version

VERSION = 3
CHECKPOINT = "checkpoint.pt"
_COLUMNS_OF_VERSION_1 = {
    "curve": "frames seconds cpu_seconds reward_per_1000 loss_critic entropy kl_approx",
    "episodes": "frames steps collective_return equality sustainability peace",
}


class RunFolder:
    """`resume` or `start` locks it, until `close` or the end of the process."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.checkpoint = Path(path), Path(path, CHECKPOINT)
        self._lock = RunLock(self.path, self.path / ".lock")

    def check_unused(self) -> None:
        if self.checkpoint.exists():
            self.start()

    def start(self) -> None:
        """Makes the folder of a new run."""
        self._lock.acquire()
        if self.checkpoint.exists():
            raise FileExistsError(
                f"{self.checkpoint} exists. Resume that run, or choose another folder."
            )

    def resume(self) -> bytes:
        """Returns the checkpoint to go on from."""
        if not self.checkpoint.exists():
            raise FileNotFoundError(
                f"There is no {self.checkpoint} to resume. Check the folder, or start anew."
            )
        self._lock.acquire()
        return self.checkpoint.read_bytes()

    def save(self, policy: Any, state: Mapping[str, Any]) -> None:
        save_policy(
            self.checkpoint, policy, {"format": TRAINING_FORMAT, "version": VERSION, **state}
        )

    def close(self) -> None:
        self._lock.release()


class SavedRun:
    """A checkpoint of `train`, which is read without its user's pieces.

    Attributes:
        state: In the newest version's form. "recipe" has the arguments, and "records" the tables.
        policies: Each member's network's state dict.
        config: That of the networks.
    """

    def __init__(self, file: bytes, path: Path) -> None:
        content = read_checkpoint(file, repr(os.fspath(path)))
        state = content.get("training_state", {})
        if not is_record_of(state):
            raise ValueError(f"{path} was not written by train. Use the program that wrote it.")
        check_version(f"The training state in {path}", state["version"], VERSION)
        for migrate in (_from_version_1, _from_version_2)[state["version"] - 1 :]:
            state = migrate(state)
        self.state = state
        self.policies = [each["weights"] for each in content.get("members", {"": content}).values()]
        self.config = content["config"]

    @property
    def has_tiles(self) -> bool:
        """Whether its worlds gave tiles, as those of a pixel run may."""
        carrier = self.state["trainer"]["processes"][0]["collector"]["carrier"]
        return "TILES" in carrier[GROUP][PLAYERS]


def _from_version_1(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """It had one process, fixed columns, and the actor's notes among the env's data."""
    trainer = dict(state["trainer"])
    own = {
        name: trainer.pop(name)
        for name in ("collector", "members", "memory", "history", "episodes")
    }
    carrier = own["collector"]["carrier"]
    carrier.pop("starts", None)
    for name in "action_log_prob", "features", "member", "later_memory":
        carrier[GROUP].pop(name, None)
    records = {
        table: dict(zip(names.split(), state["records"][table].T, strict=True))
        for table, names in _COLUMNS_OF_VERSION_1.items()
    }
    processes: list[Any] = [own | {"algorithm": {}, "buffers": {}}]
    return {**state, "trainer": trainer | {"processes": processes}, "records": records}


def _from_version_2(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """No idle player wandered, and no run watched its earnings."""
    for own in state["trainer"]["processes"]:
        if "idle" in own:
            own["wandering"] = own["idle"].new_zeros(own["idle"].shape)
    return {**state, "trainer": state["trainer"] | {"earnings": {}}}
