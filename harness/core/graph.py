"""A model's data flow, which is all that the search knows of it."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice


@dataclass(frozen=True)
class Node:
    """An op that triage can cut out. Constants are not nodes: they are kept with whatever reads them."""

    name: str  # stays the same as the model is cut down
    op: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    helper: bool = False  # computes with run-time sizes only, which a compiler can reason about
    inner: tuple[tuple[str, str], ...] = ()  # the name and op of each node in its bodies


class Graph:
    """Nodes and the values between them. Methods take node names, and return them in order of execution."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[str]) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.outputs = list(outputs)
        self.producer = {value: node.name for node in nodes for value in node.writes}
        self.readers: dict[str, list[str]] = defaultdict(list)
        for node in nodes:
            for value in node.reads:
                self.readers[value].append(node.name)

    def __len__(self) -> int:
        return len(self.nodes)

    def ordered(self, names: Iterable[str]) -> list[str]:
        wanted = set(names)
        return [name for name in self.nodes if name in wanted]

    def without_helpers(self, names: Iterable[str]) -> list[str]:
        return [name for name in self.ordered(names) if not self.nodes[name].helper]

    def with_helpers(self, names: Iterable[str]) -> list[str]:
        """Adds the shape arithmetic that these nodes read."""
        data = {value for node in self.nodes.values() if not node.helper for value in node.writes}
        return self.ordered(self._walk(names, stop=data))

    def ancestors(self, values: Iterable[str], stop: Collection[str] = ()) -> list[str]:
        """The nodes that compute `values`, given those in `stop`."""
        return self.ordered(self._walk((self.producer[v] for v in values if v in self.producer), stop))

    def around(self, names: Sequence[str], extra: int, *, readers: bool = False) -> list[str]:
        """These nodes, the `extra` nearest that feed them (or read them too), and the helpers of all."""
        seeds = set(names)
        others = (name for name in self._walk(names, readers=readers) if name not in seeds)
        near = islice((name for name in others if not self.nodes[name].helper), extra)
        return self.with_helpers([*names, *near])

    def boundary(self, names: Iterable[str]) -> list[str]:
        """The outputs of these nodes as a model of their own: what the rest of the graph would see."""
        kept, outputs = set(names), set(self.outputs)
        found = []
        for node in (self.nodes[name] for name in self.ordered(kept)):
            used = [value for value in node.writes if value in outputs or self.readers[value]]
            for value in used or node.writes:
                inside = [reader in kept for reader in self.readers[value]]
                if value in outputs or not any(inside) or not (all(inside) or node.helper):
                    found.append(value)
        return found

    def _walk(self, start: Iterable[str], stop: Collection[str] = (), readers: bool = False) -> Iterator[str]:
        """Breadth first, so the nearest come first."""
        waiting = deque(dict.fromkeys(start))
        seen = set(waiting)
        while waiting:
            node = self.nodes[waiting.popleft()]
            yield node.name
            near = [self.producer[v] for v in node.reads if v in self.producer and v not in stop]
            if readers:
                near += [reader for value in node.writes for reader in self.readers[value]]
            fresh = [name for name in dict.fromkeys(near) if name not in seen]
            seen.update(fresh)
            waiting += fresh
