import textwrap

import pytest

from harness.cases import CaseOptions, discover

HEADER = "import numpy as np\nimport torch\nfrom harness.cases.torch import case\n"


@pytest.fixture
def case_file(tmp_path):
    def write(body, name="mine"):
        path = tmp_path / f"{name}.py"
        path.write_text(HEADER + textwrap.dedent(body))
        return path

    return write


@pytest.fixture
def load():
    def load_only_case(target, **options):
        (case,) = discover([str(target)], CaseOptions(**options))[0].cases
        return case.load()

    return load_only_case


@pytest.fixture
def run_graph():
    """Runs a subject's own graph in PyTorch, as a right importer and compiler would."""

    def run(subject, inputs):
        from harness.formats.torch.arrays import to_array, to_tensor
        from harness.formats.torch.flatten import flatten

        module = flatten(subject.model.program, {}).module()
        return [to_array(output) for output in module(*map(to_tensor, inputs))]

    return run
