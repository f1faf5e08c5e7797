"""The layers that are a plain function of their input and their fields.

A table is a list. Axes and indices count from 0, or from the end. `rank` is that of an input
without a batch, where the layer knows it. Pickled models refer to these functions and their
parameters by name, so those names stay.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as stock

from lamina.torch import functional

Table = Sequence[Any]
Ints = tuple[int, ...]


class Layer(nn.Module):
    """Calls the function of this file that `formula` names, with the input and the settings.

    Settings are attributes, so those that are tensors and modules are the layer's own. A function
    that wants to know whether the layer is training gets the setting `training=True`.
    """

    def __init__(self, formula: str, **settings: Any) -> None:
        super().__init__()
        self.class_name = self.formula = formula
        self.setting_names = tuple(settings)
        for name, value in settings.items():
            if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.setting_names}

    def forward(self, input: Any) -> Any:
        return globals()[self.formula](input, **self.settings())

    def _get_name(self) -> str:
        return self.class_name

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in self.setting_names if name != "training"}
        shown = (name for name in values if not isinstance(values[name], Tensor | nn.Module | None))
        return ", ".join(f"{name}={values[name]}" for name in shown)


def _past_batch(axis: int, input: Tensor, rank: int | None) -> int:
    return axis + 1 if axis >= 0 and rank is not None and input.dim() == rank + 1 else axis


def _as_rows(input: Tensor) -> Tensor:
    return input[None] if input.dim() == 1 else input


# ---- Layers around other layers


def batched(input: Tensor, layer: nn.Module, rank: int) -> Tensor:
    return layer(input[None])[0] if input.dim() == rank else layer(input)


def along_frames(input: Tensor, layer: nn.Module, features_first: bool = False) -> Tensor:
    """Gives a layer for images a sequence, as an image of one column."""
    if features_first:
        return layer(input[..., None])[..., 0]
    return layer(input.mT[..., None])[..., 0].mT


def at_each_pixel(input: Tensor, layer: nn.Module, as_image: bool) -> Tensor:
    output = layer(input.flatten(1).T)
    return output.T.unflatten(1, input.shape[1:]) if as_image else output


def bottle(input: Tensor, layer: nn.Module, rank: int) -> Tensor:
    leading = input.dim() - rank + 1
    if leading <= 1:
        return layer(input)
    return layer(input.flatten(0, leading - 1)).unflatten(0, input.shape[:leading])


def concat(input: Any, branches: nn.Module, axis: int) -> Tensor:
    return torch.cat(branches(input), axis)


def depth_concat(input: Any, branches: nn.Module, axis: int) -> Tensor:
    """Along the other axes, a smaller output is centred among zeros."""
    outputs = branches(input)
    largest = [max(sizes) for sizes in zip(*(output.shape for output in outputs), strict=True)]
    padded = []
    for output in outputs:
        gaps = [most - size for most, size in zip(largest, output.shape, strict=True)]
        gaps[axis] = 0
        sides = [side for gap in reversed(gaps) for side in (gap // 2, gap - gap // 2)]
        padded.append(stock.pad(output, sides) if any(gaps) else output)
    return torch.cat(padded, axis)


def parallel(input: Tensor, layers: nn.ModuleList, input_axis: int, output_axis: int) -> Tensor:
    return torch.cat(
        [layers[i](part) for i, part in enumerate(input.unbind(input_axis))], output_axis
    )


def parallel_table(input: Table, layers: nn.ModuleList) -> Table:
    return [layer(input[i]) for i, layer in enumerate(layers)]


def map_table(input: Table, layers: nn.ModuleList) -> Table:
    return [layers[i if i < len(layers) else 0](each) for i, each in enumerate(input)]


# ---- Tables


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
    return list(input.unbind(_past_batch(axis, input, rank)))


def join_table(input: Table, axis: int, rank: int | None) -> Tensor:
    return torch.cat(list(input), _past_batch(axis, input[0], rank))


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
    shape[0] = len(_as_rows(gates))
    shape[axis] = gates.shape[-1]
    return (gates.reshape(shape) * experts).sum(axis)


def matrix_product(input: Table, transposed: tuple[bool, bool]) -> Tensor:
    a, b = (each.mT if turn else each for each, turn in zip(input, transposed, strict=True))
    return a @ b


def matrix_times_vector(input: Table, transposed: bool) -> Tensor:
    return matrix_product([input[0], input[1][..., None]], (transposed, False))[..., 0]


def dot_product(input: Table) -> Tensor:
    return _as_rows(input[0] * input[1]).sum(1)


def cosine_distance(input: Table) -> Tensor:
    a, b = input
    return (
        dot_product(input) / ((dot_product([a, a]) + 1e-12) * (dot_product([b, b]) + 1e-12)).sqrt()
    )


def pairwise_distance(input: Table, p: float) -> Tensor:
    return torch.linalg.vector_norm(_as_rows(input[0] - input[1]), p, 1)


def bilinear(input: Table, weight: Tensor, bias: Tensor | None) -> Tensor:
    return stock.bilinear(input[0], input[1], weight, bias)


def index(input: Table, axis: int) -> Tensor:
    return input[0].index_select(axis, input[1].long() - 1)


def masked_select(input: Table) -> Tensor:
    return input[0][input[1].reshape(input[0].shape) != 0]


# ---- Shapes


def contiguous(input: Tensor) -> Tensor:
    return input.contiguous()


def cast(input: Tensor, dtype: torch.dtype) -> Tensor:
    return input.to(dtype)


def collapse(input: Tensor, rank: int) -> Tensor:
    return input.flatten(1 if input.dim() > rank else 0)


def convert(input: Tensor, source: str, target: str) -> Tensor:
    """Between layouts with a letter for each axis, of which b is the batch. bf flattens."""
    if input.dim() < len(source):
        return convert(input.unsqueeze(source.index("b")), source, target).squeeze(
            target.index("b")
        )
    if sorted(source) == sorted(target):
        return input.permute([source.index(letter) for letter in target])
    rows = input.transpose(0, source.index("b"))
    return rows.reshape(len(rows), -1)


def narrow(input: Tensor, axis: int, start: int, length: int) -> Tensor:
    """start counts from 1. A negative length counts back from the end."""
    size = input.shape[axis]
    if length < 0:
        length += size - start + 2
    return (
        input.narrow(axis, 0, size - length) if start < 0 else input.narrow(axis, start - 1, length)
    )


def select(input: Tensor, axis: int, index: int) -> Tensor:
    return input.select(axis, index)


def replicate(input: Tensor, count: int, axis: int, rank: int | None) -> Tensor:
    axis += rank is not None and input.dim() > rank
    return input.unsqueeze(axis).expand(*input.shape[:axis], count, *input.shape[axis:])


def squeeze(input: Tensor, axis: int | None, rank: int | None) -> Tensor:
    """Torch7 has no tensors without axes."""
    if axis is not None:
        return torch.atleast_1d(input.squeeze(_past_batch(axis, input, rank)))
    output = torch.atleast_1d(input.squeeze())
    return output[None] if _past_batch(0, input, rank) and len(input) == 1 else output


def unsqueeze(input: Tensor, axis: int, rank: int | None) -> Tensor:
    return input.unsqueeze(axis if rank is None else axis + input.dim() - rank)


def insert_padding(
    input: Tensor, axis: int, count: int, rank: int | None, value: float, inset: int
) -> Tensor:
    """A positive count goes `inset` places before the end, and a negative one after the start."""
    axis += rank is not None and input.dim() != rank
    shape = list(input.shape)
    cut = shape[axis] - inset if count > 0 else inset
    shape[axis] = abs(count)
    before, after = input.tensor_split([cut], axis)
    return torch.cat([before, input.new_full(shape, value), after], axis)


def pad_axes(input: Tensor, sides: Ints, axes: Ints, value: float) -> Tensor:
    return stock.pad(input.movedim(axes, (-2, -1)), sides, value=value).movedim((-2, -1), axes)


def upsample(input: Tensor, factor: int | None, size: Ints | None, linear: bool) -> Tensor:
    axes = input.dim() - 2
    sizes = size[-axes:] if size else [each * (factor or 1) for each in input.shape[2:]]
    if not linear:
        return functional.interpolate(input, sizes)
    mode = "bilinear" if axes == 2 else "trilinear"
    return functional.interpolate(input, sizes, mode=mode, align_corners=True)


# ---- Arithmetic


def unary(input: Tensor, operation: str) -> Tensor:
    return getattr(torch, operation)(input)


def with_constant(input: Tensor, operation: str, constant: Tensor | float) -> Tensor:
    return getattr(torch, operation)(input, constant)


def _per_sample(values: Tensor, input: Tensor) -> Tensor:
    if values.numel() == 1:
        return values.reshape(())
    return values.reshape(input.shape if values.numel() == input.numel() else input.shape[1:])


def _broadcast(values: Tensor, input: Tensor) -> Tensor:
    expands = values.dim() == input.dim() and values.numel() != input.numel()
    return values.expand_as(input) if expands else _per_sample(values, input)


def add_bias(input: Tensor, bias: Tensor, broadcasts: bool) -> Tensor:
    return input + (_broadcast if broadcasts else _per_sample)(bias, input)


def scale(input: Tensor, weight: Tensor) -> Tensor:
    return input * _broadcast(weight, input)


def constant(input: Tensor, value: Tensor, rank: int | None) -> Tensor:
    return (
        value.expand(len(input), *value.shape) if rank is not None and input.dim() > rank else value
    )


def reduce(input: Tensor, operation: str, axis: int, rank: int | None, keep_axis: bool) -> Tensor:
    axis = _past_batch(axis, input, rank)
    return getattr(torch, operation)(input, axis, keepdim=keep_axis or input.dim() == 1)


def scale_gradient(input: Tensor, factor: float) -> Tensor:
    value = input.detach()
    return value + factor * (input - value).nan_to_num(0) if input.requires_grad else input


def euclidean(input: Tensor, weight: Tensor, scales: Tensor | None) -> Tensor:
    differences = input[..., None] - weight
    return torch.linalg.vector_norm(differences if scales is None else differences * scales, dim=-2)


def cosine(input: Tensor, weight: Tensor) -> Tensor:
    def unit(vectors: Tensor) -> Tensor:
        return vectors / (torch.linalg.vector_norm(vectors, dim=-1, keepdim=True) + 1e-12)

    return functional.linear(unit(input), unit(weight))


def gram_matrix(input: Tensor, normalize: bool) -> Tensor:
    rows = input.flatten(-2)
    return rows @ rows.mT / (math.prod(input.shape[-3:]) if normalize else 1)


def lookup(input: Tensor, weight: Tensor, max_norm: float | None, p: float) -> Tensor:
    return stock.embedding(input.long() - 1, weight, max_norm=max_norm, norm_type=p)


def one_hot(input: Tensor, classes: int, zero: Tensor) -> Tensor:
    """`zero` is a buffer, so that the result has the model's type."""
    return stock.one_hot(input.long() - 1, classes) + zero


