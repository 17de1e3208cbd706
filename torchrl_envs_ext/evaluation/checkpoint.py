"""The saved form of a `PlayerPolicy`: tensors and plain values, and no code."""

from __future__ import annotations

import io
import os
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from torchrl_envs_ext._files import write_whole
from torchrl_envs_ext.evaluation.network import PlayerNetwork
from torchrl_envs_ext.evaluation.policy import PlayerPolicy
from torchrl_envs_ext.tiles import files
from torchrl_envs_ext.tiles.renderer import TileRenderer

__all__ = ["load_policy", "save_policy"]

FORMAT = "torchrl_envs_ext.policy"
VERSION = 1
ARCHITECTURE = "PlayerNetwork"


def save_policy(
    path: str | os.PathLike[str], policy: PlayerPolicy, training_state: Any = None
) -> None:
    """Writes a checkpoint, which replaces an older one whole or not at all.

    Args:
        path: The file. Its folder is made if need be.
        policy: A `PlayerPolicy`.
        training_state: Tensors and plain values, in dicts and lists, such as an
            optimizer's state dict. `load_policy(path).training_state` gives it back.
    """
    if not isinstance(policy, PlayerPolicy):
        raise TypeError(
            f"save_policy saves a PlayerPolicy, got {type(policy).__name__}. Save other policies "
            "with torch.save, and pass them to evaluate() from Python."
        )
    network, renderer = policy.network, policy.tile_renderer
    content = {
        "format": FORMAT,
        "version": VERSION,
        "architecture": ARCHITECTURE,
        "config": network.config,
        "group": policy.group,
        "tiles": None if renderer is None else renderer.get_extra_state(),
        "weights": {name: value.cpu() for name, value in network.state_dict().items()},
        "training_state": training_state,
    }
    data = io.BytesIO()
    try:
        torch.save(content, data)
        torch.load(io.BytesIO(data.getvalue()), "cpu", weights_only=True)
    except (pickle.PickleError, AttributeError, TypeError) as error:
        raise ValueError(
            "training_state may hold only tensors, numbers, text, None, lists and dicts, so that "
            "loading runs no code. Convert NumPy values, TensorDicts and other objects."
        ) from error
    write_whole(path, data.getvalue())


def load_policy(path: str | os.PathLike[str], *, group: str | None = None) -> PlayerPolicy:
    """Reads what `save_policy` wrote, onto the CPU. It needs no env, and runs no code.

    Args:
        path: The file.
        group: The group that the policy is to play, if not the saved one.
    """
    name, data = repr(os.fspath(path)), io.BytesIO(Path(path).read_bytes())
    foreign = f"{name} is damaged, or was not written by save_policy."
    try:
        if part := zipfile.ZipFile(data).testzip():  # torch.load checks no sums.
            raise zipfile.BadZipFile(f"The checksum of {part} does not match.")
        data.seek(0)
        content = torch.load(data, "cpu", weights_only=True)
    except Exception as error:  # The unpickler raises many kinds on bytes that are not its own.
        raise ValueError(f"{foreign} Files that hold code are never loaded.") from error
    if not isinstance(content, Mapping) or content.get("format") != FORMAT:
        raise ValueError(foreign)
    for key, known in (("version", VERSION), ("architecture", ARCHITECTURE)):
        if content.get(key) != known:
            raise ValueError(
                f"{name} has the checkpoint {key} {content.get(key)!r}, and this release reads "
                f"{known!r}. Upgrade torchrl_envs_ext."
            )
    try:
        tiles = content["tiles"]
        atlas = None if tiles is None else files.from_bytes(tiles.numpy().tobytes(), name)
        renderer = None if atlas is None else TileRenderer(atlas)
        with torch.device("meta"):  # Draws no random weights, and trusts no size.
            network = PlayerNetwork._from_config(content["config"], renderer)
        network.load_state_dict(content["weights"], assign=True)
        policy = PlayerPolicy(network, group=group or content["group"])
        policy.training_state = content["training_state"]
    except (LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise ValueError(f"{foreign} ({type(error).__name__}: {error})") from error
    return policy
