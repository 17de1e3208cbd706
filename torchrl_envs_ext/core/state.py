"""Where release 0.1.0 had `ResumableEnv`."""

from torchrl_envs_ext.core.resumable import ResumableEnv

__all__ = ["ResumableEnv"]
