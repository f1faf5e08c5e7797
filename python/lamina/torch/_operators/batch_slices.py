"""Taking a large batch through the steps of a list a few images at a time.

The tensors between the steps are then small enough to stay in cache, and so is the workspace.
"""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from lamina import _core
from lamina._passes.call import Call
from lamina._passes.layout import DTYPES, Layout
from lamina._plan_list import Place

_CACHE_BYTES_PER_THREAD = 4 << 20
# Of all the tensors that wait for a later step, such as those that skip a U-Net's small layers.
_MOST_WAITING_BYTES = 128 << 20
# The small steps of a squeeze-and-excite block are this near to the large tensor that awaits them.
_NEIGHBOURS = 3

# Of the operands that have an entry for each image, under the library's names.
_IMAGE_AXES = {
    **dict.fromkeys(("x", "y", "a", "b", "c", "residual", "indices", "saved", "mask"), 0),
    **dict(saved_mean=0, saved_inverse_std=0, moments=1),
}
# Their operands are the caller's tensors, with at most some more axes of size 1.
PLAIN_PLANNERS = (
    *(_core.fused_conv_forward, _core.fused_conv_transposed_forward, _core.linear_forward),
    *(_core.pool_forward, _core.resize_forward, _core.elementwise, _core.norm_forward),
)


class Step(NamedTuple):
    call: Call
    places: dict[str, Place]  # of the operands that it has
    written: tuple[Hashable, ...]  # buffers


def _bytes(layout: Layout) -> int:
    return layout.size * DTYPES[layout.dtype].size


def _keeps_images_apart(call: Call) -> bool:
    if call.planner not in PLAIN_PLANNERS:
        return False
    y, moments = call.operands["y"], call.operands.get("moments")
    if call.fields.get("kind") == _core.BATCH_NORM and call.fields["training"]:
        return False
    is_by_image = moments is None or moments.rank == 3
    return is_by_image and y is not None and y.rank > max(call.fields.get("axes", 0), 1)


def _pitches(step: Step) -> dict[str, int]:
    """The bytes from image to image, in each operand that is not the same for all images."""
    if not _keeps_images_apart(step.call):
        return {}
    y, found = step.call.operands["y"], {}
    for name, layout in step.call.operands.items():
        if y and layout and name in _IMAGE_AXES:
            axis = _IMAGE_AXES[name]
            is_spread = step.call.planner is _core.elementwise and layout.rank < y.rank
            if not is_spread and layout.shape[axis] == y.shape[0]:
                found[name] = layout.strides[axis] * DTYPES[layout.dtype].size
    return found


def _stays_in_its_image(name: str, layout: Layout, place: Place, pitch: int) -> bool:
    axes = zip(layout.shape[1:], layout.strides[1:], strict=True)
    last = sum((size - 1) * stride for size, stride in axes) * DTYPES[layout.dtype].size
    return name == "moments" or place.offset + last < pitch


class _Sliceable(NamedTuple):
    step: Step
    pitches: dict[str, int]  # empty if it must see the whole batch
    most_images: float = math.inf

    @property
    def operands(self) -> dict[str, Layout]:
        return {name: one for name, one in self.step.call.operands.items() if one}

    @property
    def images(self) -> int:
        return self.operands["y"].shape[0] if self.pitches else 1

    def bytes(self, of_images: bool) -> int:
        operands = self.operands.items()
        return sum(_bytes(one) for name, one in operands if (name in self.pitches) == of_images)

    def first(self, images: int) -> "_Sliceable":
        operands = dict(self.step.call.operands)
        for name in self.pitches:
            shape = list(self.operands[name].shape)
            shape[_IMAGE_AXES[name]] = images
            operands[name] = self.operands[name]._replace(shape=tuple(shape))
        return self._replace(
            step=self.step._replace(call=self.step.call._replace(operands=operands))
        )

    def later(self, images: int, own: set[Hashable]) -> "_Sliceable":
        """The same work on a later slice, which has the buffers in `own` to itself."""
        places = {}
        for name, (buffer, offset) in self.step.places.items():
            if buffer in own:
                places[name] = Place((buffer, images), offset)
            else:
                places[name] = Place(buffer, offset + images * self.pitches.get(name, 0))
        return self._replace(step=self.step._replace(places=places))


