"""What is read from Brax itself: its registry, its wrappers and its actuators."""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import sys
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from torchrl_envs_ext import _checks

if TYPE_CHECKING:
    from torchrl_envs_ext.brax.programs import Programs

_BACKENDS = ("generalized", "mjx", "positional", "spring")
_CLIPPED_BY_THEIR_OWN_RANGE = ("brax.envs.humanoid", "brax.envs.humanoidstandup")
_DROPS_UNKNOWN_ARGUMENTS = "brax.envs.fast"
_CALL_COUNTERS = ("_reset_count", "_step_count")


def brax_envs() -> Any:
    """Imports `brax.envs`."""
    with contextlib.redirect_stdout(sys.stderr):  # MJX prints notes on optional packages.
        return _checks.require("brax.envs", "brax")


def registry() -> dict[str, Any]:
    """Returns the env classes by name. Brax has no public way to list them."""
    return dict(brax_envs()._envs)


def names() -> list[str]:
    return sorted(registry())


def compile_env(env: Any, frame_skip: int) -> Programs:
    from torchrl_envs_ext.brax.programs import Programs

    return Programs(env, frame_skip)


@functools.lru_cache(maxsize=16, typed=True)
def _build(kind: Any, frame_skip: int, /, **options: Any) -> Programs:
    return compile_env(kind(**options), frame_skip)


def build(name: str, frame_skip: int, options: dict[str, Any]) -> Programs:
    """Builds a registered env. Equal arguments share one, and so its compiled code."""
    kinds = registry()
    kind = kinds[_checks.one_of("Brax env", name, kinds)]
    if "backend" in options:
        _checks.one_of("backend", options["backend"], _BACKENDS)
    if kind.__module__ == _DROPS_UNKNOWN_ARGUMENTS:
        # It has no physics, so it plays alike on every backend.
        known = [*inspect.getfullargspec(kind).args[1:], "backend"]
        for key in sorted(options.keys() - known):
            raise TypeError(f"Brax's {name!r} has no use for {key!r}; it takes {', '.join(known)}.")
    try:
        hash(tuple(options.values()))
    except TypeError:
        return _build.__wrapped__(kind, frame_skip, **options)
    return _build(kind, frame_skip, **options)


def unwrap(env: Any) -> tuple[Any, dict[str, Any]]:
    """Takes off Brax's training wrappers; returns the rest, and their settings as arguments.

    They would overwrite an episode's last observation, and hide how it ended.
    """
    envs = brax_envs()
    if not isinstance(env, envs.Env):
        raise TypeError(
            f"BraxWrapper takes a brax.envs.Env, got {type(env)}. To build one by name, "
            "use BraxEnv."
        )
    training = envs.training
    settings: dict[str, Any] = {}
    replaced = (training.AutoResetWrapper, training.EpisodeWrapper, training.VmapWrapper)
    while type(env) in replaced:
        if type(env) is training.EpisodeWrapper:
            settings.update(episode_length=env.episode_length, frame_skip=env.action_repeat)
        elif type(env) is training.VmapWrapper:
            settings.update(num_envs=env.batch_size)
        env = env.env
    inner = env
    while isinstance(inner, envs.Wrapper):
        if isinstance(inner, (*replaced, training.DomainRandomizationVmapWrapper)):
            raise ValueError(
                f"The env holds a {type(inner).__name__} that cannot be taken off. BraxWrapper "
                "batches, limits and resets episodes itself: put your wrappers straight on "
                "brax.envs.get_environment(name)."
            )
        inner = inner.env
    return env, settings


def describe(env: Any) -> dict[str, str]:
    """Returns an env's classes, backend and numeric settings, as text."""
    layers = [env]
    while isinstance(layers[-1], brax_envs().Wrapper):
        layers.append(layers[-1].env)
    found = {"env": " of ".join(type(layer).__name__ for layer in layers)}
    found["backend"] = str(getattr(env, "backend", None))
    for layer in layers:
        for name, value in vars(layer).items():
            parts = value if isinstance(value, tuple | list) else [value]
            if name not in _CALL_COUNTERS and all(isinstance(x, numbers.Real) for x in parts):
                key = f"{type(layer).__name__}.{name.lstrip('_')}"
                found[key] = ", ".join(repr(float(part)) for part in parts)
    return found


def action_range(env: Any, given: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the given bounds, else the actuators' control ranges, else -1 and 1."""
    size = env.action_size
    if given is not None:
        with contextlib.suppress(TypeError, ValueError):
            low, high = (np.broadcast_to(np.asarray(bound, float), (size,)) for bound in given)
            if (low < high).all():
                return low, high
        raise ValueError(
            f"action_bounds must be (low, high) with low < high, each a number or {size} of "
            f"them, got {given!r}."
        )
    actuator = getattr(getattr(env, "sys", None), "actuator", None)
    ranges = np.asarray(getattr(actuator, "ctrl_range", ()))
    if ranges.shape != (size, 2):
        return -np.ones(size), np.ones(size)
    if type(env.unwrapped).__module__ in _CLIPPED_BY_THEIR_OWN_RANGE:
        warnings.warn(
            "Brax's humanoids scale actions from [-1, 1] to their actuators' range, so actions "
            "within that range reach only 40% of the torque. Pass action_bounds=(-1, 1).",
            stacklevel=2,
        )
    return ranges[:, 0], ranges[:, 1]