# ---- Activations and noise


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """The last nn takes three axes for a batch. Earlier ones took them for an image."""
    is_one_sample = input.dim() == 1 or (
        input.dim() == 3 and len(weight) not in (1, input.shape[1])
    )
    return stock.prelu(input[None], weight)[0] if is_one_sample else stock.prelu(input, weight)


def concatenated_relu(input: Tensor, rank: int) -> Tensor:
    return functional.relu(torch.cat([input, -input], _past_batch(0, input, rank)))


def softmax_of_planes(input: Tensor, log: bool, over_all: bool, rank: int = 3) -> Tensor:
    """cuDNN's: over a sample's channels, or over all of its elements."""
    axis = 1 if input.dim() in (2, rank + 1) else 0
    normalise = functional.log_softmax if log else functional.softmax
    return normalise(input.flatten(axis) if over_all else input, axis).view_as(input)


def drop_planes(input: Tensor, p: float, axes: int, always: bool, training: bool) -> Tensor:
    if not (training or always):
        return input * (1 - p)
    return input * input.new_empty(*input.shape[:-axes], *[1] * axes).bernoulli_(1 - p)


def white_noise(input: Tensor, mean: float, deviation: float, training: bool) -> Tensor:
    return input + mean + torch.randn_like(input) * deviation if training else input + mean


