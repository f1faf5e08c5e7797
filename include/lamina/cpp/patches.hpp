// Cutting patches from an image and adding them back, as ptychography does.
#pragma once

#include <lamina/c/patches.h>

#include <lamina/cpp/plan.hpp>

namespace lamina {
inline namespace v1 {

inline Operation gather_patches(const Tensor& image, const Tensor& corners, const Tensor& probe,
                                const Tensor& patches) {
  const lamina_patches_desc desc = LAMINA_PATCHES_DESC_INIT;
  return {lamina_plan_gather_patches, desc, image, corners, probe, patches};
}
inline Operation scatter_patches(const Tensor& patches, const Tensor& corners, const Tensor& probe,
                                 const Tensor& image) {
  const lamina_patches_desc desc = LAMINA_PATCHES_DESC_INIT;
  return {lamina_plan_scatter_patches, desc, patches, corners, probe, image};
}
inline Operation patches_backward_probe(const Tensor& image, const Tensor& corners,
                                        const Tensor& patches, const Tensor& dprobe) {
  const lamina_patches_desc desc = LAMINA_PATCHES_DESC_INIT;
  return {lamina_plan_patches_backward_probe, desc, image, corners, patches, dprobe};
}

}  // namespace v1
}  // namespace lamina
