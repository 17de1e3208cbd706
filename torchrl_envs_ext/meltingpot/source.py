"""Where release 0.1.0 had `stock.source`."""

from torchrl_envs_ext.meltingpot.stock.source import (
    cached,
    fetch,
    installed,
    require_engine,
    root,
    version,
)

__all__ = ["cached", "fetch", "installed", "require_engine", "root", "version"]