def noise_planes(input: Tensor, planes: int | None, factor: float) -> Tensor:
    """The first version, which has no number of planes, draws uniform numbers."""
    if planes is None:
        return torch.rand_like(input)
    return input.new_empty(len(input), planes, *input.shape[2:]).normal_() * factor


def fill_with_noise(input: Tensor, planes: int, factor: float) -> Tensor:
    kept, replaced = input.tensor_split([input.shape[1] - planes], 1)
    return torch.cat([kept, torch.rand_like(replaced) * factor], 1)


def shake(input: Table, training: bool) -> Tensor:
    a, b = input
    if not training:
        return a + b
    return 2 * torch.lerp(a, b, a.new_empty(len(a), *[1] * (a.dim() - 1)).uniform_())


def auxiliary_outputs(input: Table, index: int, training: bool) -> Any:
    return input if training else input[index]


# ---- Convolution and pooling


def mapped_convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    links: Tensor,
    inputs: int,
    stride: Ints,
    full: bool,
) -> Tensor:
    """Row i of `links` has the input plane and the output plane that weight[i] joins."""
    input = input[..., :inputs, :, :]  # A random table may leave out the last planes.
    dense = weight.new_zeros(inputs, len(bias), *weight.shape[1:])
    dense = dense.index_put((links[:, 0], links[:, 1]), weight, accumulate=True)
    if full:
        return functional.conv_transpose2d(input, dense, bias, stride)
    return functional.conv2d(input, dense.transpose(0, 1), bias, stride)