def _sliceable(steps: Sequence[Step]) -> Iterator[_Sliceable]:
    """A slice may read only the part of a buffer that the same slice has written."""
    written: dict[Hashable, int | None] = {}  # the pitch of each buffer
    for step in steps:
        whole = _Sliceable(step, _pitches(step))
        for name, place in step.places.items():
            if place.buffer in step.written:
                written.setdefault(place.buffer, whole.pitches.get(name))
        agrees = all(
            name in whole.pitches
            and whole.pitches[name] == written[place.buffer]
            and _stays_in_its_image(name, whole.operands[name], place, whole.pitches[name])
            for name, place in step.places.items()
            if place.buffer in written
        )
        yield whole if agrees else _Sliceable(step, {})


def _limited(steps: Sequence[_Sliceable], brought: Sequence[Hashable]) -> Iterator[_Sliceable]:
    last = {place.buffer: one for one in steps for place in one.step.places.values()}
    waiting, lasting = dict[Hashable, int](), set(brought)
    for one in steps:
        for name, pitch in one.pitches.items():
            if (buffer := one.step.places[name].buffer) not in lasting:
                waiting.setdefault(buffer, pitch * one.images)
        share = _MOST_WAITING_BYTES / max(1, sum(waiting.values()))
        yield one._replace(most_images=one.images * share)
        waiting = {buffer: size for buffer, size in waiting.items() if last[buffer] is not one}


def _slice_size(step: _Sliceable, neighbours: Sequence[_Sliceable], cache_bytes: int) -> int:
    """Each slice reads the weights again, so it is at least as large as they are. It divides the
    batch, so that all slices share their plans and packed filters."""
    room = max(cache_bytes, 2 * max(one.bytes(of_images=False) for one in neighbours))
    ideal = step.images * room / max(1, *(one.bytes(of_images=True) for one in neighbours))
    ideal = min(ideal, step.most_images)
    sizes = (size for size in range(1, step.images + 1) if step.images % size == 0)
    return min(sizes, key=lambda size: abs(math.log(size / ideal)), default=step.images)


def _uses(steps: Sequence[_Sliceable]) -> Counter[Hashable]:
    return Counter(place.buffer for one in steps for place in one.step.places.values())


def _cut(
    steps: Sequence[_Sliceable], uses: Counter[Hashable], cache_bytes: int
) -> Iterator[_Sliceable]:
    """Each run of steps that would gain takes the largest slices that any of them wants, and is
    then cut further. uses counts those of each buffer in the whole list."""
    sized = [
        (one, _slice_size(one, steps[max(i - _NEIGHBOURS, 0) : i + _NEIGHBOURS + 1], cache_bytes))
        for i, one in enumerate(steps)
    ]
    for batch, pairs in itertools.groupby(
        sized, lambda pair: pair[0].images if pair[1] < pair[0].images else 0
    ):
        run, sizes = zip(*pairs, strict=True)
        if not batch:
            yield from run
            continue
        first = [*_cut([one.first(max(sizes)) for one in run], uses, cache_bytes)]
        used_here = _uses(run)
        own = {one for one in _uses(first) if used_here[one] == uses[one]}
        for start in range(0, batch, max(sizes)):
            yield from (one.later(start, own) for one in first)


def in_slices(steps: Sequence[Step], brought: Sequence[Hashable], threads: int) -> list[Step]:
    """brought names the buffers that are not temporaries."""
    whole = [*_limited([*_sliceable(steps)], brought)]
    uses = _uses(whole) + Counter(brought)
    return [one.step for one in _cut(whole, uses, threads * _CACHE_BYTES_PER_THREAD)]
