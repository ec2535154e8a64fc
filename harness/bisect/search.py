"""The two searches: for the first bad item of a sequence, and for the fewest items that are bad together."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from harness.bisect.trials import Answer


def first_bad(count: int, ask: Callable[[int], Answer]) -> range:
    """Binary search for the first bad one of `count` items, given that the last is bad.

    It returns the range of candidates, which has several if the items before them had to be skipped.
    """
    good, bad, skipped = -1, count - 1, set[int]()
    while open_items := [index for index in range(good + 1, bad) if index not in skipped]:
        middle = min(open_items, key=lambda index: abs(2 * index - good - bad))
        answer = ask(middle)
        if answer == Answer.SKIP:
            skipped.add(middle)
        good, bad = (
            (middle, bad) if answer == Answer.GOOD else (good, middle if answer == Answer.BAD else bad)
        )
    return range(good + 1, bad + 1)


def fewest(items: Sequence[str], is_bad: Callable[[list[str]], bool]) -> list[str]:
    """A subset of `items` that is still bad, and from which no single item can be removed.

    The whole must be bad, and the empty set good. `is_bad` is called at most once for a subset, with its
    items in their original order.
    """
    known = {frozenset(items): True, frozenset[str](): False}

    def bad(subset: Sequence[str]) -> bool:
        if (key := frozenset(subset)) not in known:
            known[key] = is_bad([item for item in items if item in key])
        return known[key]

    best = _needed(list(items), bad)
    # Another fault may need fewer. It then lacks one of these, and shows without that one.
    for left_out in list(best):
        rest = [item for item in items if item != left_out]
        if len(best) > 1 and bad(rest):
            best = min(best, _needed(rest, bad), key=len)
    return [item for item in items if item in best]


def _needed(items: list[str], bad: Callable[[Sequence[str]], bool]) -> list[str]:
    """Finds the last item that the failure needs by halving, and repeats that on the items before it."""
    needed: list[str] = []
    while not bad(needed):
        good, enough = 0, len(items)
        while enough - good > 1:
            middle = (good + enough) // 2
            good, enough = (good, middle) if bad([*needed, *items[:middle]]) else (middle, enough)
        needed.append(items[enough - 1])
        items = items[: enough - 1]
    # An item that another one undoes can mislead the halving.
    while spare := next((item for item in needed if bad([other for other in needed if other != item])), None):
        needed.remove(spare)
    return needed
