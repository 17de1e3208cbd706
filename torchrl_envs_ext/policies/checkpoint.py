"""The saved form of a policy or a population: tensors and plain values, and no code."""

from __future__ import annotations

import copy
import dataclasses
import io
import os
import pickle
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from torchrl_envs_ext import _pieces
from torchrl_envs_ext._files import write_whole
from torchrl_envs_ext.policies import pretrained
from torchrl_envs_ext.policies.game import TrainedGame
from torchrl_envs_ext.policies.network import PlayerNetwork
from torchrl_envs_ext.policies.policy import PlayerPolicy
from torchrl_envs_ext.policies.population import PlayerPopulation
from torchrl_envs_ext.saving.versions import check_version
from torchrl_envs_ext.tiles import files
from torchrl_envs_ext.tiles.renderer import TileRenderer

__all__ = ["load_policy", "save_policy"]

FORMAT = "torchrl_envs_ext.policy"
VERSION = 3
TRAINING_FORMAT = "torchrl_envs_ext.training"
ARCHITECTURE = "PlayerNetwork"
_FOREIGN = "is damaged, or was not written by save_policy."


def save_policy(
    path: str | os.PathLike[str],
    policy: PlayerPolicy | PlayerPopulation,
    training_state: Any = None,
) -> None:
    """Writes a checkpoint, which replaces an older one whole or not at all.

    Args:
        path: The file. Its folder is made if need be.
        policy: A `PlayerPolicy` or a `PlayerPopulation`.
        training_state: Tensors and plain values, in dicts and lists, such as an
            optimizer's state dict. `load_policy(path).training_state` gives it back.
    """
    if not isinstance(policy, PlayerPolicy | PlayerPopulation):
        raise TypeError(
            f"save_policy saves a PlayerPolicy, got {type(policy).__name__}. Save other policies "
            "with torch.save, and pass them to evaluate() from Python."
        )
    if isinstance(policy, PlayerPolicy):
        first, players = policy, _own_part(policy)
    else:
        members = {name: _own_part(member) for name, member in policy.items()}
        first, players = next(iter(policy.values())), {"members": members, "places": policy.places}
    config, renderer = first.network.config, policy.tile_renderer
    content = {
        "format": FORMAT,
        "version": VERSION,
        "architecture": ARCHITECTURE,
        "config": config,
        "group": policy.group,
        "tiles": None if renderer is None else renderer.get_extra_state(),
        **players,
        "training_state": training_state,
    }
    data = io.BytesIO()
    try:
        torch.save(_with_python_scalars(content), data)
        torch.load(io.BytesIO(data.getvalue()), "cpu", weights_only=True)
    except (pickle.PickleError, AttributeError, TypeError) as error:
        raise ValueError(
            "training_state may hold only tensors, numbers, text, None, lists and dicts, so that "
            "loading runs no code. Convert NumPy arrays, TensorDicts and other objects."
        ) from error
    write_whole(path, data.getvalue())


def _with_python_scalars(value: Any) -> Any:
    """torch will not load NumPy's numbers and text without running code."""
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (list, tuple):
        return type(value)(map(_with_python_scalars, value))
    if not isinstance(value, dict):
        return value
    converted = copy.copy(value)  # A module's state dict has attributes too.
    converted.clear()
    converted |= dict(map(_with_python_scalars, value.items()))
    return converted


def _own_part(policy: PlayerPolicy) -> dict[str, Any]:
    weights = {
        name: value.cpu() if isinstance(value, torch.Tensor) else value
        for name, value in policy.network.state_dict().items()
    }
    roles = {} if policy.roles is None else {"roles": list(policy.roles)}
    return {"weights": weights, "game": policy.game.to_dict(), **roles}


def _stored_game(content: Mapping[str, Any], part: Mapping[str, Any]) -> TrainedGame:
    if content["version"] >= 3:
        game = TrainedGame.from_arguments(part["game"], part["game"]["action_names"])
        return dataclasses.replace(game, transform=part["game"].get("transform"))
    # Before version 3, only `train` kept more of the game than its name.
    state = content["training_state"]
    return TrainedGame.from_arguments(state["recipe"] if is_record_of(state) else content["config"])


