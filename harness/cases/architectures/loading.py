"""From a family's drafts to a case: the first that builds, runs, gives telling outputs and exports."""

from __future__ import annotations

import importlib
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from harness.cases.architectures.drafts import Draft, Specs
from harness.cases.architectures.recipes import PACKAGES, read_recipes
from harness.cases.architectures.source import ArchitectureCase
from harness.cases.architectures.weights import calibrate, draw_weights
from harness.cases.models.exporting import NothingVaries, Plain, Way, decode_calls, single_calls
from harness.cases.models.torch_inputs import Inputs
from harness.core.case import Subject
from harness.core.errors import SkipCase
from harness.core.options import CaseOptions
from harness.formats.torch.arrays import to_tensor
from harness.formats.torch.eager import drawing, seeded
from harness.formats.torch.export import TorchRefusal, brief, quietly

SIZES = {"batch": (2, 3), "length": (12, 17), "target_length": (7, 5), "samples": (3200, 4800)}
_MOST_EXPORTS = 2
_SIGNAL = (1e-3, 1e6)  # between which some output must move with the inputs


class _NoGood(Exception):
    """Why a draft gives no case. Of several, the one that got furthest is reported."""

    def __init__(self, progress: int, reason: str) -> None:
        super().__init__(reason)
        self.progress = progress


def load_architecture(case: ArchitectureCase) -> Subject:
    """Raises SkipCase for a model that cannot be made into a case."""
    way = Way(case.id, case.route, case.variant or "float32", SIZES, case.options, case.tolerance)
    refusal = None
    for module, specs in itertools.islice(working_models(case), _MOST_EXPORTS):
        _in_precision(module, way.precision)
        try:
            if case.route.endswith("-decode"):
                return decode_calls(module.model, way)
            subject = single_calls(module, specs, way)
            with _stage(0, f"PyTorch cannot run it in {way.precision}"):
                subject.references[0].run(subject.data_sets[0].inputs) if case.variant else None
        except NothingVaries:
            raise SkipCase("none of its inputs has a size that can vary") from None
        except (TorchRefusal, _NoGood) as error:
            refusal = refusal or error
            if case.variant:  # the weights are no longer those in float32
                break
            continue
        remark = f"{type(module.model).__name__}, shrunk and with seeded weights, on {', '.join(specs)}"
        return replace(subject, remarks=[*subject.remarks, remark])
    raise SkipCase(str(refusal))


def working_models(case: ArchitectureCase) -> Iterator[tuple[Plain, Specs]]:
    """One model, with each set of inputs on which it works in float32. Raises SkipCase if there is none."""
    recipes, reasons = read_recipes(case.recipes), []
    own = recipes.exceptions_for(case.package, case.family)
    for draft in importlib.import_module(PACKAGES[case.package]).drafts(case, recipes, own):
        worked = False
        try:
            model = _built(draft, case.options.seed)
            with _stage(1, "its inputs cannot be made"):
                candidates = list(draft.inputs(model))
            reasons.append(_NoGood(1, f"no known kind of inputs fits {type(model).__name__}"))
        except _NoGood as reason:
            reasons.append(reason)
            continue
        for specs in candidates:
            module = Plain(model, list(specs), own.keywords).eval()
            try:
                _prepare(module, specs)
            except _NoGood as reason:
                reasons.append(reason)
                continue
            worked = True
            yield module, specs
        if worked:
            return
    raise SkipCase(str(max(reasons, key=lambda reason: reason.progress)))


@contextmanager
def _stage(progress: int, what: str) -> Iterator[None]:
    try:
        with quietly(), torch.no_grad():
            yield
    except (_NoGood, SkipCase, MemoryError):
        raise
    except ImportError as error:
        raise SkipCase(f"it needs a package that is not installed: {brief(error)}") from error
    except Exception as error:  # the package's own code, on settings that it was not written for
        raise _NoGood(progress, f"{what}: {brief(error.__cause__ or error)}") from error


def _built(draft: Draft, seed: int) -> Any:
    with _stage(0, "it cannot be built"), drawing(seed):
        with torch.device("meta"):
            outline = draft.build()
        count = sum(tensor.numel() for tensor in (*outline.parameters(), *outline.buffers()))
        if count > draft.most_weights:
            raise _NoGood(0, f"it has {count / 1e6:,.0f} million weights even when shrunk")
        model = draft.build().float().eval().requires_grad_(False)
        draw_weights(model)
    return model


def _prepare(module: Plain, specs: Specs) -> None:
    """Calibrates the weights. Raises _NoGood unless a pass on the model would mean something."""
    sizes = {name: pair[0] for name, pair in SIZES.items()}

    def caller(number: int) -> Callable[..., Any]:
        arrays = Inputs(specs, CaseOptions(), "its inputs").drawn(sizes, number)
        return lambda: module(*map(to_tensor, arrays))

    with _stage(2, f"PyTorch cannot run it on {', '.join(specs)}"):
        calibrate(module, caller(3))
        with seeded(1):
            generator, first = torch.get_rng_state(), caller(0)()
            draws = not torch.equal(generator, torch.get_rng_state())
        again, other = caller(0)() if draws else first, caller(1)()
    if any(output.isnan().any() for output in (*first, *other)):
        raise _NoGood(3, "its outputs hold NaN")
    if not all(map(torch.equal, first, again)):
        raise _NoGood(3, "its outputs are random, so they cannot be compared")
    if not any(_SIGNAL[0] < _distance(*pair) < _SIGNAL[1] for pair in zip(first, other, strict=False)):
        raise _NoGood(3, "its outputs are tiny, huge or constant, so a pass would say little")


def _distance(one: torch.Tensor, other: torch.Tensor) -> float:
    if one.shape != other.shape or not one.numel():
        return math.inf
    difference = (one.double() - other.double()).nan_to_num(0, 0, 0)
    return float(difference.square().mean().sqrt())


def _in_precision(module: torch.nn.Module, precision: str) -> None:
    """As transformers loads a checkpoint, which leaves the rotary frequencies in float32."""
    kept = {name: buffer for name, buffer in module.named_buffers() if "inv_freq" in name}
    module.to(getattr(torch, precision)) if precision != "float32" else None
    for name, buffer in kept.items():
        owner, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(owner), attribute, buffer)
