import pytest

from harness.cases import CaseOptions, discover
from harness.runner import Pool, Settings


@pytest.fixture
def case_of(tmp_path):
    """Saves a text as a file, or takes a path, and gives its case."""

    def make(source, **options):
        path = source
        if isinstance(source, str | bytes):
            path = tmp_path / "modèle 1.mlir"
            path.write_bytes(source if isinstance(source, bytes) else source.encode())
        [case] = discover([str(path)], CaseOptions(**options))[0].cases
        return case

    return make


@pytest.fixture(scope="session")
def pool():
    with Pool(Settings(jobs=1, timeout=600)) as shared:
        yield shared
