"""For programs that report home, or listen on every interface."""

import subprocess

import pytest

_PREFIX = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def with_only_loopback(*command):
    """Returns the command in a network namespace of its own. Where there is none, it skips."""
    if subprocess.run(["env", *_PREFIX, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace: unshare -rn, and ip")
    return [*_PREFIX, *command]
