"""Decides how a saved model runs, and converts those that the kernel can run, once each."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import io
import zipfile
from pathlib import Path

from torchrl_envs_ext import _cache, _files
from torchrl_envs_ext.meltingpot.bots.models import COMMAND
from torchrl_envs_ext.meltingpot.bots.saved_models.graph import Graph
from torchrl_envs_ext.meltingpot.bots.saved_models.network import Network
from torchrl_envs_ext.meltingpot.bots.saved_models.recognition import recognise
from torchrl_envs_ext.meltingpot.bots.saved_models.terms import Unrecognised

_FOLDER = "converted-bots-1"  # A new number whenever recognition or `Network` changes.


@dataclasses.dataclass(frozen=True)
class SavedModel:
    """A model's folder, as it was when it was looked at. It holds no weights."""

    folder: Path
    digest: str
    obstacle: str | None = None
    """Why the kernel cannot run it."""

    def damaged(self, cause: object) -> OSError:
        return OSError(
            f"{self.folder / 'saved_model.pb'} is damaged: {cause}. Delete its folder, and run "
            f"`{COMMAND}`."
        )

    def graph(self) -> Graph:
        data = (self.folder / "saved_model.pb").read_bytes()
        if hashlib.sha256(data).hexdigest() != self.digest:
            raise OSError(f"The model in {self.folder} has changed since its bot was made.")
        try:
            return Graph(data)
        except ValueError as error:
            raise self.damaged(error) from error

    @property
    def converted(self) -> Path:
        return _cache.cache_dir() / _FOLDER / f"{self.digest}.npz"

    def network(self) -> Network:
        """Raises `Unrecognised` for a model that has an `obstacle`."""
        # The cache only saves time. What it lacks or has damaged is converted again.
        unreadable = OSError, EOFError, LookupError, ValueError, RuntimeError, zipfile.BadZipFile
        with contextlib.suppress(*unreadable), self.converted.open("rb") as file:
            return Network.read(file)
        try:
            network = recognise(self.graph())
        except FloatingPointError as error:
            raise self.damaged(error) from None
        stored = io.BytesIO()
        network.write(stored)
        with contextlib.suppress(OSError):  # A cache may be read-only.
            _files.write_whole(self.converted, stored.getvalue())
        return network

    def check_harmless(self) -> None:
        """Refuses a model that TensorFlow must not be given."""
        if ops := self.graph().unsafe_ops():
            raise PermissionError(
                f"The model in {self.folder} is not run: it has ops that could touch files or the "
                f"network ({', '.join(ops)}). Delete its folder, and run `{COMMAND}`."
            )


def examine(folder: Path) -> SavedModel:
    """Raises `OSError` for a model that is damaged or may do harm."""
    status = (folder / "saved_model.pb").stat()
    return _examine(folder, status.st_ctime_ns, status.st_ino, status.st_size)


@functools.lru_cache(maxsize=512)
def _examine(folder: Path, *stamp: int) -> SavedModel:
    model = SavedModel(folder, hashlib.sha256((folder / "saved_model.pb").read_bytes()).hexdigest())
    try:
        if not model.converted.is_file():
            model.network()
    except Unrecognised as error:
        model.check_harmless()
        return dataclasses.replace(model, obstacle=str(error))
    return model
