"""Gives another library's entries names that TorchRL can hold."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from torchrl_envs_ext.protocol import Key

# A `Composite` refuses the first four at any depth; the next two are TorchRL's masks.
_UNUSABLE = frozenset({"shape", "device", "dtype", "space", "_reset", "_step", ""})
_OWNED = frozenset({"action", "reward", "done", "terminated", "truncated", "next", "collector"})


def usable_names(keys: Iterable[object]) -> list[str]:
    """Returns a mapping's keys as text, with "_" after any that TorchRL cannot use."""
    keys = list(keys)
    names = [text + "_" * (text in _UNUSABLE) for text in map(str, keys)]
    for name in names:
        if names.count(name) > 1:
            alike = [key for key, other in zip(keys, names, strict=True) if other == name]
            raise ValueError(f"The keys {alike} would both be named {name!r}. Rename one.")
    return names


def clear_of_root(keys: Sequence[Key], also_owned: Iterable[str] = ()) -> list[Key]:
    """Moves the observations whose names the env itself uses under "observation"."""
    if clash := _OWNED.union(also_owned) & {key[0] for key in keys}:
        clash |= {"observation"}
    return [("observation", *key) if key[0] in clash else key for key in keys]
