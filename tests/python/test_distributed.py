"""The DistributedDataParallel example, as two CPU processes on loopback."""

import re
import runpy
import socket
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from torch import distributed
from torch.testing import assert_close

from examples import train_distributed
from idx_writer import write_data_set, write_split
from support import run_python


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    return run_python(*launcher.split(), *arguments, GLOO_SOCKET_IFNAME="lo")


def make_job():
    torch.manual_seed(0)
    return train_distributed.make_network(), torch.randn(7, 1, 28, 28), torch.arange(7)


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    """Its folder and its output. Starting the processes is most of the cost, so tests share it."""
    folder = tmp_path_factory.mktemp("distributed")
    write_data_set(folder)
    return folder, torchrun(__file__, "--data", folder, "--device=cpu", "--rate=0.001")


def test_the_example_learns(launch):
    assert re.fullmatch(r"epoch 1: .*\nepoch 2: .*\ntest accuracy 100.0%\n", launch[1])


def test_two_processes_give_one_processs_gradients(launch):
    network, images, labels = make_job()
    torch.nn.functional.cross_entropy(network(images), labels).backward()
    expected = [one.grad for one in network.parameters()]
    for rank in range(2):
        assert_close(torch.load(launch[0] / f"{rank}.pt"), expected)


@pytest.mark.parametrize(
    ("shape", "labels", "cause"),
    [
        ((127, 28, 28), np.zeros(127), "128 or more images"),
        ((128, 32, 32), np.zeros(128), "of 28x28"),
        ((128, 28, 28), np.zeros(129), "for each image"),
    ],
)
def test_unfit_data_is_refused_with_the_cause(shape, labels, cause, tmp_path):
    write_split(tmp_path, "train", np.zeros(shape), labels)
    with pytest.raises(SystemExit, match=cause):
        train_distributed.load(tmp_path, "train", torch.device("cpu"))


def test_it_finds_torchvisions_and_emnists_files_and_does_not_guess(tmp_path):
    def labels_in(place, split="train"):
        return set(train_distributed.load(place, split, torch.device("cpu"))[1].tolist())

    raw = tmp_path / "EMNIST/raw"
    raw.mkdir(parents=True)
    with pytest.raises(SystemExit, match="found no file"):
        labels_in(tmp_path)
    write_split(raw, "emnist-letters-train", np.zeros((128, 28, 28)), np.full(128, 26))
    write_split(raw, "emnist-letters-test", np.zeros((1, 28, 28)), np.full(1, 25))
    (raw / "._emnist-letters-train-images-idx3-ubyte.gz").write_text("from macOS")
    assert (labels_in(tmp_path), labels_in(raw.parent, "test")) == ({26}, {25})

    write_split(raw, "emnist-digits-train", np.zeros((128, 28, 28)), np.full(128, 9))
    with pytest.raises(SystemExit, match=r"several data sets.*\n.*digits.*\n.*letters"):
        labels_in(tmp_path)
    assert labels_in(raw / "emnist-digits-train-images-idx3-ubyte.gz") == {9}


def save_gradients(folder):
    network, images, labels = make_job()
    parallel = torch.nn.parallel.DistributedDataParallel(network)
    train_distributed.backward(parallel, images, labels, torch.arange(len(images)))
    torch.save([one.grad for one in network.parameters()], f"{folder}/{distributed.get_rank()}.pt")


if __name__ == "__main__":
    with mock.patch.object(distributed, "destroy_process_group"):  # the group has one more job
        runpy.run_path(train_distributed.__file__, run_name="__main__")
    save_gradients(sys.argv[2])
    distributed.destroy_process_group()
