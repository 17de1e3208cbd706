"""Finds and fetches the stock bots' saved models. Nothing here imports TensorFlow."""

from __future__ import annotations

import http.client
import os
import shutil
import urllib.request
from pathlib import Path

from torchrl_envs_ext import _cache
from torchrl_envs_ext.meltingpot.bots.catalogue import bot_configs
from torchrl_envs_ext.meltingpot.catalogue import stock

_FOLDER = "meltingpot-assets-2.3.0"
URL = f"https://storage.googleapis.com/dm-meltingpot/{_FOLDER}.tar.gz"
COMMAND = "torchrl-envs fetch --bots"
_NESTINGS = ("", "saved_models", "assets/saved_models", "meltingpot/assets/saved_models")
_TIMEOUT_SECONDS = 60


def _stock_root() -> Path:
    return Path(stock().load("configs.bots").MODELS_ROOT)


def model_of(bot: str) -> Path:
    """Returns `substrate/model`. Several bots may share one."""
    return Path(bot_configs()[bot].model_path).relative_to(_stock_root())


def all_models() -> set[Path]:
    return set(map(model_of, bot_configs()))


def models_in(folder: Path) -> set[Path]:
    return {model for model in all_models() if _holds(folder, model)}


def _holds(folder: Path, model: Path) -> bool:
    return (folder / model / "saved_model.pb").is_file()


def locate(bot: str) -> Path | None:
    """Returns a bot's saved model, from the cache or else from a full stock install."""
    model = model_of(bot)
    folders = _cache.cache_dir() / _FOLDER, _stock_root()
    return next((folder / model for folder in folders if _holds(folder, model)), None)


def fetch(origin: str | os.PathLike[str] | None = None) -> Path:
    """Returns the cache's models, first adding those of a URL, an archive or a folder.

    Without `origin`, DeepMind's archive is downloaded unless the cache has every model.
    """
    target, wanted = _cache.cache_dir() / _FOLDER, all_models()
    place = URL if origin is None else os.fspath(origin)

    def build(scratch: Path) -> Path:
        given = Path(place).expanduser()
        if place.startswith(("http://", "https://")):
            _cache.require_online("The archive of Melting Pot's bots", COMMAND)
            given = scratch / f"{_FOLDER}.tar.gz"
            _download(place, given)
        own = not given.is_dir()
        if own:
            _cache.unpack(given, scratch / "unpacked")
            given = scratch / "unpacked"
        root = max((given / nesting for nesting in _NESTINGS), key=lambda r: len(models_in(r)))
        found, merged = models_in(root), scratch / "merged"
        if not found:
            raise _cache.FetchError(
                f"{place} holds no stock bot. Expected files such as "
                f"assets/saved_models/{min(wanted)}/saved_model.pb."
            )
        for model in found:
            (merged / model).parent.mkdir(parents=True, exist_ok=True)
            if own:
                (root / model).rename(merged / model)
            else:
                shutil.copytree(root / model, merged / model, copy_function=shutil.copyfile)
        for model in models_in(target) - found:
            shutil.copytree(target / model, merged / model)
        return merged

    if origin is not None and not place.startswith(("http://", "https://")):
        Path(place).expanduser().stat()  # Before anything is written to the cache.
    return _cache.provide(_FOLDER, build, lambda f: origin is None and models_in(f) == wanted)


def _download(url: str, file: Path) -> None:
    from tqdm import tqdm

    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply, file.open("wb") as out:
            size = int(reply.headers.get("Content-Length", 0))
            title = "Downloading the bots"
            with tqdm(desc=title, total=size, unit="B", unit_scale=True, disable=None) as bar:
                while chunk := reply.read(2**20):
                    bar.update(out.write(chunk))
            if out.tell() < size:
                raise OSError(f"it ended after {out.tell()} of {size} bytes")
    except (OSError, http.client.HTTPException) as error:
        raise _cache.FetchError(
            f"Could not download {url} ({error}). Try again, or get the file elsewhere and run "
            f"`{COMMAND} FILE`."
        ) from error
