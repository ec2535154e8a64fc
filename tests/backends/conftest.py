import json

import pytest

from harness.backends import get_config
from harness.runner import Pool, Settings


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("HARNESS_CONFIGS", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def pool(out):
    with Pool(Settings(jobs=1, cache=False, out=out, timeout=600)) as pool:
        yield pool


@pytest.fixture
def config(tmp_path):
    """Writes `settings/my.toml` with a config `mine` of these keys, and reads it."""
    (tmp_path / "settings").mkdir()

    def make(**keys):
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        (tmp_path / "settings/my.toml").write_text(f"[configs.mine]\n{lines}")
        return get_config("mine", [tmp_path / "settings/my.toml"])

    return make
