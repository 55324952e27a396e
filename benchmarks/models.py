"""The graphs that the benchmarks measure and the tests draw."""

from collections import OrderedDict

import torch
from torch import Tensor, nn


def transformer(layers: int = 12, width: int = 64) -> nn.Module:
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    return nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)


def unroll(cell: nn.RNNCell, steps: int) -> Tensor:
    """The loss of a recurrent cell after `steps` inputs."""
    state = torch.zeros(1, cell.hidden_size)
    for value in torch.randn(steps, 1, cell.input_size):
        state = cell(value, state)
    return state.sum()


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.reduce = _conv(inputs, width, 1)
        self.mix = _conv(width, width, 3, stride)
        self.expand = _conv(width, 4 * width, 1)
        self.skip = nn.Identity() if inputs == 4 * width else _conv(inputs, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.expand(self.mix(self.reduce(x).relu()).relu()) + self.skip(x))


def resnet50(width: int = 64) -> nn.Module:
    parts: OrderedDict[str, nn.Module] = OrderedDict()
    parts["stem"] = nn.Sequential(_conv(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    inputs = width
    for stage, count in enumerate((3, 4, 6, 3)):
        blocks = []
        for block in range(count):
            blocks.append(Bottleneck(inputs, width << stage, 2 if stage and not block else 1))
            inputs = 4 * width << stage
        parts[f"layer{stage + 1}"] = nn.Sequential(*blocks)
    parts["head"] = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))
    return nn.Sequential(parts)