def subsample(input: Tensor, weight: Tensor, bias: Tensor, kernel: Ints, stride: Ints) -> Tensor:
    filters = weight.expand(len(weight), 1, *kernel)
    return functional.conv2d(input, filters, bias, stride, groups=len(weight))


def feature_lp_pool(input: Tensor, p: float, window: int, stride: int, axis: int) -> Tensor:
    return (input**p).unfold(axis, window, stride).sum(-1) ** (1 / p)


def k_max_pool(input: Tensor, least: int, fraction: float) -> Tensor:
    k = max(least, math.ceil(fraction * input.shape[-2]))
    return input.gather(-2, input.topk(k, -2).indices.sort(-2).values)


def fractional_max_pool(
    input: Tensor, kernel: Ints, size: Ints | None, ratio: Ints | None, samples: Tensor | None
) -> Tensor:
    """The regions are random, unless they were fixed for this number of images and planes."""
    pool = stock.fractional_max_pool2d if len(kernel) == 2 else stock.fractional_max_pool3d
    is_fixed = samples is not None and samples.shape[:2] == input.shape[:2]
    return pool(input, kernel, size, ratio, _random_samples=samples if is_fixed else None)


def max_unpool(input: Tensor, pool: Any) -> Tensor:
    if pool.winners is None:
        raise ValueError("input: an unpooling layer must run after its pooling layer")
    indices, size = pool.winners
    unpool = stock.max_unpool2d if len(size) == 2 else stock.max_unpool3d
    return unpool(input, indices, pool.kernel_size, pool.stride, pool.padding, size)


# ---- Normalisation


def normalize(input: Tensor, p: float, eps: float) -> Tensor:
    if p == math.inf:
        return input / (input.abs().amax(-1, keepdim=True) + eps)
    return input / ((input.abs() ** p).sum(-1, keepdim=True) + eps) ** (1 / p)


def instance_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    if input.dim() == 3:
        return instance_norm(input[None], weight, bias, eps)[0]
    return functional.instance_norm(input, weight=weight, bias=bias, eps=eps)


def adaptive_instance_norm(input: Table, eps: float) -> Tensor:
    content, style = (each[None] if each.dim() == 3 else each for each in input)
    deviation, mean = torch.std_mean(style, (2, 3), correction=0, keepdim=True)
    return instance_norm(content, None, None, eps) * deviation + mean


def _local_average(sums: Tensor, estimator: nn.Module, input: Tensor) -> Tensor:
    """Near an edge, the window holds less than the whole kernel."""
    return (sums / estimator(torch.ones_like(input))).reshape(input.shape)


def subtractive_norm(input: Tensor, mean: nn.Module) -> Tensor:
    return input - _local_average(mean(input), mean, input)


def divisive_norm(input: Tensor, mean: nn.Module, deviation: nn.Module, floor: nn.Module) -> Tensor:
    return input / floor(_local_average(deviation(input), mean, input))


def contrast_norm(
    input: Tensor, mean: nn.Module, variance: nn.Module, floor: float | None
) -> Tensor:
    """Without a floor, the image's mean deviation is the least divisor."""
    centred = subtractive_norm(input[None] if input.dim() == 2 else input, mean)
    deviations = _local_average(variance(centred**2).sqrt(), mean, centred)
    return centred / deviations.clamp(
        min=deviations.mean().clamp(min=1e-3) if floor is None else floor
    )
