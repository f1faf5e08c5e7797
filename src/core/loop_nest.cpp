#include "core/loop_nest.hpp"

#include <cstdlib>

namespace lamina {

std::vector<Layout> simplify_loops(const std::vector<Layout>& views) {
  const Layout& lead = views.front();
  std::vector<int> axes;
  for (int axis = 0; axis < lead.rank(); ++axis) {
    if (lead.shape[axis] != 1) axes.push_back(axis);
  }
  // A broadcast axis has no locality to offer, so it goes outermost.
  const auto step = [&](int axis) {
    return lead.strides[axis] == 0 ? max_elements : std::abs(lead.strides[axis]);
  };
  std::ranges::stable_sort(axes, std::greater{}, step);

  std::vector<Layout> loops;
  loops.reserve(views.size());
  for (const Layout& view : views) loops.push_back({view.dtype, {}, {}, view.alignment});
  for (const int axis : axes) {
    const int last = loops.front().rank() - 1;
    bool merges = last >= 0;
    for (size_t i = 0; merges && i < views.size(); ++i) {
      merges = loops[i].strides[last] == views[i].strides[axis] * lead.shape[axis];
    }
    for (size_t i = 0; i < views.size(); ++i) {
      if (merges) {
        loops[i].shape[last] *= lead.shape[axis];
        loops[i].strides[last] = views[i].strides[axis];
      } else {
        loops[i].shape.push_back(lead.shape[axis]);
        loops[i].strides.push_back(views[i].strides[axis]);
      }
    }
  }
  if (axes.empty()) {
    for (Layout& loop : loops) loop = {loop.dtype, {1}, {0}, loop.alignment};
  }
  return loops;
}

}  // namespace lamina
