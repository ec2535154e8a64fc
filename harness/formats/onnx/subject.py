"""From a stored ONNX case to all that the pipeline needs."""

from __future__ import annotations

from dataclasses import replace

from harness.core.case import Subject, Tolerance
from harness.core.options import CaseOptions
from harness.formats.onnx import graphs, inputs, variants
from harness.formats.onnx.decoders import as_one_call, find_decoder
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.randomness import with_property_check
from harness.formats.onnx.references import references, rejection_test


def complete(
    stored: Subject, options: CaseOptions, variant: str, override: Tolerance | None, where: str
) -> Subject:
    decoder = None if stored.data_sets or variant else find_decoder(_model(stored).proto, options)
    if decoder is None:
        return _complete(stored, options, variant, override, where)
    prompted = _complete(stored, replace(options, dims=decoder.prompt_sizes), "", override, where)
    try:
        return decoder.decoding(prompted)
    except MemoryError:
        raise
    except Exception as error:  # onnxruntime has exception types of its own
        return as_one_call(_complete(stored, options, "", override, where), error)


def _complete(
    stored: Subject, options: CaseOptions, variant: str, override: Tolerance | None, where: str
) -> Subject:
    given = _model(stored)
    data_sets, advice = inputs.data_sets(given.proto, stored.data_sets, options, where, rejection_test(given))
    subject = replace(stored, data_sets=data_sets)
    if variant:
        subject = variants.derive(subject, _model(subject), variant)
    model = _model(subject)
    subject = replace(
        subject,
        ops=sorted({graphs.op_name(node) for node in graphs.all_nodes(model.proto)}),
        opsets=graphs.opsets(model.proto),
        references=subject.references or references(model, advice),
    )
    return with_property_check(subject, model, override or subject.tolerance)


def _model(subject: Subject) -> OnnxModel:
    assert isinstance(subject.model, OnnxModel)
    return subject.model
