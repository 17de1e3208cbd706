"""The saved form of an atlas: a NumPy archive that holds no pickles."""

from __future__ import annotations

import contextlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.saving.versions import check_version
from torchrl_envs_ext.tiles.atlas import Atlas

FORMAT = "torchrl_envs_ext.tiles"
VERSION = 1
_DAMAGE = (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


def check_atlas(atlas: Atlas) -> None:
    if not isinstance(atlas, Atlas):
        raise TypeError(
            f"Expected an Atlas, got {type(atlas).__name__}. "
            "Get a renderer from env.tile_renderer() or TileRenderer.load(path)."
        )
    _checks.integer("depth", atlas.depth, minimum=1)
    sprites, count = atlas.sprites, len(atlas.names)
    shape = sprites.shape
    if sprites.dtype != np.uint8 or len(shape) != 4 or shape[::3] != (count, 4) or 0 in shape:
        raise ValueError(
            f"Expected uint8 sprites of shape ({count}, height, width, 4), one for each name, "
            f"got {sprites.dtype} {shape}."
        )
    if count > 2**15:
        raise ValueError(f"An atlas holds at most {2**15} sprites, got {count}.")
    if sprites[0, ..., 3].any():
        raise ValueError("Sprite 0 pads the stacks, so it must be wholly transparent.")


def to_bytes(atlas: Atlas) -> bytes:
    header = {"format": FORMAT, "version": VERSION, "depth": atlas.depth, "names": atlas.names}
    file = io.BytesIO()
    np.savez_compressed(file, header=np.array(json.dumps(header).encode()), sprites=atlas.sprites)
    return file.getvalue()


def from_bytes(data: bytes, source: str) -> Atlas:
    """Reads what `to_bytes` wrote. `source` names the data in errors."""
    with _explaining_damage(source):
        archive = np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False)
        header = json.loads(archive["header"].item())
        if header["format"] != FORMAT:
            raise ValueError(f"Its format is {header['format']!r}.")
    check_version(source, header.get("version"), VERSION)
    with _explaining_damage(source):
        atlas = Atlas(archive["sprites"], tuple(header["names"]), header["depth"])
        check_atlas(atlas)
    return atlas


@contextlib.contextmanager
def _explaining_damage(source: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(
            f"{source} is damaged, or was not written by a TileRenderer: {error}"
        ) from error
