import pytest


@pytest.fixture(autouse=True, scope="module")
def _compile_quickly():
    config, flag = pytest.importorskip("jax").config, "jax_disable_most_optimizations"
    before = config.read(flag)
    config.update(flag, True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(flag.upper(), "1")  # A second process must round the same way.
        yield
    config.update(flag, before)


@pytest.fixture(autouse=True)
def _register(monkeypatch):
    from brax import envs
    from brax_envs import Fuse, Tank

    monkeypatch.setitem(envs._envs, "fuse", Fuse)
    monkeypatch.setitem(envs._envs, "tank", Tank)
