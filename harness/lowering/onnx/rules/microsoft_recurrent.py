"""The com.microsoft layers that carry a state: linear attention and causal convolutions."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from harness.lowering.core.attention import merge_heads, per_sample, split_heads
from harness.lowering.core.control import repeat
from harness.lowering.core.creation import arange, as_tensor, full, grid
from harness.lowering.core.dims import Dim, product, smax
from harness.lowering.core.dtypes import float32, int64
from harness.lowering.core.elementwise import minimum, where
from harness.lowering.core.functions import exp, rsqrt, sigmoid, softplus
from harness.lowering.core.indexing import index_select, take, take_along
from harness.lowering.core.layout import flatten, swap_axes, unflatten, with_shape
from harness.lowering.core.ordering import search_sorted
from harness.lowering.core.reduction import reduce_max, reduce_sum
from harness.lowering.core.slicing import concat, insert, select_at, split
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx import registry
from harness.lowering.onnx.rules.convolution import causal_conv_with_state

rule = functools.partial(registry.rule, domain="com.microsoft")

_ONE_STATE = "only the last state is supported"


def _repeated(x: Tensor, heads: Dim) -> Tensor:
    """Each head of `(batch, heads, ...)` serves a run of this many in all."""
    return x if x.shape[1] == heads else index_select(x, arange(heads) / (heads // smax(x.shape[1], 1)), 1)


def _delta_rule(
    qkv: Sequence[Tensor], state: Tensor, decay: Tensor | None, rate: Tensor | None, name: str, scale: float
) -> list[Tensor]:
    """The outputs, what each step adds to the state under its key, and the last state.

    The state has a matrix of keys by values for each head. All else is `(batch, heads, time, features)`.
    """
    if name not in ("linear", "gated", "delta", "gated_delta"):
        raise Malformed(f"unknown update_rule {name!r}")
    if ("gated" in name and decay is None) or ("delta" in name and rate is None):
        raise Malformed(f"the update_rule {name!r} lacks its decay or its beta")
    batch, heads, _, width = state.shape
    shown = smax(heads, qkv[0].shape[1])
    q, k, v = (_repeated(x.to(float32), n).settled() for x, n in zip(qkv, (shown, heads, heads), strict=True))
    q = (q * (scale or rsqrt(as_tensor(q.shape[3], float32)))).settled()
    kept = exp(decay.to(float32)).settled() if decay is not None and "gated" in name else None
    rate = rate.to(float32).settled() if rate is not None and "delta" in name else None

    def step(time: Dim, outputs: Tensor, changes: Tensor, memory: Tensor) -> list[Tensor]:
        def now(x: Tensor) -> Tensor:
            return select_at(x, 2, time)

        key, change = now(k)[..., None].expand(memory.shape), now(v)
        memory = memory if kept is None else (memory * now(kept)[..., None].expand(memory.shape)).settled()
        if rate is not None:
            change = (change - reduce_sum(memory * key, 2)) * now(rate).expand(change.shape)
        memory = (memory + key * change[:, :, None].expand(memory.shape)).settled()
        y = reduce_sum(_repeated(memory, shown) * now(q)[..., None], 2)
        at = [0, 0, time, 0]
        return [insert(outputs, y[:, :, None], at), insert(changes, change[:, :, None], at), memory]

    records = [full((batch, count, q.shape[2], width), 0, float32) for count in (shown, heads)]
    return repeat(q.shape[2], [*records, state.to(float32)], step)


@rule("LinearAttention")
def linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    rate: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    state_window: int = 0,
    chunk_size: int = 64,  # a hint for another algorithm with the same result
) -> list[Tensor]:
    if state_window:
        raise Refuse(_ONE_STATE)
    q, v = split_heads(q, q_num_heads), split_heads(v, kv_num_heads)
    k = split_heads(k, k.shape[2] // q.shape[3])
    shape = (*v.shape[:2], q.shape[3], v.shape[3])
    y, _, state = _delta_rule(
        [q, k, v],
        full(shape, 0, float32) if past is None else with_shape(past, shape),
        None if decay is None else split_heads(decay, kv_num_heads),
        None if rate is None else swap_axes(rate)[..., None],
        update_rule,
        scale,
    )
    return [merge_heads(y).to(q.dtype), state.to(q.dtype if past is None else past.dtype)]


@rule("LinearAttentionGate")
def linear_attention_gate(
    a: Tensor, bias: Tensor, scale: Tensor, b: Tensor | None = None
) -> list[Tensor | None]:
    return [(scale * softplus(a.to(float32) + bias)).to(a.dtype), None if b is None else sigmoid(b)]


class _Ragged:
    """Sequences that lie one after another along axis 0, and start at these offsets."""

    def __init__(self, offsets: Tensor) -> None:
        self.offsets = offsets.to(int64).settled()
        self.lengths = (self.offsets[1:] - self.offsets[:-1]).settled()
        self.longest = smax(reduce_max(self.lengths).item(), 0)

    def padded(self, x: Tensor) -> Tensor:
        """As `(batch, time, ...)`, with zeros after each sequence."""
        batch, time, *rest = grid((self.lengths.shape[0], self.longest, *x.shape[1:]))
        return where(time < take(self.lengths, batch), take(x, take(self.offsets, batch) + time, *rest), 0)

    def packed(self, x: Tensor, count: Dim) -> Tensor:
        token, *rest = grid((count, *x.shape[2:]))
        batch = take((search_sorted(self.offsets, arange(count), right=True) - 1).settled(), token)
        return take(x, batch, token - take(self.offsets, batch), *rest)


def _first_steps(x: Tensor, count: Tensor, capacity: int) -> Tensor:
    """So many steps of each sample of `(batch, time, ...)`, for a speculative decoder to replay."""
    batch, time, *rest = grid((x.shape[0], capacity, *x.shape[2:]))
    return where(time < take(count, batch), take(x, batch, time, *rest), 0)


def _log_decay(x: Tensor, kind: str, a_log: Tensor | None, bias: Tensor | None, lowest: float) -> Tensor:
    """`x` is `(tokens, heads, features or 1)`."""
    if kind == "none":
        return x
    if kind not in ("softplus", "qwen", "sigmoid", "kda") or a_log is None:
        raise Malformed(f"gate_activation {kind!r} is unknown, or lacks a_log")
    speed = exp(a_log)[:, None]
    x = x if bias is None else x + bias.reshape((x.shape[1], bias.size // x.shape[1]))
    return -speed * softplus(x) if kind in ("softplus", "qwen") else lowest * sigmoid(speed * x)


@rule("GatedDeltaNet")
def gated_delta_net(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    offsets: Tensor | None = None,
    decay: Tensor | None = None,
    rate: Tensor | None = None,
    past: Tensor | None = None,
    a_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    captured: Tensor | None = None,
    capturing: Tensor | None = None,
    *,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    gate_activation: str = "none",
    gate_lower_bound: float = -5.0,
    beta_activation: str = "none",
    qk_l2_norm: int = 0,
    state_update_capacity: int = 0,
    chunk_size: int = 64,  # a hint for another algorithm with the same result
) -> list[Tensor]:
    """As LinearAttention, on sequences that lie one after another, and with a state of values by keys."""
    if past is None and (k is None or offsets is None):
        raise Malformed("initial_state is required for packed inputs, and without cu_seqlens")
    if k is None or v is None:
        assert past is not None
        _, heads, width, size = past.shape
        each = (q.shape[-1] - heads * width) // 2
        q, k, v = split(q, -1, [each, each, heads * width])
        q, k, v = (unflatten(x, -1, [x.shape[-1] // n, n]) for x, n in ((q, size), (k, size), (v, width)))
    lead, dtype = v.shape[:-2], v.dtype
    q, k, v = (flatten(x, 0, len(lead)).to(float32) for x in (q, k, v))
    tokens, heads, width = v.shape
    if qk_l2_norm:
        q, k = (x * rsqrt(reduce_sum(x * x, 2, keepdims=True) + 1e-12) for x in (q, k))
    if decay is not None:
        decay = decay.to(float32).reshape((tokens, heads, product(decay.shape[len(lead) + 1 :])))
        decay = _log_decay(decay, gate_activation, a_log, dt_bias, gate_lower_bound)
    if rate is not None:
        rate = rate.to(float32).reshape((tokens, heads, 1))
        rate = sigmoid(rate) if beta_activation == "sigmoid" else rate

    ragged = None if offsets is None else _Ragged(offsets)
    batch = past.shape[0] if past is not None else ragged.lengths.shape[0] if ragged else 0

    def by_head(x: Tensor) -> Tensor:
        x = ragged.padded(x.settled()) if ragged else unflatten(x, 0, [batch, tokens // smax(batch, 1)])
        return swap_axes(with_shape(x, (batch, *x.shape[1:])), 1, 2)

    shape = (batch, heads, width, q.shape[2])
    state = swap_axes(full(shape, 0, float32) if past is None else with_shape(past, shape))
    decay, rate = (None if x is None else by_head(x) for x in (decay, rate))
    q, k, v = (by_head(x) for x in (q, k, v))
    y, changes, state = _delta_rule([q, k, v], state, decay, rate, update_rule, scale)
    y = ragged.packed(swap_axes(y, 1, 2), tokens) if ragged else swap_axes(y, 1, 2)
    results = [y.reshape((*lead, heads, width)).to(dtype), swap_axes(state)]
    if captured is not None:
        count = minimum(captured, ragged.lengths if ragged else q.shape[2])
        count = count if capturing is None else where(capturing.scalar() == 0, 0, count)
        kept = exp(decay) if decay is not None and "gated" in update_rule else full((*v.shape[:3], 1), 1.0)
        steps = (_first_steps(swap_axes(x, 1, 2), count, state_update_capacity) for x in (kept, k, changes))
        results.append(concat([flatten(x, 1) for x in steps], 1))
    return results


@rule("CausalConvWithState")
def causal_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
    ndim: int = 1,
    channels_last: int = 0,
    state_window: int = 0,
    state_update_capacity: int = 0,
) -> Sequence[Tensor]:
    if ndim != 1 or state_window or state_update_capacity:
        raise Refuse("only one spatial axis is supported" if ndim != 1 else _ONE_STATE)
    if not channels_last:
        return causal_conv_with_state(x, w, bias, past, activation=activation, dilation=dilation)
    past = None if past is None else swap_axes(flatten(past, 2))
    results = causal_conv(swap_axes(flatten(x, 2)), w, bias, past, activation=activation, dilation=dilation)
    return [unflatten(swap_axes(y), 2, x.shape[2:]) for y in results]


@rule("VarlenCausalConvWithState")
def ragged_causal_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None,
    past: Tensor,
    captured: Tensor | None = None,
    *dynamic_taps: Tensor | None,
    activation: str = "none",
    dilation: int = 1,
    state_update_capacity: int = 0,
) -> list[Tensor]:
    if dynamic_taps:
        raise Refuse("kernel_delta is not supported")
    ragged = _Ragged(offsets)
    rows = swap_axes(ragged.padded(x)).settled()
    past = with_shape(past, (*rows.shape[:2], past.shape[2]))
    y, _ = causal_conv_with_state(rows, w, bias, past, activation=activation, dilation=dilation)
    state = take_along(concat([past, rows], 2), past.iota(2) + per_sample(ragged.lengths, past), 2)
    results = [ragged.packed(swap_axes(y).settled(), x.shape[0]), state]
    if captured is not None:
        results.append(
            _first_steps(swap_axes(rows), minimum(captured, ragged.lengths), state_update_capacity)
        )
    return results