def load_policy(
    path: str | os.PathLike[str],
    *,
    group: str | None = None,
    network: Callable[[Any], torch.nn.Module] | None = None,
) -> Any:
    """Reads what `save_policy` wrote, onto the CPU. It needs no env, and runs no code.

    Args:
        path: The file, or "pretrained:SUBSTRATE" for the package's own agents.
        group: The group that the policy is to play, if not the saved one.
        network: The function that made a network of your own, since the file holds no code.

    Returns:
        A `PlayerPolicy`, or a `PlayerPopulation` if the file has several.
    """
    policy = load_any_policy(path, group, network)
    member = next(iter(policy.values())) if isinstance(policy, PlayerPopulation) else policy
    if network is not None and not member.network.is_custom:
        raise ValueError(f"{os.fspath(path)!r} has the built-in network. Leave out `network`.")
    return policy


def load_any_policy(path: str | os.PathLike[str], group: str | None, make: Any) -> Any:
    """Like `load_policy`, but a checkpoint with the built-in network does not refuse `make`."""
    name = repr(os.fspath(path))
    content = read_checkpoint(pretrained.located(path).read_bytes(), name)
    return _build_policy(content, name, group, make)


def is_record_of(state: Any, kind: str = TRAINING_FORMAT) -> bool:
    """Tells whether a `training_state` has this format; by default that of `train`."""
    return isinstance(state, Mapping) and state.get("format") == kind


def _is_custom(content: Mapping[str, Any]) -> bool:
    """Tells whether a checkpoint needs the user's `network`."""
    return isinstance(content.get("config"), Mapping) and "custom" in content["config"]


def read_checkpoint(file: bytes, name: str) -> Mapping[str, Any]:
    """Returns the values in a checkpoint of a known version."""
    data, foreign = io.BytesIO(file), f"{name} {_FOREIGN}"
    try:
        if part := zipfile.ZipFile(data).testzip():  # torch.load checks no sums.
            raise zipfile.BadZipFile(f"The checksum of {part} does not match.")
        data.seek(0)
        content = torch.load(data, "cpu", weights_only=True)
    except Exception as error:  # The unpickler raises many kinds on bytes that are not its own.
        raise ValueError(f"{foreign} Files that hold code are never loaded.") from error
    if not isinstance(content, Mapping) or content.get("format") != FORMAT:
        raise ValueError(foreign)
    check_version(name, content.get("version"), VERSION)
    if content.get("architecture") != ARCHITECTURE:
        raise ValueError(
            f"{name} has the architecture {content.get('architecture')!r}, and this release reads "
            f"{ARCHITECTURE!r}. Upgrade torchrl_envs_ext."
        )
    return content


def _build_policy(content: Mapping[str, Any], name: str, group: str | None, make: Any) -> Any:
    """Takes what `read_checkpoint` gave, and `load_policy`'s arguments."""
    try:
        if _is_custom(content) and make is None:
            raise ValueError(
                f"{name} has a network of your own, and a checkpoint holds no code. Pass that "
                f"function, {content['config']['custom']['name']}, as `network`; on the command "
                "line, --network FILE.py:NAME."
            )
        tiles = content["tiles"]
        atlas = None if tiles is None else files.from_bytes(tiles.numpy().tobytes(), name)
        renderer = None if atlas is None else TileRenderer(atlas)

        def build(part: Mapping[str, Any]) -> PlayerPolicy:
            game = _stored_game(content, part)
            if _is_custom(content):
                with torch.random.fork_rng([]), torch.device("cpu"):
                    network = PlayerNetwork._from_config(content["config"], renderer, game, make)
                with _pieces.blaming("network", make, f"does not fit the weights in {name}"):
                    network.load_state_dict(part["weights"])
                network.eval()  # As it acted in training.
            else:
                with torch.device("meta"):  # Draws no random weights, and trusts no size.
                    network = PlayerNetwork._from_config(content["config"], renderer, game)
                network.load_state_dict(part["weights"], assign=True)
            member = PlayerPolicy(network, group=group or content["group"])
            member.roles = tuple(part["roles"]) if "roles" in part else None
            return member

        policy: PlayerPolicy | PlayerPopulation
        if "members" in content:
            members = {name: build(part) for name, part in content["members"].items()}
            policy = PlayerPopulation(members, content["places"])
        else:
            policy = build(content)
        policy.training_state = content["training_state"]
    except (LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise ValueError(f"{name} {_FOREIGN} ({type(error).__name__}: {error})") from error
    return policy
