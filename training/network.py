"""The small U-Net behind the `learned` segmenter, trained from random weights."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from analysis.arrays import Mask, Rgb
from analysis.borders.learned import SIDE, network_input
from training.augmentation import augment

WIDTHS = (16, 32, 48, 72, 96)
BATCH = 16


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


class UNet(nn.Module):
    """Maps (n, 6, SIDE, SIDE) to lesion logits of half that size."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(convolution(a, b, 2), convolution(b, b)) for a, b in zip((6, *WIDTHS), WIDTHS, strict=False)
        )
        steps = list(zip(WIDTHS[:0:-1], WIDTHS[-2::-1], strict=True))
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in steps)
        self.up = nn.ModuleList(convolution(b, b) for _, b in steps)
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            x = block(x)
            skips.append(x)
        for narrow, block, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            x = block(skip + functional.interpolate(narrow(x), scale_factor=2.0))
        return self.head(x)


def train(images: list[Rgb], masks: list[Mask], *, steps: int, seed: int) -> UNet:
    """Fit with cross-entropy plus soft Jaccard loss, for a fixed number of steps."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    network = UNet().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        pairs = [augment(images[i], masks[i], random) for i in random.integers(len(images), size=BATCH)]
        x = torch.from_numpy(np.stack([network_input(rgb) for rgb, _ in pairs]))
        truth = functional.avg_pool2d(torch.from_numpy(np.stack([mask for _, mask in pairs]))[:, None], 2)
        logits = network(x.contiguous(memory_format=torch.channels_last))
        guess = logits.sigmoid()
        shared = (guess * truth).sum((1, 2, 3))
        jaccard = (shared + 1) / ((guess + truth).sum((1, 2, 3)) - shared + 1)
        loss = functional.binary_cross_entropy_with_logits(logits, truth) + 1 - jaccard.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return network.eval()


def export(network: UNet, path: Path) -> None:
    example = torch.zeros(1, 6, SIDE, SIDE)
    torch.onnx.export(
        network.to(memory_format=torch.contiguous_format), (example,), path, dynamo=False, opset_version=13
    )
