"""DequantizePacked: the block formats of GGUF, each as a function of an element's index in its block."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from harness.lowering.core.builder import current
from harness.lowering.core.casts import bitcast
from harness.lowering.core.creation import constant, grid
from harness.lowering.core.dims import equal
from harness.lowering.core.dtypes import (
    float4_e2m1fn,
    float8_e4m3fn,
    float16,
    float32,
    int8,
    int32,
    int64,
    uint4,
    uint8,
    uint16,
)
from harness.lowering.core.elementwise import where
from harness.lowering.core.floats import ldexp
from harness.lowering.core.indexing import take
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx.protos import code_of, dtype_of
from harness.lowering.onnx.registry import rule

_FLOAT = code_of(float32)
_IQ4_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)


@dataclass(frozen=True)
class Block:
    """Reads the block that each element belongs to. Offsets are in bytes, and integers come as int64."""

    payload: Tensor
    start: Tensor

    def byte(self, offset: Tensor | int) -> Tensor:
        return take(self.payload, self.start + offset).to(int64)

    def signed(self, offset: Tensor) -> Tensor:
        return self.byte(offset).to(int8)

    def word(self, offset: Tensor | int, size: int = 2) -> Tensor:
        return functools.reduce(Tensor.__or__, (self.byte(offset + k) << 8 * k for k in range(size)))

    def half(self, offset: int) -> Tensor:
        return bitcast(self.word(offset).to(uint16), float16).to(float32)

    def code(self, offset: Tensor | int, i: Tensor, bits: int, run: int = 1) -> Tensor:
        """Code `i`, where codes fill the lowest bits of `run` bytes, then their next bits, and so on."""
        plane = i / run * bits
        return self.byte((plane >> 3) * run + (i & run - 1) + offset) >> (plane & 7) & 2**bits - 1


Decoder = Callable[[Block, Tensor], Tensor]
_FORMATS: dict[str, tuple[int, int, Decoder]] = {}


def _format(name: str, elements: int, size: int) -> Callable[[Decoder], Decoder]:
    def register(decoder: Decoder) -> Decoder:
        _FORMATS[f"gguf:{name}"] = (elements, size, decoder)
        return decoder

    return register


def _level(code: Tensor) -> Tensor:
    return take(constant(_IQ4_LEVELS, float32), code)


def _fp4(code: Tensor) -> Tensor:
    """It has no negative zero here."""
    return bitcast(where(code == 8, 0, code).to(uint4), float4_e2m1fn).to(float32)


_format("q1_0", 128, 18)(lambda b, i: b.half(0) * (2 * b.code(2, i, 1) - 1))
_format("q2_0", 64, 18)(lambda b, i: b.half(0) * (b.code(2, i, 2) - 1))
_format("q4_0", 32, 18)(lambda b, i: b.half(0) * (b.code(2, i, 4, 16) - 8))
_format("q4_1", 32, 20)(lambda b, i: b.half(0) * b.code(4, i, 4, 16) + b.half(2))
_format("q5_0", 32, 22)(lambda b, i: b.half(0) * (b.code(6, i, 4, 16) + 16 * b.code(2, i, 1) - 16))
_format("q5_1", 32, 24)(lambda b, i: b.half(0) * (b.code(8, i, 4, 16) + 16 * b.code(4, i, 1)) + b.half(2))
_format("q8_0", 32, 34)(lambda b, i: b.half(0) * b.signed(2 + i))
_format("q8_1", 32, 36)(lambda b, i: b.half(0) * b.signed(4 + i))
_format("q8_k", 256, 292)(lambda b, i: bitcast(b.word(0, 4).to(int32), float32) * b.signed(4 + i))
_format("tq2_0", 256, 66)(lambda b, i: b.half(64) * (b.code(0, i, 2, 32) - 1))
_format("iq4_nl", 32, 18)(lambda b, i: b.half(0) * _level(b.code(2, i, 4, 16)))
_format("mxfp4", 32, 17)(lambda b, i: ldexp(_fp4(b.code(1, i, 4, 16)), b.byte(0) - 127))


@_format("nvfp4", 64, 36)
def _nvfp4(b: Block, i: Tensor) -> Tensor:
    code = b.byte(i >> 4)
    scale = bitcast((code & 127).to(uint8), float8_e4m3fn).to(float32)
    return where(code == 127, 0, where(code == 255, 480, scale)) * _fp4(b.code(4, i, 4, 8))


@_format("q2_k", 256, 84)
def _q2_k(b: Block, i: Tensor) -> Tensor:
    scales = b.byte(i >> 4)
    return b.half(80) * (scales & 15) * b.code(16, i, 2, 32) - b.half(82) * (scales >> 4)


@_format("q3_k", 256, 110)
def _q3_k(b: Block, i: Tensor) -> Tensor:
    scale = b.code(96, i >> 4, 4, 8) + 16 * b.code(104, i >> 4, 2, 4) - 32
    return b.half(108) * scale * (b.code(32, i, 2, 32) + 4 * b.code(0, i, 1, 32) - 4)


def _with_six_bit_scales(b: Block, group: Tensor, code: Tensor) -> Tensor:
    """The last four scales and minima have their top bits in the bytes of the first four."""
    scale, least, shared = (b.byte(offset + (group & 3)) for offset in (4, 8, 12))
    scale = where(group < 4, scale & 63, scale >> 6 << 4 | shared & 15)
    least = where(group < 4, least & 63, least >> 6 << 4 | shared >> 4)
    return b.half(0) * scale * code - b.half(2) * least


@_format("q4_k", 256, 144)
def _q4_k(b: Block, i: Tensor) -> Tensor:
    return _with_six_bit_scales(b, i >> 5, b.code(16, i, 4, 32))


@_format("q5_k", 256, 176)
def _q5_k(b: Block, i: Tensor) -> Tensor:
    return _with_six_bit_scales(b, i >> 5, b.code(48, i, 4, 32) + 16 * b.code(16, i, 1, 32))


@_format("q6_k", 256, 210)
def _q6_k(b: Block, i: Tensor) -> Tensor:
    return b.half(208) * b.signed(192 + (i >> 4)) * (b.code(0, i, 4, 64) + 16 * b.code(128, i, 2, 32) - 32)


@_format("iq4_xs", 256, 136)
def _iq4_xs(b: Block, i: Tensor) -> Tensor:
    scale = b.code(4, i >> 5, 4) + 16 * b.code(2, i >> 5, 2) - 32
    return b.half(0) * scale * _level(b.code(8, i, 4, 16))


@_format("tq1_0", 256, 54)
def _tq1_0(b: Block, i: Tensor) -> Tensor:
    """A byte is a fraction in base 3. Runs of 32, 16 and 4 bytes hold 160, 80 and 16 digits."""
    offset = where(i < 160, i & 31, where(i < 240, 32 + (i & 15), 48 + (i & 3)))
    place = where(i < 160, i >> 5, where(i < 240, i - 160 >> 4, i - 240 >> 2))
    fraction = b.byte(offset) * take(constant([1, 3, 9, 27, 81]), place) & 255
    return b.half(52) * ((fraction * 3 >> 8) - 1)


@functools.cache
def _codebook(name: str) -> np.ndarray:
    """The standard's tables of several thousand entries, which the onnx package ships as packed indices."""
    try:
        books = importlib.import_module("onnx.reference.ops._gguf_codebooks").CODEBOOKS
        width, levels, bits, digits = books[f"{name}_grid"]
    except (ImportError, AttributeError, KeyError, ValueError):
        raise Refuse(f"the installed onnx package does not have the {name} codebook") from None
    stream = np.unpackbits(np.frombuffer(bytes.fromhex(digits), np.uint8), bitorder="little")
    return np.array(levels, np.float32)[stream.reshape(-1, width, bits) @ (1 << np.arange(bits))]


