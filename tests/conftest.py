import pytest


@pytest.fixture(scope="module")
def rules_of_its_own():
    """Triage loads a rule file into this process, where a later test would get its planted faults."""
    from harness.lowering.onnx import registry

    registry.find_rule("", "Abs", 13)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_RULES", {key: list(rules) for key, rules in registry._RULES.items()})
        yield
