"""Passes arrays between JAX and torch by DLPack."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.data import TensorSpec

from torchrl_envs_ext._compat import trusted_tensordict
from torchrl_envs_ext.brax.programs import Packed, Programs
from torchrl_envs_ext.core.actions import Actions
from torchrl_envs_ext.core.specs import Route, torch_dtype
from torchrl_envs_ext.protocol import Field, Key

ACTION = ("action",)


def to_jax(tensor: torch.Tensor, device: Any = None, dtype: Any = None) -> Any:
    """Returns a copy: it has the layout and alignment that JAX needs, and nobody writes to it."""
    copy = tensor.detach().to(device, dtype, copy=True, memory_format=torch.contiguous_format)
    return jax.dlpack.from_dlpack(copy)


def to_torch(array: Any) -> torch.Tensor:
    return array if isinstance(array, torch.Tensor) else torch.from_dlpack(array)


def physics_device(wanted: torch.device | None) -> tuple[Any, torch.device]:
    """Returns the JAX device nearest to `wanted` that torch can share, in both spellings."""
    if (wanted is None or wanted.type == "cuda") and torch.cuda.is_available():
        index = None if wanted is None else wanted.index
        index = torch.cuda.current_device() if index is None else index
        for device in jax.local_devices():
            if device.platform == "gpu" and device.local_hardware_id == index:
                return device, torch.device("cuda", index)
    return jax.local_devices(backend="cpu")[0], torch.device("cpu")


class TorchToJax:
    """Checks a TensorDict's action and hands it to JAX."""

    def __init__(self, field: Field, batch: torch.Size, device: torch.device) -> None:
        self._shape, self._device = torch.Size((*batch, *field.shape)), device
        self._dtype = torch_dtype(field.dtype)
        self._checker = Actions({ACTION: field}, [Route(ACTION, ACTION)], batch, False)
        self._host = np.zeros((batch.numel(), *field.shape), field.dtype)

    def read(self, tensordict: TensorDictBase, used: np.ndarray) -> Any:
        action = tensordict.get("action", None)
        # A plainly good action stays on its device. Anything else gets the full check.
        if not (
            isinstance(action, torch.Tensor)
            and action.shape == self._shape
            and math.isfinite(action.detach().sum())
        ):
            self._checker.write(tensordict, used, {ACTION: self._host})
            action = torch.from_numpy(self._host).view(self._shape)
        return to_jax(action, self._device, self._dtype)


class JaxToTorch:
    """Builds a TensorDict from packed arrays, which JAX never reads again."""

    def __init__(
        self, programs: Programs, specs: Mapping[Key, TensorSpec], batch: torch.Size
    ) -> None:
        self._batch = batch
        self._sizes: dict[str, list[int]] = {}
        self._leaves = []
        for key, field in programs.fields.items():
            sizes = self._sizes.setdefault(field.dtype.name, [])
            if key in specs:
                spec = specs[key]
                self._leaves.append((key, field.dtype.name, len(sizes), spec.shape, spec.dtype))
            sizes.append(batch.numel() * math.prod(field.shape))
        nodes = {key[:depth] for key in specs for depth in range(len(key))}
        self._nodes = sorted(nodes, reverse=True)  # Children first; the root comes last.

    def build(self, packed: Packed, device: torch.device) -> TensorDict:
        pieces = {
            name: to_torch(packed[name]).to(device).split_with_sizes(sizes)
            for name, sizes in self._sizes.items()
        }
        nodes: dict[Key, dict[str, Any]] = {path: {} for path in self._nodes}
        for key, name, index, shape, dtype in self._leaves:
            value = pieces[name][index].view(shape)
            if value.requires_grad:
                value = value.clone()  # Autograd forbids writing to one of several views.
            nodes[key[:-1]][key[-1]] = value if value.dtype is dtype else value.to(dtype)
        for path in self._nodes:
            built = trusted_tensordict(nodes[path], self._batch, device)
            if path:
                nodes[path[:-1]][path[-1]] = built
        return built
