#include "ops/pool.hpp"

#include "api/planner.hpp"
#include "api/tensors.hpp"
#include "ops/elementwise.hpp"
#include "ops/reduce.hpp"

using namespace lamina::api;
using namespace lamina::ops;

template <>
inline constexpr size_t lamina::api::first_size<lamina_pool_desc> = offsetof(lamina_pool_desc,
                                                                             axes);

namespace lamina::api {
namespace {

Candidates kernels_on(Device& device, const Pool& pool) {
  Accelerator* accelerator = device.accelerator();
  return accelerator != nullptr ? gpu::candidates(pool, *accelerator) : cpu::candidates(pool);
}

// An average over whole axes is a scaled sum, and its gradient a scaled broadcast.
Candidates over_whole_axes(Device& device, const Pool& pool) {
  Candidates all =
      pool.is_gradient()
          ? candidates_on(device, describe_copy(pool.y, pool.x))
          : candidates_on(device, describe_reduce(LAMINA_REDUCE_DESC_INIT, pool.x, pool.y));
  const auto divisor = static_cast<double>(pool.frames.fixed_extent * pool.rows.fixed_extent *
                                           pool.columns.fixed_extent);
  for (Candidate& candidate : all) {
    candidate.name = concat("whole_axes+", candidate.name);
    candidate.prepare = [divisor, prepare = candidate.prepare]() -> Executor {
      return [divisor, executor = prepare()](Stream& stream, Call call) {
        call.alpha /= divisor;
        executor(stream, call);
      };
    };
  }
  return all;
}

// The first pixel that equals each maximum is found, into the workspace, and then gets the
// gradient.
Candidates through_found_winners(Device& device, const Pool& pool) {
  constexpr int indices_slot = 4;
  const auto [search, gradient] = through_indices(pool, indices_slot);
  const Candidate finder = choose(kernels_on(device, search));
  const int64_t indices_bytes = round_up(gradient.indices.bytes(), max_alignment);
  Candidates all = kernels_on(device, gradient);
  for (Candidate& candidate : all) {
    candidate.name = concat("find+", candidate.name);
    candidate.seconds += finder.seconds;
    candidate.workspace_bytes =
        indices_bytes + std::max(candidate.workspace_bytes, finder.workspace_bytes);
    candidate.prepare = [=, prepare = candidate.prepare]() -> Executor {
      return [=, find = finder.prepare(), pass = prepare()](Stream& stream, const Call& call) {
        std::array<Address, indices_slot + 1> addresses{};
        std::ranges::copy(call.addresses, addresses.begin());
        addresses[indices_slot] = call.workspace;
        find(stream, {addresses, call.workspace + indices_bytes});
        pass(stream, {addresses, call.workspace + indices_bytes, call.alpha, call.beta});
      };
    };
  }
  return all;
}

}  // namespace

template <>
Candidates candidates_on(Device& device, const Pool& problem) {
  if (problem.first_equal_only) return through_found_winners(device, problem);
  if (problem.averages() && std::ranges::all_of(problem.axes(), &PoolAxis::is_all_or_nothing)) {
    return over_whole_axes(device, problem);
  }
  return kernels_on(device, problem);
}

}  // namespace lamina::api

lamina_status lamina_pool_output_shape(const lamina_pool_desc* desc, const lamina_tensor* x,
                                       int64_t* shape) {
  return guarded([&] {
    non_null(shape, "shape");
    std::ranges::copy(pool_output_shape(read_struct(desc, "desc"), read_tensor(x, "x")), shape);
  });
}

lamina_status lamina_plan_pool_forward(lamina_device* device, const lamina_pool_desc* desc,
                                       const lamina_tensor* x, const lamina_tensor* y,
                                       const lamina_tensor* indices,
                                       const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan(
      {"pool_forward",
       device,
       {{"x", x, Role::input}, {"y", y, Role::output}, {"indices", indices, Role::side_output}},
       options,
       plan},
      desc, [](const auto& checked, const Signature& operands) {
        return describe_pool(Pass::forward, checked, operands[0], operands[1], operands[2]);
      });
}

lamina_status lamina_plan_pool_backward(lamina_device* device, const lamina_pool_desc* desc,
                                        const lamina_tensor* dy, const lamina_tensor* indices,
                                        const lamina_tensor* dx, const lamina_plan_options* options,
                                        lamina_plan** plan) {
  return make_plan({"pool_backward",
                    device,
                    {{"dy", dy, Role::input},
                     {"indices", indices, Role::optional_input},
                     {"dx", dx, Role::output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_pool(Pass::backward, checked, operands[2], operands[0],
                                          operands[1]);
                   });
}

lamina_status lamina_plan_pool_backward_by_value(lamina_device* device,
                                                 const lamina_pool_desc* desc,
                                                 const lamina_tensor* x, const lamina_tensor* y,
                                                 const lamina_tensor* dy, const lamina_tensor* dx,
                                                 const lamina_plan_options* options,
                                                 lamina_plan** plan) {
  return make_plan({"pool_backward_by_value",
                    device,
                    {{"x", x, Role::input},
                     {"y", y, Role::input},
                     {"dy", dy, Role::input},
                     {"dx", dx, Role::output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_pool_by_value(checked, operands[0], operands[1], operands[2],
                                                   operands[3]);
                   });
}