def _entry(name: str, row: Tensor, i: Tensor) -> Tensor:
    book = _codebook(name)
    return take(constant(book), row, i & book.shape[1] - 1)


def _sign_with_parity(signs: Tensor, i: Tensor) -> Tensor:
    """Seven bits give eight signs, of which an even number are negative."""
    parity = signs & 127
    for distance in (4, 2, 1):
        parity ^= parity >> distance
    return 1 - 2 * (where(i & 7 == 7, parity, signs >> (i & 7)) & 1)


def _scaled_by_word(d: Tensor, word: Tensor, i: Tensor) -> Tensor:
    """32 bits hold the signs of 32 elements, and their scale."""
    return d * (0.5 + (word >> 28)) * _sign_with_parity(word >> 7 * (i >> 3 & 3), i)


@_format("iq2_xxs", 256, 66)
def _iq2_xxs(b: Block, i: Tensor) -> Tensor:
    group = 8 * (i >> 5)
    row = b.byte(2 + group + (i >> 3 & 3))
    return _scaled_by_word(b.half(0), b.word(6 + group, 4), i) / 4 * _entry("iq2xxs", row, i)


@_format("iq3_xxs", 256, 98)
def _iq3_xxs(b: Block, i: Tensor) -> Tensor:
    row = b.byte(2 + (i >> 2))
    return _scaled_by_word(b.half(0), b.word(66 + 4 * (i >> 5), 4), i) / 2 * _entry("iq3xxs", row, i)


