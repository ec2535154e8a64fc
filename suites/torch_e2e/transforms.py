"""`vmap` and `jvp`, and what PyTorch builds on `vmap`: `associative_scan` and `flex_attention`."""

import torch
from torch._higher_order_ops import associative_scan
from torch.export import Dim
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

from harness.cases.torch import case


@case(torch.randn(4, 5), torch.randn(5, 3))
def vmap_nested(x, y):
    def pair(row, column):
        product = row * column
        return product.sum() * product.amax() + product.cumsum(0)

    return torch.vmap(torch.vmap(pair, (None, 0)), (0, None))(x, y.T)


@case(torch.randn(4, 5), torch.randint(5, (4, 2)), dynamic_shapes=[{0: Dim.AUTO}, {0: Dim.AUTO}])
def vmap_dynamic_batch(x, picks):
    return torch.vmap(lambda row, pick: row.softmax(0)[pick] * row[:2])(x, picks)


@case(torch.randn(3, 4), torch.randn(3, 4))
def jvp(x, tangent):
    return torch.func.jvp(lambda a: (a.sin() * a) @ a.T, (x,), (tangent,))


@case(torch.rand(3, 7), torch.randn(3, 7))
def associative_scan_linear_recurrence(decay, x):
    def combine(earlier, later):
        return earlier[0] * later[0], earlier[1] * later[0] + later[1]

    return associative_scan(combine, (decay, x), 1, reverse=True, combine_mode="generic")


def heads(count=2):
    return torch.randn(2, count, 6, 8)


@case(torch.randn(1, 2, 6, 8), torch.randn(1, 2, 6, 8), torch.randn(1, 2, 6, 8))
def flex_attention_distance_bias(query, key, value):
    def nearer_is_better(score, batch, head, row, column):
        return score - 0.25 * (row - column).abs()

    return flex_attention(query, key, value, score_mod=nearer_is_better)


@case(heads(4), heads(), heads(), torch.rand(4))
def flex_attention_grouped_heads_with_slopes(query, key, value, slopes):
    def tilted(score, batch, head, row, column):
        return 3 * (score / 3).tanh() + slopes[head] * (column - row)

    return flex_attention(query, key, value, tilted, scale=0.5, enable_gqa=True)


@case(heads(), heads(), heads(), torch.tensor([0, 0, 1, 1, 1, 0]))
def flex_attention_document_mask(query, key, value, documents):
    """The first token of each document sees no key at all."""

    def earlier_in_document(batch, head, row, column):
        return (documents[row] == documents[column]) & (column < row)

    mask = create_block_mask(earlier_in_document, None, None, 6, 6, device="cpu")
    output, extras = flex_attention(query, key, value, block_mask=mask, return_aux=AuxRequest(lse=True))
    return output, extras.lse
