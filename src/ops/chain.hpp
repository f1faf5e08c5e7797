// A problem that is the same few others in turn on every device, and so needs no kernels.
#pragma once

#include <variant>

#include "core/steps.hpp"
#include "ops/elementwise.hpp"
#include "ops/fft.hpp"
#include "ops/fftshift.hpp"
#include "ops/patches.hpp"
#include "ops/reduce.hpp"

namespace lamina::ops {

struct Chain {
  using Link = std::variant<Elementwise, Fft, FftShift, Patches, Reduce>;

  // The signature ends with the result.
  explicit Chain(std::initializer_list<Operand> signature)
      : steps(signature, {}), y(*std::rbegin(signature)) {}

  Steps steps;  // for its temporaries
  Operand y;
  std::vector<Link> links;
  // The chain has the candidates of its last link, or with this those of the one before.
  bool has_closing_link = false;

  void close_with(const Link& link) {
    links.push_back(link);
    has_closing_link = true;
  }

  const Operand& result() const { return y; }
  double flops() const;
  int64_t table_bytes() const;

  // candidates_of takes each kind of link.
  template <class CandidatesOf>
  Candidates candidates(const CandidatesOf& candidates_of) const {
    std::vector<Candidates> choices;
    choices.reserve(links.size());
    for (const Link& link : links) choices.push_back(std::visit(candidates_of, link));
    return joined(choices);
  }

 private:
  Candidates joined(const std::vector<Candidates>& choices) const;
};

// The transforms that take several problems.
Chain describe_rfilter2_gradient(const lamina_filter2_desc& desc, const Operand& x,
                                 const Operand& dy, const Operand& dh);
// With backward, x is dy and y is dx.
Chain describe_fft_conv(bool backward, const Operand& x, const Operand& w, const Operand& y);
Chain describe_fft_conv_gradient(const Operand& x, const Operand& dy, const Operand& dw);
Chain describe_sense_normal(const Operand& x, const Operand& maps, const Operand& mask,
                            const Operand& y);

// The operand without the axes along which it only repeats.
Operand distinct_part(Operand operand);
// Copies the factor to a packed temporary of this type, and then solves the problem with that.
Chain with_packed_factor(Fft problem, DType dtype);

// Patches, with the sum over the axes that the result broadcasts along.
Chain describe_scatter_patches(const Operand& patches, const Operand& corners, const Operand& probe,
                               const Operand& image);
Chain describe_probe_gradient(const Operand& image, const Operand& corners, const Operand& patches,
                              const Operand& dprobe);

}  // namespace lamina::ops
