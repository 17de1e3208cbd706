"""Parameters for pytest, of which `make test` runs only the quick ones."""

import pytest

from torchrl_envs_ext import testing


def pick(cases, quick):
    return [
        case if case in quick else pytest.param(case, marks=pytest.mark.sweep) for case in cases
    ]


def conformance_checks():
    """The one that imports torch in a second process is a sweep."""
    checks = (*testing.CHECKS, *testing.OPTION_CHECKS)
    return pick(checks, {*checks} - {testing.check_seeds_across_processes})