@_format("iq2_xs", 256, 74)
def _iq2_xs(b: Block, i: Tensor) -> Tensor:
    word, scale = b.word(2 + 2 * (i >> 3)), b.half(0) * (0.5 + b.code(66, i >> 4, 4)) / 4
    return scale * _entry("iq2xs", word & 511, i) * _sign_with_parity(word >> 9, i)


@_format("iq2_s", 256, 82)
def _iq2_s(b: Block, i: Tensor) -> Tensor:
    row, scale = b.byte(2 + (i >> 3)) + 256 * b.code(66, i >> 3, 2), 0.5 + b.code(74, i >> 4, 4)
    return b.half(0) * scale / 4 * _entry("iq2s", row, i) * (1 - 2 * b.code(34, i, 1))


@_format("iq3_s", 256, 110)
def _iq3_s(b: Block, i: Tensor) -> Tensor:
    row, scale = b.byte(2 + (i >> 2)) + 256 * b.code(66, i >> 2, 1), 1 + 2 * b.code(106, i >> 5, 4)
    return b.half(0) * scale * _entry("iq3s", row, i) * (1 - 2 * b.code(74, i, 1))


def _ternary(d: Tensor, scale: Tensor, row: Tensor, lowered: Tensor, i: Tensor) -> Tensor:
    return d * (2 * (scale & 7) + 1) * (_entry("iq1s", row, i) + where(lowered != 0, -0.125, 0.125))


@_format("iq1_s", 256, 50)
def _iq1_s(b: Block, i: Tensor) -> Tensor:
    word = b.word(34 + 2 * (i >> 5))
    row = b.byte(2 + (i >> 3)) + 256 * (word >> 3 * (i >> 3 & 3) & 7)
    return _ternary(b.half(0), word >> 12, row, word >> 15, i)


@_format("iq1_m", 256, 56)
def _iq1_m(b: Block, i: Tensor) -> Tensor:
    """The block's own scale lies in the top four bits of each of the four words of scales."""
    bits = functools.reduce(Tensor.__or__, (b.byte(49 + 2 * k) >> 4 << 4 * k for k in range(4)))
    high, scale = b.code(32, i >> 3, 4), b.word(48 + 2 * (i >> 6)) >> 3 * (i >> 4 & 3)
    d = bitcast(bits.to(uint16), float16).to(float32)
    return _ternary(d, scale, b.byte(i >> 3) + 256 * (high & 7), high >> 3, i)


@rule("DequantizePacked")
def dequantize_packed(x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = _FLOAT) -> Tensor:
    if format not in _FORMATS:
        raise Refuse(f"the format {format!r} is not known")
    elements, size, decoder = _FORMATS[format]
    if not shape or shape[-1] % elements:
        raise Malformed(f"the last axis of shape {list(shape)} does not hold whole blocks of {elements}")
    blocks = math.prod(shape) // elements
    current().require(equal(x.size, blocks * size), f"{format} needs {blocks * size} bytes for this shape")
    block, i = grid([blocks, elements])
    return decoder(Block(x, block * size), i).to(dtype_of(output_dtype)).reshape(shape)
