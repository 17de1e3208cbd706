import pytest
from generated_bots import ARCHIVE, FAMILIES

from torchrl_envs_ext import _cache
from torchrl_envs_ext.meltingpot.bots import models
from torchrl_envs_ext.meltingpot.catalogue import stock


@pytest.fixture(autouse=True)
def without_jaxs_flags(monkeypatch):
    """TensorFlow's XLA ends the process at a flag that it does not know."""
    monkeypatch.delenv("XLA_FLAGS", raising=False)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache."""
    stock()  # The games may be in the real one.
    monkeypatch.setenv(_cache.CACHE_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.delenv(_cache.OFFLINE_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(models, "URL", str(tmp_path / "no download was expected"))
    if models.locate(FAMILIES["cooking"][1]):
        pytest.skip("dm-meltingpot is installed with its real bots")


@pytest.fixture
def generated(cache):
    """A cache that holds the generated model of each family."""
    return models.fetch(ARCHIVE)
