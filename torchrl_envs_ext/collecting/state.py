"""Saves what a `Collector` needs to go on exactly, which its own state leaves out."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torchrl.collectors import Collector

from torchrl_envs_ext import _compat
from torchrl_envs_ext.core.base import SeededEnv
from torchrl_envs_ext.rollouts.loop import unwrap
from torchrl_envs_ext.saving import state_format

_VERSION = 2
_ENTRIES = ("env", "transforms", "collector", "carrier", "next_trajectory", "rng", "device_rng")


def _unwrap(collector: Any) -> tuple[SeededEnv, list[Any]]:
    """Returns a collector's env, and the transforms around it."""
    if not isinstance(collector, Collector):
        raise TypeError(
            f"Only a single-process Collector can be saved exactly, not a "
            f"{type(collector).__name__}. To use several cores, give its env num_envs."
        )
    env, transforms = unwrap(collector.env)
    if not (isinstance(env, SeededEnv) and env._resumes):
        raise TypeError(
            f"A {type(env).__name__} cannot be saved in mid-episode. Use an env that can, "
            "such as MeltingpotEnv, BraxEnv or CrafterEnv, and batch it with num_envs."
        )
    return env, transforms


def _devices(collector: Collector) -> list[torch.device]:
    """Returns those whose generators a batch may draw from, but for the CPU. "meta" has none."""
    policy = collector.policy
    tensors = list(_compat.collector_carrier(collector).values(True, True))
    if isinstance(policy, torch.nn.Module):
        tensors += [*policy.parameters(), *policy.buffers()]
    devices = {tensor.device for tensor in tensors if isinstance(tensor, torch.Tensor)}
    if torch.cuda.is_initialized():
        devices |= {torch.device("cuda", index) for index in range(torch.cuda.device_count())}
    return sorted((device for device in devices if device.type not in ("cpu", "meta")), key=str)


def _upgraded(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """Version 1 has a list of CUDA's generators."""
    if "cuda_rng" not in state:
        return state
    return {**state, "device_rng": {f"cuda:{i}": g for i, g in enumerate(state["cuda_rng"])}}


def _own_state(collector: Collector, transforms: list[Any]) -> dict[str, Any]:
    state = {
        "transforms": [transform.state_dict() for transform in transforms],
        "collector": {**collector.state_dict(), "env_state_dict": {}},
        "carrier": _compat.collector_carrier(collector).detach().clone().to_dict(),
        "next_trajectory": int(_compat.next_trajectory_id(collector)),
        "rng": torch.get_rng_state(),
        "device_rng": {
            str(d): torch.get_device_module(d).get_rng_state(d) for d in _devices(collector)
        },
    }
    return copy.deepcopy(state)


def _is_tiles(key: Any) -> bool:
    return (key if isinstance(key, str) else key[-1]) == "TILES"


def _fill_carrier(collector: Collector, saved: Mapping[str, Any]) -> None:
    """A carrier may have no device of its own, and a state may have been read onto any."""
    carrier = _compat.collector_carrier(collector)
    devices = {key: value.device for key, value in carrier.items(True, True)}
    depths = {key: v.shape[-1] for key, v in carrier.items(True, True) if _is_tiles(key)}
    carrier.update(saved)
    for key, depth in depths.items():  # The saved ones may have more padding, or less.
        tiles = carrier.get(key)
        carrier.set(key, torch.nn.functional.pad(tiles, (0, depth - tiles.shape[-1])).contiguous())
    elsewhere = collector.policy_device or collector.env.device or "cpu"
    for key, value in list(carrier.items(True, True)):
        carrier.set(key, value.to(devices.get(key, elsewhere)))


def _apply(collector: Collector, transforms: list[Any], state: Mapping[str, Any]) -> None:
    own = dict(state["collector"])
    if transforms:
        own["env_state_dict"] = state["transforms"][0]
    for transform, inner in zip(transforms[1:], state["transforms"][1:], strict=True):
        transform.load_state_dict(inner)
    collector.load_state_dict(own, strict="policy_state_dict" in own)
    _fill_carrier(collector, copy.deepcopy(state["carrier"]))
    _compat.next_trajectory_id(collector).fill_(state["next_trajectory"])
    torch.set_rng_state(state["rng"].cpu())
    for device in _devices(collector):
        if (generator := state["device_rng"].get(str(device))) is not None:
            torch.get_device_module(device).set_rng_state(generator.cpu(), device)


def collector_state_dict(collector: Collector) -> dict[str, Any]:
    """Returns a copy of a collector's whole state; call it between two batches.

    Besides `collector.state_dict()`, it holds the env's state, the data that the
    next step starts from, and the state of torch's global generators.
    """
    env, transforms = _unwrap(collector)
    return {"version": _VERSION, "env": env.state_dict(), **_own_state(collector, transforms)}


def load_collector_state_dict(collector: Collector, state: Mapping[str, Any]) -> None:
    """Makes a collector, built like the saved one, go on where that one was.

    This sets the policy's weights and torch's global generators too. After an
    error, everything is as it was.
    """
    env, transforms = _unwrap(collector)
    state_format.check_versioned(state, "the result of collector_state_dict()", _VERSION)
    state = _upgraded(state)
    if missing := [name for name in _ENTRIES if name not in state]:
        raise ValueError(f"This is not a whole collector_state_dict(): it lacks {missing}.")
    if state_format.is_blank(state["env"]):
        raise ValueError("The state is damaged: the env's part is empty.")
    if len(state["transforms"]) != len(transforms):
        raise ValueError("The saved env had other transforms. Build the collector as it was.")
    before = _own_state(collector, transforms)
    carried = set(_compat.collector_carrier(collector).keys(True, True))
    env_before = env.state_dict()
    env.load_state_dict(state["env"])
    try:
        _apply(collector, transforms, state)
    except Exception:
        env.load_state_dict(env_before)
        _apply(collector, transforms, before)
        _compat.collector_carrier(collector).select(*carried, inplace=True)
        raise
    finally:
        env._jump = None  # The collector has the data that goes with the env's state.
