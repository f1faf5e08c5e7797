#include "cases/cases.hpp"
#include "reference/reference.hpp"

namespace lamina::test {
namespace {

Problem problem_for(const Shape& x, const Shape& y, const Variant& variant) {
  return {{variant.input("x", x), variant.result("y", y)},
          [](const Tensors& t) { return sum(t.at("x"), t.at("y")); },
          [=](const Arrays& in) {
            const double error = summation_error(variant.type.dtype, count_of(x) / count_of(y));
            return Expectations{{"y",
                                 {reference::sum(in.at("x"), y),
                                  scaled(error, reference::sum(in.at("x").absolute(), y))}}};
          },
          {},
          true};
}

void add(CaseList& list, const std::string& name, const Shape& x, const Shape& y,
         const Variants& variants) {
  list.add(name, variants, {{"forward", std::bind_front(problem_for, x, y)}});
}

}  // namespace

void add_reduce_cases(CaseList list) {
  const Variants both = {{f32, planar}, {f32, interleaved}};
  add(list, "channels", {3, 12, 5, 7}, {12, 1, 1}, every_variant());
  add(list, "batch", {33, 8, 3, 3}, {8, 3, 3},
      {{f32, planar}, {f32, interleaved, Tier::quick}, {f16, batch_last}});
  add(list, "long_channels", {16, 5, 31, 33}, {5, 1, 1},
      {{f32, planar, Tier::quick}, {f32, interleaved, Tier::quick}, {bf16, interleaved}});
  add(list, "everything", {3, 7, 41, 43}, {}, {{f32, planar}, {f16, planar}, {f64, strided}});
  add(list, "alternate_axes", {3, 4, 5, 6, 2, 3}, {3, 1, 5, 1, 2, 1}, both);
  add(list, "nothing", {3, 4, 5}, {3, 4, 5}, {{f32, mixed}});
  add(list, "one_element", {1}, {1}, {{f32, planar}});
  add(list, "rows_70001", {70001, 3}, {70001, 1}, {{f32, planar}, {f32, batch_last}});
  add(list, "empty_batch", {0, 4, 3, 3}, {4, 1, 1}, {{f32, planar, Tier::quick}});
  add(list, "net_bias1", {128, 32, 28, 28}, {32, 1, 1},
      {{f32, interleaved, Tier::full}, {f16, planar, Tier::full}});
  Random random("reduce");
  for (int i = 0; i < 10; ++i) {
    const Shape x = {random.integer(1, 9), random.integer(1, 70), random.integer(1, 9),
                     random.integer(1, 20)};
    Shape y = x;
    for (int64_t& size : y) size = random.one_in(2) ? 1 : size;
    add(list, "random" + std::to_string(i), x, y, {random_variant(random)});
  }
}

}  // namespace lamina::test
