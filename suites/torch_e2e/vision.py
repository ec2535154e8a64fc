"""ResNet-18 and VGG-11 with random weights, on 64 x 64 images."""

import torch
from torch import nn

from harness.cases.torch import case


def images():
    return torch.randn(1, 3, 64, 64)


def initialise(model):
    """Keeps the signal's size through the layers; with the defaults, the result is mostly the last bias."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.weight.data.mul_(6**0.5)
        elif isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.weight, layer.running_var):
                nn.init.uniform_(tensor, 0.7, 1.2)
            for tensor in (layer.bias, layer.running_mean):
                nn.init.uniform_(tensor, -0.2, 0.2)


def normed_convolution(inputs, outputs, size, stride):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.first = normed_convolution(inputs, outputs, 3, stride)
        self.second = normed_convolution(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else normed_convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        y = self.second(self.first(x).relu_())
        y += self.shortcut(x)
        return y.relu_()


@case(inputs=images, name="resnet18")
class ResNet18(nn.Sequential):
    def __init__(self):
        widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
        super().__init__(
            normed_convolution(3, 64, 7, 2),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1),
            *map(Residual, widths, widths[1:]),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(512, 1000),
        )
        initialise(self)


@case(inputs=images, name="vgg11")
class Vgg11(nn.Sequential):
    """The first dense layer takes the 2 x 2 map that these images give, where ImageNet's give 7 x 7."""

    def __init__(self):
        layers, channels = [], 3
        for stage in ([64], [128], [256, 256], [512, 512], [512, 512]):
            for width in stage:
                layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
                channels = width
            layers.append(nn.MaxPool2d(2))
        layers.append(nn.Flatten())
        for inputs in (512 * 2 * 2, 4096):
            layers += [nn.Linear(inputs, 4096), nn.ReLU(inplace=True), nn.Dropout()]
        super().__init__(*layers, nn.Linear(4096, 1000))
        initialise(self)
