import pytest

from torchrl_envs_ext.cli import main as cli


@pytest.fixture
def run(capsys):
    """Runs a command that must exit with `status`; returns its stdout and stderr."""

    def run(*argv, status=0):
        try:
            actual = cli.main([str(word) for word in argv])
        except SystemExit as stop:
            actual = stop.code
        out, err = capsys.readouterr()
        assert actual == status, out + err
        return out, err

    return run
