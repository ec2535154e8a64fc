"""Fourier transforms and their windows, and ops on text."""

from __future__ import annotations

from typing import Any

from harness.cases.generated.onnx.draw import Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import ANY, Domain

_PATTERNS = ("a.*", "[A-Z]b|t\\w+", "(a|b)( [bc])*", ".{2,6}", "", "naïve|日本.語|a😀")


@recipe("BlackmanWindow HammingWindow HannWindow")
def window(d: Draw) -> list[Value]:
    return d.call(size=d.size(3, 12), alpha=None, beta=None)


@recipe("DFT")
def dft(d: Draw) -> list[Value]:
    inverse, onesided = d.pick("form", ((0, 0), (0, 0), (1, 0), (0, 1)))
    shape = [d.size(1, 2), *d.sizes(d.size(1, 2), 2, 8), 1 if onesided else d.size(1, 2)]
    axis = d.size(1, len(shape) - 2)
    length = shape[axis] + d.size(-1, 2) if d.maybe("dft_length") else None
    usual = axis == (1 if d.graph.opset < 20 else len(shape) - 2) and d.maybe("default axis")
    return d.call(
        d.x_of(shape), dft_length=length, axis=None if usual else axis, inverse=inverse, onesided=onesided
    )


@recipe("STFT")
def stft(d: Draw) -> list[Value]:
    frame = d.size(2, 8)
    x = d.x_of([d.size(1, 2), frame + d.size(0, 12), 1])
    return d.call(
        x, frame_step=d.size(1, 4), window=d.optional("window", [frame], Domain(0, 1)), frame_length=frame
    )


@recipe("MelWeightMatrix")
def mel_weights(d: Draw) -> list[Value]:
    edges: dict[str, Any] = {
        "lower_edge_hertz": d.given(d.size(0, 90), "float32"),
        "upper_edge_hertz": d.given(3700, "float32"),
    }
    return d.call(num_mel_bins=d.size(2, 8), dft_length=d.dice.one_of((16, 32)), sample_rate=8000, **edges)


@recipe("RegexFullMatch")
def full_match(d: Draw) -> list[Value]:
    return d.call(d.x(domain=ANY), pattern=d.pick("pattern", _PATTERNS))


@recipe("StringSplit")
def split_text(d: Draw) -> list[Value]:
    delimiter, most = d.pick("delimiter", (None, " ", "o")), d.pick("maxsplit", (None, 1))
    return d.call(d.x(1, 2, ANY), delimiter=delimiter, maxsplit=most, outputs=2)
