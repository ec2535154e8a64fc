"""The order in which the ways to reduce a model are tried: those that need the fewest checks first."""

from __future__ import annotations

from harness.core.failure import Kind
from harness.core.results import Outcome, fault_of
from harness.core.specimen import Specimen
from harness.triage import locate
from harness.triage.departure import follow_wrong_values
from harness.triage.search import Search
from harness.triage.shrink import shrink

_FEW_NODES = 8  # delta debugging costs no more than bisection
_TOO_MANY_FOR_ROUNDING = 16  # every node adds to such an error, so taking out one at a time leads nowhere
_ONE_OP_CHECKS = 18  # two more confirm the result
_SHRINK_CHECKS = (2, 8)  # at least and at most


def reduce(search: Search) -> None:
    """Runs every step of the reduction.

    The best model so far stays in `search`, even if it is interrupted.
    """
    _find_nodes(search)
    while any(search.attempt(inside, label) for label, inside in search.best.opened()):
        _find_nodes(search)
    if _is_diffuse(search):
        return
    locate.minimise_bodies(search)
    locate.drop_outputs(search)
    _try_without(search, "dynamic dimensions", search.best.frozen())
    least, most = _SHRINK_CHECKS
    spare = _ONE_OP_CHECKS - 1 - search.checks.count if len(search.graph) == 1 else most
    shrink(search, max(least, min(most, spare)))
    _try_without(search, "constant weights", search.best.weights_as_inputs())
    locate.prove_minimal(search)


def _find_nodes(search: Search) -> None:
    search.rounding, search.spread = "", ""
    if len(search.graph) <= 1:
        return
    if search.bug.outcome != Outcome.MISMATCH:
        locate.follow_diagnostic(search)
    elif fault_of(search.failing.evaluation.result).kind != Kind.PROPERTY:  # whose values cannot be compared
        follow_wrong_values(search)
    if _is_diffuse(search):
        return
    if search.spread:
        locate.trim(search)
        if len(search.graph) <= _FEW_NODES:  # each is tried at the end
            return
    elif len(search.graph.without_helpers(search.graph.nodes)) > _FEW_NODES:
        locate.bisect(search)
    if any(node.helper for node in search.graph.nodes.values()):
        _try_without(search, "dynamic dimensions", search.best.frozen())
    locate.minimise(search)


def _is_diffuse(search: Search) -> bool:
    return bool(search.rounding) and len(search.graph) > _TOO_MANY_FOR_ROUNDING


def _try_without(search: Search, feature: str, candidate: Specimen | None) -> None:
    if candidate is None:
        return
    untried = search.untried
    if search.attempt(candidate, f"without {feature}"):
        search.needs.pop(feature, None)
    elif search.untried == untried:
        search.needs[feature] = None
