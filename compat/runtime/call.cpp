#include "runtime/call.hpp"

namespace lamina::compat {
namespace {

// The axes beyond the engine's limit, as bits. The shortest are looped over, for the fewest
// launches.
uint32_t axes_to_loop_over(Dims shape) {
  uint32_t axes = 0;
  for (int excess = shape.rank() - LAMINA_MAX_RANK; excess > 0; --excess) {
    const auto axis = static_cast<int>(std::ranges::min_element(shape) - shape.begin());
    axes |= 1U << axis;
    shape[axis] = INT64_MAX;
  }
  return axes;
}

// The address says only how well the view is aligned, on every turn of the loops.
lamina_tensor for_planning(const View& view, uint32_t looped_axes) {
  lamina_tensor tensor{{}, static_cast<lamina_dtype>(view.dtype), 0, {}, {}};
  long address = view.offset + (view.device->has_pointers ? reinterpret_cast<long>(*view.base) : 0);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if ((looped_axes >> axis & 1) != 0) {
      address |= view.strides[axis] * size_of(view.dtype);
    } else {
      tensor.shape[tensor.rank] = view.shape[axis];
      tensor.strides[tensor.rank++] = view.strides[axis];
    }
  }
  tensor.address.offset = address & 15;
  return tensor;
}

// A result as it is before its resize, which keeps the offset and any storage.
struct Header {
  explicit Header(const Resize& resize)
      : tensor(resize.tensor()),
        storage(tensor.storage()),
        shape(tensor.shape()),
        strides(tensor.strides()) {}

  void restore() const { tensor.assign(storage, tensor.offset(), shape, strides); }

  Tensor tensor;
  Storage storage;
  Dims shape;
  Dims strides;
};

}  // namespace

void require_same_count(const View& a, const View& b, int argument) {
  require_argument(argument, a.count() == b.count(), "sizes do not match: ", a.shape, " and ",
                   b.shape);
}

View Call::view(const Tensor& tensor) const {
  const View view = tensor.view();
  if (view.rank() > 0 && view.device != &device_) {
    fail(0, tensor.name(), ": is on ", view.device->name(), ", but the state is on ",
         device_.name());
  }
  return view;
}

View Call::view(const Tensor& tensor, const Dims& required_shape) const {
  const View found = view(tensor);
  require(found.shape == required_shape, tensor.name(), ": expected the size ", required_shape,
          ", got ", found.shape);
  return found;
}

View Call::resized(const Tensor& tensor, const Dims& shape) {
  for (const Resize& other : resizes_) {
    require(other.tensor().raw() != tensor.raw(), tensor.name(), ": is the same tensor as ",
            other.tensor().name());
  }
  if (shape == tensor.shape()) return view(tensor);
  const Storage storage = tensor.storage();
  if (storage && &storage.device() != &device_) {
    fail(0, tensor.name(), ": is on ", storage.device().name(), ", but the state is on ",
         device_.name());
  }
  return resizes_.emplace_back(state_, tensor, storage, tensor.offset(), shape).view();
}

const View& Call::new_temporary(DType dtype, const Dims& shape) {
  Temporary& made = temporaries_.emplace_back();
  made.view = View::packed(device_, &made.base, dtype, shape);
  made.buffer = allocate(device_.handle, made.view.bytes());
  made.base = lamina_buffer_address(made.buffer.get()).base;
  return made.view;
}

View Call::temporary(DType dtype, const Dims& shape) { return new_temporary(dtype, shape); }

View Call::copied(const View& view) {
  const View packed = temporary(view.dtype, view.shape);
  copy(view, packed);
  return packed;
}

void Call::map(lamina_function function, Scalar scalar, std::initializer_list<View> inputs,
               const View& y, Scaling scaling) {
  std::array<View, 4> views;
  size_t count = 0;
  views[count++] = y;
  for (const View& input : inputs) {
    require_same_count(y, input, static_cast<int>(count) + 1);
    views[count++] = input;
  }
  if (y.count() == 0) return;
  for (size_t i = 1; !share_axes({views.data(), count}); ++i) views[i] = contiguous(views[i]);

  const lamina_elementwise_desc desc{sizeof desc, function, 0, {scalar.real, scalar.imag}};
  const auto input = [&](size_t i) { return i < count ? Operand(views[i]) : Operand(); };
  add(lamina_plan_elementwise, desc, scaling, input(1), input(2), input(3), in_place(views[0]));
}

void Call::protect_inputs(std::span<Operand> operands) {
  for (const Operand& result : operands) {
    if (result.role == Operand::Role::input) continue;
    for (Operand& input : operands) {
      if (input.view == nullptr || input.role != Operand::Role::input) continue;
      if (!may_overlap(*input.view, *result.view)) continue;
      if (result.role == Operand::Role::in_place_output && same_view(*input.view, *result.view)) {
        continue;
      }
      const View& aside = new_temporary(input.view->dtype, input.view->shape);
      copy(*input.view, aside);
      input.view = &aside;
    }
  }
}

Call::Tensors Call::begin_step(std::span<Operand> operands, Scaling scaling) {
  protect_inputs(operands);
  Step step{{}, scaling, operands.size(), {}, {}, {}};
  Tensors tensors;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].view == nullptr) continue;
    const View& view = *operands[i].view;
    // Only element-wise steps have too many axes, and their operands have one shape.
    const uint32_t looped_axes = axes_to_loop_over(view.shape);
    tensors[i] = for_planning(view, looped_axes);
    step.bases[i] = view.base;
    step.offsets[i] = view.offset;
    step.loops.resize(view.rank() - tensors[i].rank);
    for (int axis = 0, loop = 0; axis < view.rank(); ++axis) {
      if ((looped_axes >> axis & 1) == 0) continue;
      step.loops[loop].size = view.shape[axis];
      step.loops[loop++].byte_strides[i] = view.strides[axis] * size_of(view.dtype);
    }
  }
  steps_.push_back(std::move(step));
  return tensors;
}

void Call::execute(const Step& step, Addresses addresses, size_t depth) const {
  if (depth == step.loops.size()) {
    return check(lamina_plan_execute(step.plan.get(), stream_.handle, addresses.data(),
                                     step.operand_count, step.scaling.alpha, step.scaling.beta,
                                     nullptr));
  }
  const Loop& loop = step.loops[depth];
  for (long turn = 0; turn < loop.size; ++turn) {
    execute(step, addresses, depth + 1);
    for (size_t i = 0; i < step.operand_count; ++i) addresses[i].offset += loop.byte_strides[i];
  }
}

void Call::run() {
  const std::vector<Header> before(resizes_.begin(), resizes_.end());
  try {
    for (const Resize& resize : resizes_) resize.commit();
    for (const Step& step : steps_) {
      Addresses addresses{};
      for (size_t i = 0; i < step.operand_count; ++i) {
        if (step.bases[i] != nullptr) addresses[i] = {*step.bases[i], step.offsets[i]};
      }
      execute(step, addresses, 0);
    }
  } catch (...) {
    // Only now can memory run out, or the engine see that two results overlap.
    for (const Header& header : before) header.restore();
    throw;
  }
}

}  // namespace lamina::compat
