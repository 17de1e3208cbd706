"""What a user's TensorDict policy reads, and how it is to be shown the game."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Collection
from typing import Any

import torch

from torchrl_envs_ext import _checks
from torchrl_envs_ext.policies.game import TrainedGame
from torchrl_envs_ext.policies.policy import PlayerPolicy
from torchrl_envs_ext.protocol import Key
from torchrl_envs_ext.tiles.atlas import Atlas


@dataclasses.dataclass(frozen=True)
class PolicyOptions:
    """How policies are shown the game, and how they choose."""

    observations: str = "rgb"
    """The pictures of a policy that has no `in_keys` to name them."""
    only: Collection[str] | None = None
    """If given, the other observations are withheld."""
    float_dtype: torch.dtype | None = None
    deterministic: bool = False
    downsample: int | None = None
    """How many times smaller "RGB" is; by default as in a `PlayerPolicy`'s training, or else 1."""


class PolicyTraits:
    """All but a policy's weights and code.

    Attributes:
        group: Its group's key; empty if it has none.
        wanted: The observations that its `in_keys` name.
        atlas: What its tile ids mean, if it says.
        game: What a `PlayerPolicy` was trained on, and `outputs` the number of its logits.
    """

    roles: Collection[str] | None = None
    game: TrainedGame | None = None
    outputs: int | None = None

    def __init__(self, name: str, policy: Any, options: PolicyOptions) -> None:
        if not callable(policy):
            raise TypeError(
                f"The policy {name!r} must be a callable that takes a TensorDict, or a bot's "
                f"name; got {type(policy).__name__}. Read a checkpoint with load_policy(path)."
            )
        self.name, self.options = name, options
        self.batched = _checks.flag(f"`batched` of {name!r}", getattr(policy, "batched", False))
        self.identity = fingerprint(policy) + " batched" * self.batched
        self.group, self.wanted = _interface(name, policy)
        self.frame_skip, self.downsample = getattr(policy, "frame_skip", 1), options.downsample or 1
        if isinstance(policy, PlayerPolicy):  # Other modules mean other things by these names.
            self.downsample, self.roles, self.game = policy.downsample, policy.roles, policy.game
            self.outputs = policy.network.config["outputs"]
        renderer = getattr(policy, "tile_renderer", None)
        self.atlas = renderer and Atlas(
            renderer.sprites.numpy(force=True), renderer.names, renderer.depth
        )
        if options.downsample is not None:
            self._check_downsample(options.downsample)

    @property
    def reads_tiles(self) -> bool:
        return "TILES" in self.wanted if self.wanted else self.options.observations == "tiles"

    def _check_downsample(self, factor: int) -> None:
        if self.reads_tiles and factor > 1:
            fault = "reads tiles, which tell more than downsampled pixels do"
        elif factor != self.downsample:
            fault = f"was trained with downsample={self.downsample}"
        else:
            return
        raise ValueError(
            f"The policy {self.name!r} {fault}. Train it on pixels with downsample={factor}, or "
            "leave `downsample` out here."
        )


def _interface(name: str, policy: Any) -> tuple[Key, list[str]]:
    """Returns the policy's group, empty for none, and the observations that it names."""
    keys = [key if isinstance(key, tuple) else (key,) for key in getattr(policy, "in_keys", ())]
    if world := [key[0] for key in keys if key in (("RGB",), ("TILES",))]:
        raise ValueError(
            f"The policy {name!r} reads the world's picture, {world[0]!r}, which a player may "
            f'not see. Have it read (group, "observation", "{world[0]}").'
        )
    places = [(key, key.index("observation")) for key in keys if "observation" in key]
    groups = {key[:at] for key, at in places}
    if len(groups) > 1:
        raise ValueError(
            f"The policy {name!r} reads several groups, {sorted(groups)}. Pass one policy for "
            "each group, and say which roles it plays in names_by_role."
        )
    names = [key[at + 1 :] for key, at in places]
    return next(iter(groups), ("agents",)), sorted({n[0] for n in names}) if all(names) else []


def fingerprint(policy: Any) -> str:
    """Names a policy by its type and weights, which are alike in every process."""
    digest = hashlib.sha256()
    if isinstance(policy, torch.nn.Module):
        for key, value in policy.state_dict().items():
            if isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value):
                digest.update(key.encode())
                digest.update(value.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return f"{getattr(policy, '__name__', type(policy).__name__)} {digest.hexdigest()[:16]}"
