"""What a game's rules raise, on either engine."""

from __future__ import annotations

from torchrl_envs_ext.protocol import Episode


class LuaError(RuntimeError):
    """The level's Lua raised an error, or the native engine met a case in which it would."""


def in_episode(cause: object, label: str, episode: Episode, frame: int) -> LuaError:
    """Returns an error that says where `cause` happened, and how to go on."""
    return LuaError(
        f"Lua error in {label} at step {frame} (seed {episode.stream}, "
        f"episode seed {episode.seed}). Call reset() to go on.\n{cause}"
    )
