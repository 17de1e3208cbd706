"""Parameters for pytest, of which `make test` runs only the quick ones."""

import pytest

from torchrl_envs_ext import testing

ALL_CHECKS = (*testing.CHECKS, *testing.OPTION_CHECKS)
# The other one imports torch in a second process.
QUICK_CHECKS = tuple(c for c in ALL_CHECKS if c is not testing.check_seeds_across_processes)


def pick(cases, quick):
    return [
        case if case in quick else pytest.param(case, marks=pytest.mark.sweep) for case in cases
    ]


def conformance_checks():
    return pick(ALL_CHECKS, QUICK_CHECKS)
