"""Private torch, torchrl and tensordict names, and what differs from torchrl 0.11 to 0.15.

Subclasses also use the protected names of the classes that they extend.
"""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase
from torchrl._utils import seed_generator as next_seed
from torchrl.envs.common import _EnvWrapper as EnvWrapper
from torchrl.envs.utils import _classproperty as classproperty
from torchrl.envs.utils import _make_compatible_policy
from torchrl.modules import RandomPolicy

__all__ = ["EnvWrapper", "RandomPolicy", "classproperty", "next_seed"]


def trusted_tensordict(
    entries: dict[str, Any], batch_size: torch.Size, device: torch.device | None
) -> TensorDict:
    """Builds a TensorDict around a dict, without checking shapes and devices.

    A step makes several, and even `TensorDict._new_unsafe` takes four times as long.
    """
    built = object.__new__(TensorDict)
    built._device, built._tensordict = device, entries
    built._batch_size, built._td_dim_names = batch_size, None
    return built


def plain_entries(tensordict: Any) -> dict[str, Any] | None:
    """Returns a TensorDict's own dict, unless it is lazy, a subclass, or has dimension names."""
    plain = type(tensordict) is TensorDict and tensordict._td_dim_names is None
    return tensordict._tensordict if plain else None


def entry(tensordict: TensorDictBase, path: tuple[str, ...]) -> Any:
    """As `tensordict.get(path, None)`, but quicker."""
    node = tensordict
    for name in path:
        if type(node) is not TensorDict:
            return tensordict.get(path, None)
        node = node._tensordict.get(name)
    return node


def replace_entry(tensordict: TensorDictBase, path: tuple[str, ...], value: torch.Tensor) -> None:
    """Sets an entry, even if a postproc has locked the TensorDict."""
    locked = entry(tensordict, path[:-1]).is_locked
    with tensordict.unlock_() if locked else contextlib.nullcontext():
        tensordict.set(path, value)


def with_entries(like: TensorDict, entries: dict[str, Any]) -> TensorDict:
    """Builds a TensorDict with the batch size, device and dimension names of another."""
    built = trusted_tensordict(entries, like.batch_size, like.device)
    built._td_dim_names = like._td_dim_names and list(like._td_dim_names)
    return built


def holds_only_tensors(tensordict: Any) -> bool:
    entries = plain_entries(tensordict)
    return entries is not None and all(
        type(value) is torch.Tensor or holds_only_tensors(value) for value in entries.values()
    )


def was_written_to(tensor: torch.Tensor) -> bool:
    """Tells whether a torch operation may have changed a tensor since it was made."""
    return tensor.is_inference() or tensor._version > 0


def version_of(tensor: torch.Tensor) -> int:
    """Counts the torch operations that changed a tensor, where torch does."""
    return 0 if tensor.is_inference() else tensor._version


def assert_on_device(condition: torch.Tensor, message: str) -> None:
    """Fails where `condition` lives, when the device gets to it. The host does not wait."""
    torch._assert_async(condition, message)


def compatible_policy(policy: Any, env: Any, trusted: bool) -> Any:
    """Wraps a policy as `EnvBase.rollout` does."""
    spec = env.observation_spec
    return _make_compatible_policy(policy, spec, env=env, fast_wrap=True, trust_policy=trusted)


class CollectorOptions:
    """What a `Collector`'s loop does in some versions only."""

    def __init__(self, collector: Any) -> None:
        self.before_batch = getattr(collector, "pre_collect_hook", None) or (lambda: None)
        self.count_frames = getattr(collector, "_record_stepped_frames", lambda frames: None)
        self.tracks_trajectories = getattr(collector, "track_traj_ids", True)
        self.weights_lock = getattr(collector, "_weight_update_lock", contextlib.nullcontext())


def collector_carrier(collector: Any) -> TensorDictBase:
    """Returns the TensorDict from which a `Collector` takes its next step."""
    return collector._carrier


def next_trajectory_id(collector: Any) -> torch.Tensor:
    """Returns the counter from which a `Collector` numbers its trajectories."""
    return collector._traj_pool._traj_id


def is_tracing() -> bool:
    """Tells whether torch follows the operations on tensors, so that none may leave it."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch.autograd.forward_ad._current_level >= 0
        or torch.is_autocast_enabled("cpu")
    )


def clip_norm(gradients: list[torch.Tensor], most: float) -> None:
    """As `clip_grad_norm_`, for tensors on one device, in half its time."""
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    torch._foreach_mul_(gradients, (most / (norm + 1e-6)).clamp_(max=1))
