"""A user's TensorDict policy, copied, with what it reads."""

from __future__ import annotations

import dataclasses
import hashlib
import pickle
from collections.abc import Collection
from typing import Any

import cloudpickle
import torch

from torchrl_envs_ext.meltingpot.bots.isolation import seeded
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


class CopiedPolicy:
    """A copy of the policy as it is now. Each episode starts from a fresh one."""

    downsample = 1
    roles: Collection[str] | None = None

    def __init__(self, name: str, policy: Any, options: PolicyOptions) -> None:
        if not callable(policy):
            raise TypeError(
                f"The policy {name!r} must be a callable that takes a TensorDict, or a bot's "
                f"name; got {type(policy).__name__}. Read a checkpoint with load_policy(path)."
            )
        try:
            self.pickled = cloudpickle.dumps(policy)
        except Exception as error:
            raise TypeError(
                f"The policy {name!r} cannot be copied ({error}). It must not hold an open "
                "file, a lock or a running collector."
            ) from error
        self.name, self.options, self.identity = name, options, _fingerprint(policy)
        self.group, self.wanted = _interface(name, policy)
        self.frame_skip = getattr(policy, "frame_skip", 1)
        if isinstance(policy, PlayerPolicy):  # Other modules mean other things by these names.
            self.downsample, self.roles = policy.downsample, policy.roles
        renderer = getattr(policy, "tile_renderer", None)
        self.atlas = renderer and Atlas(
            renderer.sprites.numpy(force=True), renderer.names, renderer.depth
        )

    def copy(self) -> Any:
        with seeded(0, torch.device("cpu")):
            policy = pickle.loads(self.pickled)
        return policy.eval() if isinstance(policy, torch.nn.Module) else policy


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


def _fingerprint(policy: Any) -> str:
    """Names a policy by its type and weights, which are alike in every process."""
    digest = hashlib.sha256()
    if isinstance(policy, torch.nn.Module):
        for key, value in policy.state_dict().items():
            if isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value):
                digest.update(key.encode())
                digest.update(value.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return f"{getattr(policy, '__name__', type(policy).__name__)} {digest.hexdigest()[:16]}"
