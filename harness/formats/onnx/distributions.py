"""Whether numbers could have been drawn from a distribution. Each returns what is wrong, or None."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

# The most that one test fails on a right implementation.
FALSE_ALARM = 1e-6


def implausible_count(hits: int, trials: int, chance: float, tests: int = 1) -> bool:
    """Whether `hits` in `trials` is too unlikely at this `chance`.

    It uses the Chernoff bound, which also holds where `chance` is the mean of unequal chances.
    """
    surprise = 0.0
    for seen, expected in ((hits, trials * chance), (trials - hits, trials * (1 - chance))):
        if seen and expected <= 0:
            return True
        surprise += seen * math.log(seen / expected) if seen else 0.0
    return surprise > math.log(2 * tests / FALSE_ALARM)


def check_coin_flips(flips: np.ndarray, chances: np.ndarray) -> str | None:
    chances = np.clip(np.broadcast_to(chances, flips.shape), 0, 1)
    if not np.isin(flips, (0, 1)).all():
        return "holds values other than 0 and 1"
    groups = [chances == 0, chances == 1, chances < 0.5, chances >= 0.5, np.ones(flips.shape, bool)]
    for group in groups:
        hits, trials = int(flips[group].sum()), int(group.sum())
        if trials and implausible_count(hits, trials, float(chances[group].mean()), len(groups)):
            return f"has {hits} ones in {trials} elements, where about {chances[group].sum():.3g} are due"
    return None


def check_continuous(draws: np.ndarray, cdf: Callable[[np.ndarray], np.ndarray], slack: float) -> str | None:
    """Tests draws against a CDF by the Dvoretzky-Kiefer-Wolfowitz bound.

    `slack` allows for rounding to the element type.
    """
    if not np.isfinite(draws).all():
        return "holds NaN or an infinity"
    if draws.size >= 4 and (draws == draws.flat[0]).all():
        return "is one value repeated"
    if draws.size == 0:
        return None
    levels = cdf(np.sort(draws, axis=None))
    steps = np.arange(draws.size + 1) / draws.size
    distance = max((levels - steps[:-1]).max(), (steps[1:] - levels).max())
    limit = math.sqrt(math.log(2 / FALSE_ALARM) / (2 * draws.size)) + slack
    return (
        f"is off its distribution by {distance:.3g}, over the limit {limit:.3g}" if distance > limit else None
    )


def check_uniform(draws: np.ndarray, low: float, high: float, eps: float) -> str | None:
    margin = eps * max(abs(low), abs(high))
    if ((draws < low - margin) | (draws > high + margin)).any():
        return f"has values outside [{low:g}, {high:g}]"
    if low == high:
        return None if np.isfinite(draws).all() else "holds NaN"
    return check_continuous(draws, lambda x: (x - low) / (high - low), margin / (high - low))


def check_normal(draws: np.ndarray, mean: float, scale: float, eps: float) -> str | None:
    margin = eps * (abs(mean) + scale)
    if not (np.abs(draws - mean) <= 8 * scale + margin).all():
        return f"has values that are NaN or more than 8 standard deviations from {mean:g}"
    if scale == 0:
        return None
    erf = np.vectorize(math.erf, otypes=[float])
    return check_continuous(draws, lambda x: 0.5 + erf((x - mean) / scale / math.sqrt(2)) / 2, margin / scale)


def check_classes(draws: np.ndarray, logits: np.ndarray) -> str | None:
    if ((draws < 0) | (draws >= logits.shape[1])).any():
        return f"has classes outside [0, {logits.shape[1]})"
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances = weights / weights.sum(axis=1, keepdims=True)
    counts = np.array([np.bincount(row.astype(int), minlength=logits.shape[1]) for row in draws])
    rows = [(count, chance, draws.shape[1]) for count, chance in zip(counts, chances, strict=True)]
    for count, chance, trials in (*rows, (counts.sum(0), chances.mean(0), draws.size)):
        for index, hits in enumerate(count):
            if implausible_count(int(hits), trials, float(chance[index]), 2 * logits.size):
                return (
                    f"draws class {index} {hits} times in {trials}, where its chance is {chance[index]:.3g}"
                )
    return None


def check_like(draws: np.ndarray, samples: Sequence[np.ndarray]) -> str | None:
    """Whether an output of unknown distribution could be one more of the reference's `samples`."""
    stack = np.stack([sample.ravel() for sample in samples])
    draws, finite = draws.ravel(), np.isfinite(stack).all(axis=0)
    if not np.isfinite(draws[finite]).all():
        return "holds NaN or an infinity where no draw of the reference does"
    if not finite.any():
        return None if not np.isfinite(draws).all() or draws.size == 0 else "is finite, unlike the reference"
    # Half of the samples locate each element, and the others show how far from there a draw lies.
    half = len(stack) // 2
    centre, others = stack[:half, finite].mean(axis=0), np.vstack([stack[half:, finite], draws[finite]])
    measures = {
        "mean": others.mean(axis=1),
        "spread": others.std(axis=1),
        "distance from the average draw": np.abs(others - centre).mean(axis=1),
    }
    for name, values in measures.items():
        usual, seen = values[:-1], values[-1]
        if abs(seen - usual.mean()) > 7 * usual.std() + 1e-3 * np.abs(centre).mean():
            return (
                f"has a {name} of {seen:.4g}, and the reference's is {usual.mean():.4g} ± {usual.std():.2g}"
            )
    return None
