"""A model with one set of inputs, and the ways to make a smaller one from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from harness.core.case import Case, Data
from harness.core.graph import Graph

Shape: TypeAlias = tuple[int, ...]

SMALL_CONSTANT = 16  # elements; anything larger is a weight, and is elided in a bug report
MAX_RANK = 8  # an integer vector up to this long may be a shape or a list of axes


@dataclass(frozen=True)
class Crop:
    """New shapes for some inputs and weights."""

    shapes: Mapping[str, Shape]
    # A wrong output's shape and its worst element. A tensor of that shape keeps that element.
    anchors: Mapping[Shape, Shape] = field(default_factory=dict)

    def window(self, name: str, old: Shape) -> tuple[slice, ...]:
        anchor = self.anchors.get(old, (0,) * len(old))
        new = self.shapes.get(name, old)
        starts = [max(0, index + 1 - size) for index, size in zip(anchor, new, strict=True)]
        return tuple(slice(start, start + size) for start, size in zip(starts, new, strict=True))

    def sizes(self, old: Mapping[str, Shape]) -> dict[int, int]:
        """Each size that changes, with what it becomes."""
        pairs = (pair for name, new in self.shapes.items() for pair in zip(old[name], new, strict=True))
        return {before: after for before, after in pairs if before != after}


class Specimen(ABC):
    """An immutable model with one data set. Methods that derive another return None if they cannot."""

    @property
    @abstractmethod
    def graph(self) -> Graph: ...

    @property
    def runnable(self) -> bool:
        """Whether its right outputs are known. If not, it can only be compiled."""
        return True

    @abstractmethod
    def key(self) -> str:
        """Equal for two specimens on which a check would give the same."""

    @abstractmethod
    def case(self) -> Case | None: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Writes the case in a form that `harness run` takes."""

    @abstractmethod
    def ops(self) -> list[str]:
        """Each op type once, in order."""

    @abstractmethod
    def describe(self, value: str) -> str:
        """A value's type, such as `float32[n,3]`, or nothing."""

    @abstractmethod
    def cut(
        self, keep: Sequence[str], outputs: Sequence[str], refed: Collection[str] = ()
    ) -> Specimen | None:
        """These nodes alone, with the reference's values on the cut edges.

        The outputs in `refed` are cut edges too: their readers get the reference's value.
        """

    @abstractmethod
    def opened(self) -> Iterator[tuple[str, Specimen | None]]:
        """Models in which the nodes of a body or a function stand in the main graph, each with a label."""

    @abstractmethod
    def frozen(self) -> Specimen | None:
        """With no dynamic dimensions."""

    @abstractmethod
    def weights_as_inputs(self) -> Specimen | None: ...

    @abstractmethod
    def shapes(self) -> dict[str, Shape]:
        """Of the inputs and weights that can be cropped."""

    @abstractmethod
    def cropped(self, crop: Crop) -> Specimen | None:
        """None if the reference rejects these shapes."""

    def inner_nodes(self) -> list[str]:
        """The nodes in bodies that `without_inner` can take out."""
        return []

    def without_inner(self, names: Collection[str]) -> Specimen | None:
        return None

    def node_named(self, name: str) -> str | None:
        """The node that a diagnostic means by this name."""
        nodes = self.graph.nodes.values()
        return next((node.name for node in nodes if name == node.name or name in dict(node.inner)), None)

    def opinions(self) -> dict[str, list[Data]]:
        """The outputs that each reference gives for it, by the reference's name."""
        return {}

    def reference(self) -> str:
        """What computes the expected outputs that are stored with it, if any are."""
        return ""
