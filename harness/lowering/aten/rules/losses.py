"""The losses and loss gradients for which PyTorch has no decomposition."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.lowering.aten.registry import aten, rule
from harness.lowering.core.control import repeat
from harness.lowering.core.creation import full, grid, vector
from harness.lowering.core.dims import Dim, nonnegative
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import maximum, where
from harness.lowering.core.functions import exp, log, log_add_exp
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import flatten
from harness.lowering.core.ordering import cumulate
from harness.lowering.core.reduction import mean, reduce_max, reduce_min, reduce_sum
from harness.lowering.core.slicing import insert
from harness.lowering.core.tensor import Tensor

_NONE, _MEAN, _SUM = range(3)

Lengths = Tensor | Sequence[Dim]


def _rows(x: Tensor) -> Tensor:
    return x if x.rank == 2 else x.reshape((1, x.size))


def _shared_out(grad: Tensor, slopes: Tensor, reduction: int) -> Tensor:
    """A margin loss is a mean over classes, and perhaps over samples."""
    return (
        slopes
        * take(flatten(grad), slopes.iota(0))
        / (slopes.size if reduction == _MEAN else slopes.shape[1])
    )


@rule(aten.multi_margin_loss_backward)
def multi_margin_backward(
    grad: Tensor, x: Tensor, target: Tensor, p: int, margin: float, weight: Tensor | None, reduction: int
) -> Tensor:
    scores = _rows(x)
    sample, column = grid(scores.shape)
    right = take(flatten(target), sample)
    excess = margin - take(scores, sample, right) + scores
    slopes = where((excess > 0) & (column != right), 2 * excess if p == 2 else 1, full((), 0, x.dtype))
    slopes = slopes if weight is None else slopes * take(weight, right)
    slopes = where(column == right, -reduce_sum(slopes, 1, keepdims=True), slopes)
    return _shared_out(grad, slopes, reduction).reshape(x.shape)


@rule(aten.multilabel_margin_loss_backward)
def multilabel_margin_backward(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, is_target: Tensor
) -> Tensor:
    scores, target = _rows(x), _rows(target)
    count = reduce_min(where(target < 0, target.iota(1), target.shape[1]), 1)
    sample, column, slot, other = grid([*scores.shape, scores.shape[1], scores.shape[1]])
    right = take(target, sample, slot)
    violated = (slot < take(count, sample)) & (take(_rows(is_target), sample, other) == 0)
    violated &= 1 - take(scores, sample, right) + take(scores, sample, other) > 0
    signs = (column == other).to(x.dtype) - (column == right).to(x.dtype)
    return _shared_out(grad, reduce_sum(where(violated, signs, 0), [2, 3]), reduction).reshape(x.shape)


@dataclass(frozen=True)
class _Alignments:
    """CTC's paths through each target, which has blanks around its labels."""

    log_probs: Tensor  # [time, sample, class]
    labels: Tensor  # [sample, state]
    times: Tensor
    lengths: Tensor

    @staticmethod
    def of(log_probs: Tensor, targets: Tensor, times: Lengths, lengths: Lengths, blank: int) -> _Alignments:
        times, lengths = (
            flatten(x).to(int64) if isinstance(x, Tensor) else vector(x) for x in (times, lengths)
        )
        sample, state = grid([log_probs.shape[1], 2 * nonnegative(reduce_max(lengths).item()) + 1])
        if targets.rank == 2:
            label = take(targets, sample, state >> 1)
        else:
            label = take(targets, take(cumulate(lengths, 0) - lengths, sample) + (state >> 1))
        labels = where((state & 1) == 0, blank, label.to(int64)).settled()
        return _Alignments(log_probs.widened().settled(), labels, times.settled(), lengths.settled())

    def sums(self, *, backwards: bool = False) -> Tensor:
        """`[sample, time, state]`: the log-probability of all paths up to there, or from there on."""
        (samples, states), steps, way = self.labels.shape, self.log_probs.shape[0], -1 if backwards else 1
        sample, _, state = grid([samples, 1, states])
        last, times, label = (
            2 * take(self.lengths, sample),
            take(self.times, sample),
            take(self.labels, sample, state),
        )

        def step(done: Dim, table: Tensor) -> list[Tensor]:
            time = nonnegative(steps - 1 - done) if backwards else done

            def earlier(back: int) -> Tensor:
                source = state - way * back
                return where(
                    (source >= 0) & (source <= last), take(table, sample, time - way, source), -math.inf
                )

            skipped = where(take(self.labels, sample, state - 2 * way) != label, earlier(2), -math.inf)
            peak = maximum(maximum(earlier(0), earlier(1)), skipped)
            peak = where(peak == -math.inf, 0, peak)
            total = log(exp(earlier(0) - peak) + exp(earlier(1) - peak) + exp(skipped - peak)) + peak
            opens, entry = (times - 1 == time, last - state) if backwards else (times * 0 == time, state)
            total = where(opens, where(entry < 2, 0.0, -math.inf), total) + take(
                self.log_probs, time, sample, label
            )
            return [insert(table, where((times > time) & (state <= last), total, -math.inf), [0, time, 0])]

        return repeat(steps, [full([samples, steps, states], -math.inf, self.log_probs.dtype)], step)[0]


@rule(aten._ctc_loss)
def ctc_paths(
    log_probs: Tensor, targets: Tensor, times: Lengths, lengths: Lengths, blank: int, _zero_infinity: bool
) -> list[Tensor]:
    paths = _Alignments.of(log_probs, targets, times, lengths, blank)
    forward, [sample] = paths.sums(), grid(paths.labels.shape[:1])
    end, length = take(paths.times, sample) - 1, take(paths.lengths, sample)
    on_label = where(length > 0, take(forward, sample, end, 2 * length - 1), -math.inf)
    total = log_add_exp(take(forward, sample, end, 2 * length), on_label)
    return [-where((end < 0) & (length == 0), 0, total), forward]


@rule(aten.ctc_loss)
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    times: Lengths,
    lengths: Lengths,
    blank: int,
    reduction: int,
    zero_infinity: bool,
) -> Tensor:
    batched = log_probs if log_probs.rank == 3 else log_probs[:, None]
    losses = ctc_paths(batched, targets, times, lengths, blank, zero_infinity)[0]
    losses = where(losses == math.inf, 0, losses) if zero_infinity else losses
    if reduction == _MEAN:
        return mean(losses / maximum(flatten(lengths) if isinstance(lengths, Tensor) else vector(lengths), 1))
    return reduce_sum(losses) if reduction == _SUM or log_probs.rank == 2 else losses


@rule(aten._ctc_loss_backward)
def ctc_backward(
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    times: Lengths,
    lengths: Lengths,
    losses: Tensor,
    forward: Tensor,
    blank: int,
    zero_infinity: bool,
) -> Tensor:
    """As PyTorch's, it is the gradient by the logits under the log-softmax."""
    paths = _Alignments.of(log_probs, targets, times, lengths, blank)
    time, sample, label, state = grid([*log_probs.shape, paths.labels.shape[1]])
    through = take(forward, sample, time, state) + take(paths.sums(backwards=True), sample, time, state)
    share = exp(through + take(losses, sample) - log_probs[..., None])
    slopes = exp(log_probs) - reduce_sum(where(take(paths.labels, sample, state) == label, share, 0), 3)
    time, sample, _ = grid(log_probs.shape)
    counts = time < take(paths.times, sample)
    counts = counts & (take(losses, sample) != math.inf) if zero_infinity else counts
    return where(counts, slopes * take(grad, sample), 0)
