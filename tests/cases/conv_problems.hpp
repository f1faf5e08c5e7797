// Turns a convolution layer into the problems of its passes. The other conv files list the layers.
#pragma once

#include "cases/cases.hpp"

namespace lamina::test {

enum class Bias { none, per_channel, per_position };

// Drawn weights are often zero, and Winograd's method hands such a filter on. one_masked has a zero
// only in the first tap of one result channel.
enum class Weights { any, nonzero, one_masked };

inline constexpr lamina_activation relu = LAMINA_ACTIVATION_RELU;
inline constexpr Tier quick = Tier::quick;
inline constexpr Tier full = Tier::full;

inline const AxisOrder kcrs = {0, 1, 2, 3};
inline const AxisOrder krsc = {0, 2, 3, 1};
inline const AxisOrder crsk = {1, 2, 3, 0};
inline const AxisOrder rsck = {2, 3, 1, 0};

struct Layer {
  Shape x;
  int64_t k;
  HeightWidth r;
  ConvDesc desc{};
  Bias bias = Bias::per_channel;
  bool local = false;
  AxisOrder filter_order{};  // otherwise that of the images: kcrs, krsc or crsk
  bool one_infinity = false;
  Weights weights = Weights::any;

  bool on_volumes() const { return x.size() == 5; }
  Shape filter() const;
  Shape y() const;
  Shape w() const;  // the filter, or one for each position or tile of a local layer
};

// Adds the three passes, or only backward_filter for a layer with a filter_tile.
void add(CaseList& list, const std::string& name, const Layer& layer, const Variants& variants);

// Makes w what the layer asks for, with `unit` in the place of each zero. Its result channels lie
// along the given axis.
void shape_weights(const Layer& layer, int result_axis, double unit, Array& w);

// Gives the operands of five axes the layouts that their views have for four.
void lay_out_volumes(std::vector<Operand>& operands);

void add_grouped_layers(CaseList& list);
void add_local_layers(CaseList& list);
void add_volume_layers(CaseList& list);

}  // namespace lamina::test
