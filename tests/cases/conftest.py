import pytest


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty current folder, with a space and an accent in its name."""
    folder = tmp_path / "my modèles"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder
