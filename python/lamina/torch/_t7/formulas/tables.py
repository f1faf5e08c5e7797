"""Layers that take or give a table."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as stock

from lamina.torch._t7.formulas.axes import Table, as_rows, past_batch


def entry(input: Any, index: int | str) -> Any:
    return input[index]


def with_entry(input: Table, index: Any) -> Any:
    """The table input[0], with input[1] in the place of one entry."""
    table = dict(input[0]) if isinstance(input[0], dict) else list(input[0])
    table[index] = input[1]
    return table


def table_of(input: Table, count: int) -> Table:
    if isinstance(input, Tensor) or len(input) != count:
        found = "a tensor" if isinstance(input, Tensor) else len(input)
        raise ValueError(f"input: expected a list of {count} entries, got {found}")
    return input


def in_table(input: Any) -> Table:
    return [input]


def narrow_table(input: Table, first: int, length: int) -> Table:
    return list(input[first : first + length])


def flatten_table(input: Any) -> Table:
    if isinstance(input, Tensor):
        return [input]
    return [leaf for each in input for leaf in flatten_table(each)]


def zip_table(input: Table) -> Table:
    return [list(entries) for entries in zip(*input, strict=True)]


def zip_one_to_many(input: Table) -> Table:
    return [[input[0], each] for each in input[1]]


def split_table(input: Tensor, axis: int, rank: int | None) -> Table:
    return list(input.unbind(past_batch(axis, input, rank)))


def join_table(input: Table, axis: int, rank: int | None) -> Tensor:
    return torch.cat(list(input), past_batch(axis, input[0], rank))


def combine(input: Table, operation: str, count: int | None = None) -> Tensor:
    """Torch7 pairs elements in order, whatever the shapes, and never broadcasts."""
    operands = [each.reshape(input[0].shape) for each in input[:count]]
    return functools.reduce(getattr(torch, operation), operands)


def add_to_each(input: Table) -> Table:
    return [combine([input[0], each], "add") for each in input[1]]


def scale_table(input: Table) -> Tensor:
    return input[0] * input[1].expand_as(input[0])


def mixture(input: Table, axis: int | None) -> Tensor:
    gates, experts = input
    axis = gates.dim() - 1 if axis is None else axis
    if not isinstance(experts, Tensor):
        experts = torch.stack(list(experts), axis)
    shape = [1] * experts.dim()
    shape[0] = len(as_rows(gates))
    shape[axis] = gates.shape[-1]
    return (gates.reshape(shape) * experts).sum(axis)


def matrix_product(input: Table, transposed: tuple[bool, bool]) -> Tensor:
    a, b = (each.mT if turn else each for each, turn in zip(input, transposed, strict=True))
    return a @ b


def matrix_times_vector(input: Table, transposed: bool) -> Tensor:
    return matrix_product([input[0], input[1][..., None]], (transposed, False))[..., 0]


def dot_product(input: Table) -> Tensor:
    return as_rows(input[0] * input[1]).sum(1)


def cosine_distance(input: Table) -> Tensor:
    a, b = input
    return (
        dot_product(input) / ((dot_product([a, a]) + 1e-12) * (dot_product([b, b]) + 1e-12)).sqrt()
    )


def pairwise_distance(input: Table, p: float) -> Tensor:
    return torch.linalg.vector_norm(as_rows(input[0] - input[1]), p, 1)


def bilinear(input: Table, weight: Tensor, bias: Tensor | None) -> Tensor:
    return stock.bilinear(input[0], input[1], weight, bias)


def index(input: Table, axis: int) -> Tensor:
    return input[0].index_select(axis, input[1].long() - 1)


def masked_select(input: Table) -> Tensor:
    return input[0][input[1].reshape(input[0].shape) != 0]
