import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("HARNESS_CONFIGS", raising=False)


@pytest.fixture
def suite(tmp_path):
    """Writes a suite called `zoo` with this manifest, and gives its folder."""

    def write(manifest):
        folder = tmp_path / "zoo"
        folder.mkdir(exist_ok=True)
        (folder / "suite.toml").write_text('[[source]]\nkind = "models"')
        (folder / "models.toml").write_text(manifest)
        return folder

    return write


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An offline hub cache. Gives the snapshot folder of acme/tiny at the revision `"a" * 40`."""
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    snapshot = tmp_path / "hub/models--acme--tiny/snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    return snapshot
