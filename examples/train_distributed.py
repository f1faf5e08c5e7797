"""Trains the Fashion-MNIST network on several GPUs or machines with DistributedDataParallel.

    torchrun --nproc-per-node 4 examples/train_distributed.py

Each process takes one GPU, or the CPU if there is none, and an equal part of every batch.
Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf, Zalando Research (MIT licence).
"""

import argparse
import gzip
import itertools
import os
import re
import time
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from lamina.torch import nn

BATCH = 128
TRAINING_IMAGES = re.compile(r"(.*)train-images[-.]idx3-ubyte(\.gz)?")


def make_network(classes: int = 10) -> torch.nn.Sequential:
    network = torch.nn.Sequential(
        nn.Conv2d(1, 32, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.LocalResponseNorm(5, alpha=1e-3),
        nn.Conv2d(32, 64, 5, padding=2),
        nn.ReLU(),
        nn.LocalResponseNorm(5, alpha=1e-3),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.LocallyConnected2d(64, 64, input_size=7, kernel_size=3, padding=1),
        nn.ReLU(),
        nn.LocallyConnected2d(64, 32, input_size=7, kernel_size=3, padding=1),
        nn.ReLU(),
        torch.nn.Flatten(),
        torch.nn.Linear(32 * 7 * 7, classes),
    )
    for layer in network:
        if isinstance(layer, (nn.Conv2d, nn.LocallyConnected2d)) and layer.bias is not None:
            torch.nn.init.normal_(layer.weight, std=(2 / layer.weight.shape[-3:].numel()) ** 0.5)
            torch.nn.init.zeros_(layer.bias)
    return network


def find_prefix(place: Path) -> str:
    """How the paths of a data set's four files start.

    place is the file of training images, or a folder with one such file in it or a little below it.
    """
    files = [place] if place.is_file() else []
    for level in range(4):  # as deep as torchvision's EMNIST/raw/gzip
        files = files or sorted(place.glob("[!.]*/" * level + "*train-images?idx3-ubyte*"))
        files = [file for file in files if file.is_file() and not file.name.startswith(".")]
    found = {name[1]: file for file in files if (name := TRAINING_IMAGES.fullmatch(str(file)))}
    if not found:
        raise SystemExit(f"{place}: found no file named like train-images-idx3-ubyte")
    if len(found) > 1:
        heading = f"{place}: holds several data sets; give --data one of these files:"
        raise SystemExit("\n  ".join([heading, *map(str, found.values())]))
    return next(iter(found))


def read_idx(prefix: str, splits: list[str], kind: str, rank: int) -> Tensor:
    spellings = itertools.product(splits, "-.", ["", ".gz"])
    paths = [
        Path(f"{prefix}{split}-{kind}{mark}idx{rank}-ubyte{end}") for split, mark, end in spellings
    ]
    path = next(filter(Path.is_file, paths), paths[0])
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return torch.tensor(np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape))
    except (OSError, EOFError, IndexError, ValueError, zlib.error) as error:
        raise SystemExit(f"{path}: {error}") from None


def load(place: Path, split: str, device: torch.device) -> tuple[Tensor, Tensor]:
    prefix = find_prefix(place)
    splits = ["train"] if split == "train" else ["t10k", "test"]
    images, labels = read_idx(prefix, splits, "images", 3), read_idx(prefix, splits, "labels", 1)
    fewest = BATCH if split == "train" else 1
    if images.shape[1:] != (28, 28) or len(images) < fewest:
        raise SystemExit(f"{place}: '{split}' needs {fewest} or more images of 28x28")
    if labels.shape != images.shape[:1]:
        raise SystemExit(f"{place}: '{split}' needs a label for each image")
    return (images.to(device).unsqueeze(1) / 255 - 0.286) / 0.353, labels.to(device).long()


def backward(network: torch.nn.Module, images: Tensor, labels: Tensor, batch: Tensor) -> Tensor:
    """Leaves the whole batch's gradients in every process, and returns this one's loss."""
    mine = batch.tensor_split(distributed.get_world_size())[distributed.get_rank()]
    loss = torch.nn.functional.cross_entropy(network(images[mine]), labels[mine], reduction="sum")
    loss = loss * distributed.get_world_size() / len(batch)  # DDP averages over the processes
    network.zero_grad()
    loss.backward()
    return loss.detach()


def train(
    network: torch.nn.Module, images: Tensor, labels: Tensor, epochs: int, rate: float
) -> None:
    optimiser = torch.optim.SGD(network.parameters(), 0.0, momentum=0.9, weight_decay=5e-4)
    batches = len(images) // BATCH
    for epoch in range(epochs):
        start = time.perf_counter()
        order = torch.randperm(len(images))[: batches * BATCH].to(images.device)
        for index, batch in enumerate(order.view(batches, BATCH)):
            done = (epoch * batches + index + 1) / (epochs * batches)
            optimiser.param_groups[0]["lr"] = rate * min(done / 0.2, (1 - done) / 0.8)
            loss = backward(network, images, labels, batch)
            optimiser.step()
        if distributed.get_rank() == 0:
            print(f"epoch {epoch + 1}: loss {loss.item():.3f}, {time.perf_counter() - start:.1f} s")


@torch.no_grad()
def accuracy(network: torch.nn.Module, images: Tensor, labels: Tensor) -> float:
    guesses = torch.cat([network(part).argmax(1) for part in images.split(500)])
    return (guesses == labels).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--device", choices=["cpu", "cuda"])
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rate", type=float, default=0.05, help="the highest learning rate")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this script with torchrun")

    device = torch.device(options.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(options.seed)  # every process draws the same batches
    images, labels = load(options.data, "train", device)
    test_images, test_labels = load(options.data, "test", device)
    network = make_network(1 + int(torch.cat([labels, test_labels]).max())).to(device)
    train(DistributedDataParallel(network), images, labels, options.epochs, options.rate)
    if distributed.get_rank() == 0:
        print(f"test accuracy {accuracy(network, test_images, test_labels):.1%}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
