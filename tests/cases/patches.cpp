#include "reference/patches.hpp"

#include "cases/cases.hpp"

namespace lamina::test {
namespace {

using reference::PatchOperand;

struct Scan {
  Shape image, probe, patches;
  lamina_dtype corner_type = LAMINA_INT32;
};

// Many patches overhang an edge, and a few are as far away as their type can say.
void place_corners(const Scan& scan, Arrays& in, Random& random) {
  Array& corners = in.at("corners");
  const double farthest = scan.corner_type == LAMINA_INT32 ? 0x1p31 - 1 : 0x1p62;
  for (int64_t i = 0; i < corners.count(); ++i) {
    const int64_t axis = i % 2 - 2;
    corners[i] =
        static_cast<double>(random.integer(-scan.patches.end()[axis], scan.image.end()[axis]));
    if (i % 11 == 10) corners[i] = random.one_in(2) ? farthest : -farthest;
  }
}

Problem problem_for(const Scan& scan, PatchOperand wanted, const Variant& variant) {
  const std::array names = {"image", "probe", "patches"};
  const std::array shapes = {scan.image, scan.probe, scan.patches};
  const auto result = static_cast<size_t>(wanted);
  std::vector<Operand> operands;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i != result) operands.push_back(variant.input(names[i], shapes[i]));
  }
  operands.push_back(variant.input("corners", {scan.patches.end()[-3], 2}));
  operands.back().dtype = scan.corner_type;
  operands.push_back(variant.result(names[result], shapes[result]));
  const int64_t terms =
      wanted == PatchOperand::patches
          ? 1
          : count_of(scan.patches) /
                std::max<int64_t>(1, scan.patches.back() * scan.patches.end()[-2]);
  return {
      .operands = operands,
      .operation =
          [=](const Tensors& t) {
            const Tensor &image = t.at("image"), &corners = t.at("corners");
            const Tensor &probe = t.at("probe"), &patches = t.at("patches");
            if (wanted == PatchOperand::patches)
              return gather_patches(image, corners, probe, patches);
            if (wanted == PatchOperand::image)
              return scatter_patches(patches, corners, probe, image);
            return patches_backward_probe(image, corners, patches, probe);
          },
      .reference =
          [=](Arrays in) {
            in[names[result]] = Array(shapes[result]);
            const auto [values, magnitudes] = reference::patches(
                wanted, in.at("image"), in.at("corners"), in.at("probe"), in.at("patches"));
            return Expectations{
                {names[result],
                 {.values = values,
                  .errors = scaled(summation_error(variant.type.dtype, 2 * terms), magnitudes)}}};
          },
      .shape_inputs = std::bind_front(place_corners, scan),
      .exact_on_integers = true};
}

void add(CaseList& list, const std::string& name, const Scan& scan, const Variants& variants) {
  list.add(name, variants,
           {{"gather", std::bind_front(problem_for, scan, PatchOperand::patches)},
            {"scatter", std::bind_front(problem_for, scan, PatchOperand::image)},
            {"backward_probe", std::bind_front(problem_for, scan, PatchOperand::probe)}});
}

}  // namespace

void add_patches_cases(CaseList list) {
  const Variants plain = {{c64, planar}};
  add(list, "scan", {{21, 40}, {6, 9}, {13, 6, 9}},
      {{c64, planar, Tier::smoke},
       {c64, batch_last},
       {c64, misaligned},
       {c64, strided},
       {c128, reversed},
       {f32, planar},
       {f64, sliced}});
  add(list, "modes", {{17, 12}, {3, 1, 5, 4}, {3, 9, 5, 4}, LAMINA_INT64},
      {{c64, planar, Tier::quick}, {c64, interleaved}});
  add(list, "images", {{2, 17, 12}, {5, 4}, {2, 9, 5, 4}}, plain);
  add(list, "probe_for_each", {{9, 70}, {7, 3, 33}, {7, 3, 33}}, plain);
  add(list, "one_weight", {{9, 11}, {}, {7, 3, 3}}, {{f32, planar}});
  add(list, "larger_than_image", {{3, 2}, {10, 12}, {5, 10, 12}}, plain);
  add(list, "many", {{40, 50}, {2, 2}, {9000, 2, 2}}, plain);
  add(list, "large", {{600, 520}, {90, 100}, {70, 90, 100}}, plain);
  add(list, "none", {{4, 5}, {2, 2}, {0, 2, 2}}, plain);
}

}  // namespace lamina::test
