"""A small data set in the files of MNIST."""

import gzip

import numpy as np


def write_split(folder, split, images, labels):
    for kind, values in (("images-idx3", images), ("labels-idx1", labels)):
        header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
        path = folder / f"{split}-{kind}-ubyte.gz"
        path.write_bytes(gzip.compress(header + values.astype(np.uint8).tobytes()))


def write_data_set(folder):
    for split, count in (("train", 512), ("t10k", 50)):
        labels = (np.arange(count) % 2).astype(np.uint8)
        images = np.zeros((count, 28, 28), np.uint8)
        images[labels == 0, :14] = images[labels == 1, 14:] = 200
        write_split(folder, split, images, labels)
