"""Trains a small ResNet on Fashion-MNIST. Only the back end's name makes it Lamina's.

    python -m examples.train_resnet [--backend inductor]

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf, Zalando Research (MIT licence).
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock
from tqdm import tqdm

from examples.train_distributed import BATCH, load


def make_network(classes: int) -> nn.Module:
    def halving(channels: int) -> nn.Module:
        projection = nn.Conv2d(channels, 2 * channels, 1, stride=2, bias=False)
        shortcut = nn.Sequential(projection, nn.BatchNorm2d(2 * channels))
        return BasicBlock(channels, 2 * channels, stride=2, downsample=shortcut)

    stem = nn.Conv2d(1, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU()
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes)
    return nn.Sequential(*stem, BasicBlock(16, 16), halving(16), halving(32), *head)


def train(
    network: nn.Module, run: Callable[[Tensor], Tensor], images: Tensor, labels: Tensor, epochs: int
) -> None:
    batches = len(images) // BATCH
    optimiser = torch.optim.SGD(network.parameters(), 0.2, momentum=0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.2, epochs * batches)
    for epoch in range(epochs):
        order = torch.randperm(len(images))[: batches * BATCH].to(images.device)
        for batch in tqdm(order.view(batches, BATCH), f"epoch {epoch + 1}"):
            with torch.autocast("cuda", torch.bfloat16, enabled=images.is_cuda):
                loss = nn.functional.cross_entropy(run(images[batch]), labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--backend", choices=["lamina", "inductor", "eager"], default="lamina")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(options.seed)
    images, labels = load(options.data, "train", device)
    test_images, test_labels = load(options.data, "test", device)
    network = make_network(1 + int(torch.cat([labels, test_labels]).max())).to(device)
    compiled = torch.compile(network, backend=options.backend)

    train(network, compiled, images, labels, options.epochs)
    network.eval()
    with torch.no_grad():
        guesses = torch.cat([compiled(part).argmax(1) for part in test_images.split(500)])
    print(f"test accuracy {(guesses == test_labels).float().mean():.1%}")


if __name__ == "__main__":
    main()
