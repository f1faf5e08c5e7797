#include "cpu/candidates.hpp"
#include "cpu/conv/methods.hpp"

namespace lamina::cpu {

Candidates candidates(const ops::Conv& problem) {
  Candidates all;
  if (problem.local()) {
    offer_local(all, problem);
  } else if (problem.pass == ops::ConvPass::backward_filter) {
    offer_filter_gradient(all, problem);
  } else {
    offer_gather(all, problem);
  }
  return all;
}

}  // namespace lamina::cpu
