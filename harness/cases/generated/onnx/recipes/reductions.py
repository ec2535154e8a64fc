"""Ops that work along axes."""

from __future__ import annotations

from harness.cases.generated.onnx.draw import Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import ANY, POSITIVE, USUAL, WEIGHTS, Domain, kind_of

_DOMAINS = {"ReduceMax": ANY, "ReduceMin": ANY, "ReduceLogSum": POSITIVE}
_EQUATIONS = """
    ij,jk->ik bij,bjk->bik ij->ji ii->i ii ij-> i,i i,j->ij ij,ij->i ...ij,...jk->...ik bhid,bhjd->bhij
    ij,kj ijk->kj ij,jk,kl->il ...ii->...i bij,j->bi
"""


def _factors(d: Draw) -> Domain:
    return Domain(0.5, 1.5) if kind_of(d.dtype) == "float" else Domain(1, 2)


@recipe(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare"""
)
def reduce(d: Draw) -> list[Value]:
    x = d.x(domain=_factors(d) if d.op == "ReduceProd" else _DOMAINS.get(d.op, USUAL))
    return d.call(x, axes=d.axes(x.rank) if x.rank and d.pick("axes", (1, 1, 0)) else None)


@recipe("ArgMax ArgMin Hardmax")
def arg(d: Draw) -> list[Value]:
    return d.call(d.x(1, domain=ANY))


@recipe("LogSoftmax LpNormalization Softmax")
def along_an_axis(d: Draw) -> list[Value]:
    return d.call(d.x(1))


@recipe("CumProd CumSum")
def cumulative(d: Draw) -> list[Value]:
    x = d.x(1, domain=_factors(d) if d.op == "CumProd" else USUAL)
    return d.call(x, axis=d.signed(d.size(0, x.rank - 1), x.rank))


@recipe("TopK")
def top_k(d: Draw) -> list[Value]:
    """Sorted, as the order is open otherwise."""
    x = d.x(1, domain=ANY)
    k = d.size(1, max(1, x.shape[d.axis(x.rank)]))
    return d.call(x, K=[k], k=k, sorted=None, outputs=2)


@recipe("Unique")
def unique(d: Draw) -> list[Value]:
    x = d.x(1, 3)
    return d.call(x, outputs=d.size(1, 4), **({} if d.maybe("axis") else {"axis": None}))


@recipe("MatMul")
def matmul(d: Draw) -> list[Value]:
    x = d.x(1)
    batch = [1 if d.dice.chance(0.3) else size for size in x.shape[:-2]][d.size(0, max(x.rank - 2, 0)) :]
    columns = d.dice.one_of((1, 2, 3, 4, 8, 9))
    shape = [x.shape[-1]] if d.pick("vector", (0, 0, 0, 1)) else [*batch, x.shape[-1], columns]
    return d.call(x, d.tensor(shape, WEIGHTS))


@recipe("Gemm")
def gemm(d: Draw) -> list[Value]:
    a, columns = d.x(2, 2), d.size(1, 9)
    rows, inner = a.shape[:: -1 if d.choice("transA") else 1]
    b = d.tensor([inner, columns][:: -1 if d.choice("transB") else 1], WEIGHTS)
    return d.call(a, b, d.beside((rows, columns), grow=False) if d.graph.opset < 11 or d.maybe("C") else None)


@recipe("Einsum")
def einsum(d: Draw) -> list[Value]:
    equation = d.pick("equation", _EQUATIONS.split())
    sizes = {letter: d.size(1, 4) for letter in sorted(set(equation))}
    terms = equation.partition("->")[0].replace("...", ".").split(",")
    first, *others = ([sizes[letter] for letter in term] for term in terms)
    return d.call(d.x_of(first), *(d.tensor(shape, WEIGHTS) for shape in others), equation=equation)


@recipe("Det")
def determinant(d: Draw) -> list[Value]:
    return d.call(d.x_of([*d.sizes(d.pick("batches", (0, 1, 2)), 1, 3), *[d.size(1, 4)] * 2], WEIGHTS))


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d: Draw) -> list[Value]:
    x = d.x(2)
    labels = d.given(d.indices([x.shape[0], *x.shape[2:]], x.shape[1], signed=False), d.type_of(1))
    weights = d.optional("weights", [x.shape[1]], POSITIVE)
    ignored = d.size(0, x.shape[1]) if d.maybe("ignore_index") else None
    return d.call(x, labels, weights, ignore_index=ignored, outputs=d.size(1, len(d.schema.outputs)))
