// Lamina's C++20 interface: a header-only wrapper that owns the C handles and throws lamina::Error.
// lamina.h is the reference for what each operation computes.
//
//   const lamina::Device device;
//   lamina::Stream stream(device);
//   const auto y = lamina::Tensor::empty(device, lamina::conv_output_shape({}, x, w));
//   stream.run(lamina::conv_forward({}, x, w, std::nullopt, y));
#pragma once

#include <lamina/cpp/device.hpp>
#include <lamina/cpp/operations.hpp>
#include <lamina/cpp/plan.hpp>
#include <lamina/cpp/plan_list.hpp>
#include <lamina/cpp/stream.hpp>
#include <lamina/cpp/tensor.hpp>
#include <lamina/cpp/tuning.hpp>
