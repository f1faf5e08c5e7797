// One function for each pass. Inputs come first, then outputs; the C headers give the formulas.
#pragma once

#include <lamina/lamina.h>

#include <lamina/cpp/batch_norm.hpp>
#include <lamina/cpp/conv.hpp>
#include <lamina/cpp/elementwise.hpp>
#include <lamina/cpp/fft.hpp>
#include <lamina/cpp/fused_conv.hpp>
#include <lamina/cpp/lrn.hpp>
#include <lamina/cpp/nll_loss.hpp>
#include <lamina/cpp/norm.hpp>
#include <lamina/cpp/patches.hpp>
#include <lamina/cpp/pool.hpp>
#include <lamina/cpp/reduce.hpp>
#include <lamina/cpp/resize.hpp>
#include <lamina/cpp/response_norm.hpp>
#include <lamina/cpp/softmax.hpp>
