"""Whole training steps, compared on the loss, the gradients, the new weights and the optimizer's state."""

from functools import partial

import torch
from torch import nn, optim
from torch.nn import functional

from harness.cases.torch import case

# Rates are high, so that a wrong update is not lost in the tolerance on the weights.
SGD = partial(optim.SGD, lr=0.2)
MOMENTUM = partial(optim.SGD, lr=0.2, momentum=0.9, weight_decay=0.05, nesterov=True)
ADAM = partial(optim.Adam, lr=0.05)
ADAMW = partial(optim.AdamW, lr=0.05, weight_decay=0.3)
ADADELTA = partial(optim.Adadelta, lr=1.0, eps=1e-3)


def points():
    return torch.randn(8, 6), torch.randint(4, (8,))


def images():
    return torch.randn(4, 2, 10, 10), torch.randint(5, (4,))


def bags():
    return torch.randint(12, (9,)), torch.tensor([0, 2, 2, 6]), torch.randn(4, 3)


@case(inputs=points, optimizer=SGD, name="nll_loss_sgd")
@case(inputs=points, optimizer=MOMENTUM, name="nll_loss_sgd_momentum")
@case(inputs=points, optimizer=ADAM, name="nll_loss_adam")
@case(inputs=points, optimizer=ADAMW, name="nll_loss_adamw")
@case(inputs=points, optimizer=ADADELTA, name="nll_loss_adadelta")
class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 7), nn.Tanh(), nn.Linear(7, 4), nn.LogSoftmax(-1))
        self.loss = nn.NLLLoss(torch.rand(4) + 0.5, ignore_index=2)

    def forward(self, x, labels):
        return self.loss(self.layers(x), labels)


@case(inputs=images, optimizer=SGD, name="convolution_sgd")
@case(inputs=images, optimizer=ADADELTA, name="convolution_adadelta")
@case(inputs=images, optimizer=MOMENTUM, name="convolution_batch_norm_sgd", init={"norm": nn.BatchNorm2d})
class ConvNet(nn.Module):
    def __init__(self, norm=nn.Identity):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1, bias=False),
            norm(4),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(4, 6, 3, stride=2, groups=2),
            nn.Flatten(),
            nn.Linear(24, 5),
        )

    def forward(self, x, labels):
        return functional.cross_entropy(self.layers(x), labels)


@case(inputs=bags, optimizer=SGD, name="embedding_bag_sum_sgd", init={"mode": "sum"})
@case(inputs=bags, optimizer=ADAM, name="embedding_bag_mean_adam", init={"mode": "mean"})
@case(inputs=bags, optimizer=ADADELTA, name="embedding_bag_max_adadelta", init={"mode": "max"})
class BagOfWords(nn.Module):
    def __init__(self, mode):
        super().__init__()
        self.bag = nn.EmbeddingBag(12, 5, mode=mode)
        self.head = nn.Linear(5, 3)

    def forward(self, words, offsets, targets):
        return functional.mse_loss(self.head(self.bag(words, offsets)), targets)


@case(inputs=lambda: torch.randint(11, (2, 6)), optimizer=MOMENTUM, name="transformer_sgd")
class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, activation="gelu", batch_first=True)

    def forward(self, tokens):
        future = torch.ones(5, 5, dtype=torch.bool).triu(1)
        states = self.block(self.embedding(tokens[:, :-1]), future, is_causal=True)
        return functional.cross_entropy((states @ self.embedding.weight.T).transpose(1, 2), tokens[:, 1:])


def sentences():
    """Tokens, their segments, which of them are no padding, and the labels of the masked ones."""
    tokens, present = torch.randint(1, 13, (2, 6)), torch.arange(6) < torch.randint(3, 7, (2, 1))
    labels = torch.where(torch.arange(6) % 2 == 0, tokens.roll(1, 1), -100)
    return tokens * present, torch.randint(2, (2, 6)), present, labels


@case(inputs=sentences, optimizer=MOMENTUM, name="bert_sgd")
class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.segments = nn.Embedding(13, 8, padding_idx=0), nn.Embedding(2, 8)
        self.places, self.norm = nn.Parameter(torch.randn(6, 8)), nn.LayerNorm(8)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, activation="gelu", batch_first=True)
            for _ in range(2)
        )
        self.head = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8))

    def forward(self, tokens, segments, present, labels):
        states = self.norm(self.words(tokens) + self.segments(segments) + self.places)
        for block in self.blocks:
            states = block(states, src_key_padding_mask=~present)
        scores = self.head(states) @ self.words.weight.T
        return functional.cross_entropy(scores.flatten(0, 1), labels.flatten())
