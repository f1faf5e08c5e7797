#include "ops/chain.hpp"

namespace lamina::ops {

double Chain::flops() const {
  double total = 0;
  for (const Link& link : links) total += std::visit([](auto& one) { return one.flops(); }, link);
  return total;
}

int64_t Chain::table_bytes() const {
  int64_t total = 0;
  for (const Link& link : links) {
    if (const Fft* fft = std::get_if<Fft>(&link)) total += fft->table_bytes();
  }
  return total;
}

Candidates Chain::joined(const std::vector<Candidates>& choices) const {
  const size_t main = choices.size() - (has_closing_link ? 2 : 1);
  Steps all = steps;
  for (size_t i = 0; i < main; ++i) all.then(choose(choices[i]));
  return has_closing_link ? all.ending_with("", choices[main], choose(choices.back()))
                          : all.ending_with("", choices[main]);
}

}  // namespace lamina::ops
