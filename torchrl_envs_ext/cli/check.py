"""`torchrl-envs check`."""

from __future__ import annotations

import argparse
import functools
import logging

from torchrl_envs_ext.cli import _arguments, simulators

_STEPS = 20
"""Two of the short episodes, so that the checks cross a reset."""


def configure(parser: argparse.ArgumentParser) -> None:
    _arguments.add_env_arguments(parser)


def run(args: argparse.Namespace) -> int:
    game = simulators.find(args.name)
    options = {**game.family.short, **_arguments.env_options(args)}
    for key in options.keys() & {"seed", "num_envs"}:
        raise ValueError(f"The checks choose {key} themselves. Leave that --option out.")
    make = functools.partial(game.make, **options)
    make(seed=0).close()  # A wrong argument is one error, not a failure of every check.

    from torchrl_envs_ext import testing

    logging.getLogger("torchrl").setLevel(logging.WARNING)  # It announces each check of specs.
    failures = 0
    checks = (*testing.CHECKS, *testing.OPTION_CHECKS)
    for check in checks:
        name = check.__name__.removeprefix("check_").replace("_", " ")
        try:
            check(make, _STEPS)
        except Exception as error:
            if args.traceback:
                raise
            failures += 1
            print(f"FAILED  {name}: {type(error).__name__}: {error}", flush=True)
        else:
            print(f"ok      {name}", flush=True)
    print(f"{game.name}: {len(checks) - failures} of {len(checks)} checks passed.")
    return 1 if failures else 0
