#include "runtime/arithmetic.hpp"

#include <numeric>
#include <random>

#include "runtime/copy.hpp"

namespace lamina::compat {
namespace {

// Sums of halves are floats, and the engine's sums have the type of their terms.
View as_terms(Call& call, const View& view) {
  if (view.dtype != DType::float16) return view;
  const View floats = call.temporary(DType::float32, view.shape);
  call.copy(view, floats);
  return floats;
}

// Runs call, to which add_step(y) adds the step that makes the one element of y.
template <class AddStep>
Scalar fetch(Call& call, DType dtype, const AddStep& add_step) {
  union {
    float single;
    double precise;
    float _Complex complex;
  } value{};
  Stream& stream = call.stream();
  const std::lock_guard lock(stream.scalar_mutex);
  if (stream.scalar.get() == nullptr) stream.scalar = allocate(call.device().handle, sizeof value);
  void* const base = lamina_buffer_address(stream.scalar.get()).base;
  const View y = View::packed(call.device(), &base, dtype, {1});
  add_step(y);
  call.run();
  check(lamina_download(stream.handle, &value, y.address(), y.bytes()));
  if (dtype == DType::float32) return value.single;
  if (dtype == DType::float64) return value.precise;
  return value.complex;
}

// Max pooling over the last axis of x, which is (n, c, h, w). A minimum is that of the negatives.
void add_extreme(Call& call, Extreme extreme, View x, const View& y, Operand indices = nullptr) {
  const double sign = extreme == Extreme::largest ? 1 : -1;
  if (sign < 0) {
    const View negatives = call.temporary(x.dtype, x.shape);
    call.map(LAMINA_COPY, {}, {x}, negatives, {.alpha = -1});
    x = negatives;
  }
  lamina_pool_desc desc = LAMINA_POOL_DESC_INIT;
  desc.window[1] = desc.stride[1] = (x.shape[3] - 1) / y.shape[3] + 1;
  desc.rounding = LAMINA_ROUND_EXPLICIT;
  call.add(lamina_plan_pool_forward, desc, {.alpha = sign}, x, written(y), indices);
}

}  // namespace

void map(State& state, lamina_function function, const Tensor& result,
         std::initializer_list<Tensor> inputs, Scalar scalar) {
  Call call(state);
  const auto input = [&](int i) { return call.view(inputs.begin()[i]); };
  const View a = input(0);
  const View y = call.resized(result, a.shape);
  if (inputs.size() == 1) call.map(function, scalar, {a}, y);
  if (inputs.size() == 2) call.map(function, scalar, {a, input(1)}, y);
  if (inputs.size() == 3) call.map(function, scalar, {a, input(1), input(2)}, y);
  call.run();
}

void divide(State& state, const Tensor& result, const Tensor& a, Scalar divisor) {
  require_argument(3, divisor.real != 0 || divisor.imag != 0, "value: divide by zero");
  map(state, LAMINA_DIVIDE, result, {a}, divisor);
}

// The elements are taken as rows of a fixed length, so only a key for each row and for each column
// comes from the host.
void fill_bernoulli(State& state, const Tensor& result, long seed, double p) {
  require_argument(3, p >= 0 && p <= 1, "p: expected a probability, got ", p);
  Call call(state);
  const View y = call.view(result);
  if (y.count() == 0) return;
  constexpr long columns = 1024;
  const long rows = (y.count() - 1) / columns + 1;

  // Two runs of consecutive floats, as bits. None is subnormal or NaN, which a device might alter.
  std::mt19937_64 generator(seed);
  const auto first_key = [&] { return static_cast<uint32_t>((generator() >> 34) + (1U << 23)); };
  std::vector<uint32_t> keys(columns + rows);
  std::iota(keys.begin(), keys.begin() + columns, first_key());
  std::iota(keys.begin() + columns, keys.end(), first_key());
  View column_keys = call.temporary(DType::float32, {columns + rows});
  upload(state, keys.data(), column_keys);

  const View mask = call.temporary(DType::float32, {rows, columns});
  column_keys.shape = mask.shape;
  column_keys.strides = {0, 1};
  View row_keys = column_keys;
  row_keys.strides = {1, 0};
  row_keys.offset += columns * size_of(DType::float32);
  call.map(LAMINA_BERNOULLI, p, {row_keys, column_keys}, mask);
  call.copy(View::packed(*mask.device, mask.base, mask.dtype, y.shape), y);
  call.run();
}

void reduce_along(State& state, const lamina_reduce_desc& desc, const Tensor& result,
                  const Tensor& a, long dimension, Scaling scaling) {
  Call call(state);
  const View x = call.view(a);
  const int axis = a.checked_axis(dimension);
  Dims shape = x.shape;
  shape[axis] = 1;
  const View y = call.resized(result, shape);
  if (x.rank() <= LAMINA_MAX_RANK) {
    call.add(lamina_plan_reduce, desc, scaling, x, written(y));
  } else {
    const long before = shape.product(0, axis);
    const long after = shape.product(axis, x.rank());
    const View sums = call.temporary(y.dtype, {before, 1, after});
    call.add(lamina_plan_reduce, desc, scaling,
             call.contiguous(x).reshape({before, x.shape[axis], after}), written(sums));
    call.copy(sums, y);
  }
  call.run();
}

void mean_along(State& state, const Tensor& result, const Tensor& a, long dimension) {
  const auto terms = static_cast<double>(a.shape()[a.checked_axis(dimension)]);
  reduce_along(state, summation, result, a, dimension, {.alpha = 1 / terms});
}

void extreme_along(State& state, Extreme extreme, const Tensor& values, const Tensor& indices,
                   const Tensor& a, long dimension) {
  Call call(state);
  const View x = call.view(a);
  const int axis = a.checked_axis(dimension);
  const long length = x.shape[axis];
  const long most = 1L << (x.dtype == DType::float16 ? 11 : x.dtype == DType::float32 ? 24 : 30);
  require(length <= most, indices.name(), ": its type counts to ", most, ", and not to ", length);
  Dims shape = x.shape;
  shape[axis] = 1;
  const Dims lines{shape.product(0, axis), shape.product(axis, x.rank()), 1, 1};
  const View extremes = call.temporary(x.dtype, lines);
  const View places = call.temporary(DType::int32, lines);
  add_extreme(call, extreme,
              call.contiguous(x).reshape({lines[0], length, 1, lines[1]}).permute({0, 3, 2, 1}),
              extremes, written(places));
  call.copy(extremes, call.resized(values, shape));
  const View from_one = call.resized(indices, shape);
  call.copy(places, from_one);
  call.map(LAMINA_ADD, 1.0, {from_one}, from_one);
  call.run();
}

Scalar mean_of_all(State& state, const Tensor& a) {
  require_argument(1, a.count() > 0, a.name(), ": must not be empty");
  return reduce_all(state, summation, a).real / static_cast<double>(a.count());
}

Scalar extreme_of_all(State& state, Extreme extreme, const Tensor& a) {
  require_argument(1, a.count() > 0, a.name(), ": must not be empty");
  Call call(state);
  View x = call.contiguous(as_terms(call, call.view(a))).reshape({1, 1, 1, a.count()});
  // One thread walks a window, so a long line is cut down in stages.
  constexpr long longest_window = 256;
  while (x.count() > longest_window) {
    const View fewer = call.temporary(x.dtype, {1, 1, 1, (x.count() - 1) / longest_window + 1});
    add_extreme(call, extreme, x, fewer);
    x = fewer;
  }
  return fetch(call, x.dtype, [&](const View& y) {
    add_extreme(call, extreme, x, y.reshape({1, 1, 1, 1}));
  });
}

Scalar reduce_all(State& state, const lamina_reduce_desc& desc, const Tensor& a) {
  Call call(state);
  View x = call.view(a).merged();
  if (x.count() == 0) return {};
  x = as_terms(call, x);
  if (x.rank() > LAMINA_MAX_RANK) x = call.contiguous(x).merged();
  return fetch(call, x.dtype,
               [&](const View& y) { call.add(lamina_plan_reduce, desc, {}, x, written(y)); });
}

Scalar dot(State& state, const Tensor& a, const Tensor& b) {
  Call call(state);
  std::array views = {call.view(a), call.view(b)};
  require_same_count(views[0], views[1], 2);
  if (views[0].count() == 0) return {};
  for (View& view : views) view = as_terms(call, view);
  if (!share_axes(views) || views[0].rank() > LAMINA_MAX_RANK) {
    for (View& view : views) view = call.contiguous(view).merged();
  }
  return fetch(call, views[0].dtype, [&](const View& y) {
    const lamina_dot_desc desc = LAMINA_DOT_DESC_INIT;
    call.add(lamina_plan_dot, desc, {}, views[0], views[1], written(y));
  });
}

}  // namespace lamina::compat
