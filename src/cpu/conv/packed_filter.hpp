// A whole filter in the form that a method multiplies by. Each call makes it afresh in the
// workspace, unless the filter is constant: then the first call makes it in memory of its own.
#pragma once

#include <atomic>

#include "cpu/lib/method.hpp"
#include "ops/conv.hpp"

namespace lamina::cpu {

template <class T>
class PackedFilter {
 public:
  PackedFilter(Method& method, const ops::Conv& conv, int64_t count)
      : constant_(conv.constant_filter),
        count_(count),
        scratch_(method.reserve_shared<T>(constant_ ? 0 : count)) {}
  PackedFilter(const PackedFilter&) = delete;
  PackedFilter& operator=(const PackedFilter&) = delete;
  ~PackedFilter() { Release{}(kept_); }

  // Calls pack(memory) if it has to.
  template <class Pack>
  void update(const Call& call, const Pack& pack) const {
    try_update(call, [&](T* memory) { return pack(memory), true; });
  }

  // The same, where pack returns false for a filter that does not suit the method.
  template <class Pack>
  bool try_update(const Call& call, const Pack& pack) const {
    if (!constant_) return pack(scratch_.in(call));
    if (kept_ != nullptr) return true;
    if (unsuitable_) return false;
    // Threads that meet here each pack a copy, and one is kept. A lock would not survive a fork.
    std::unique_ptr<T, Release> copy(static_cast<T*>(operator new(count_ * sizeof(T), alignment)));
    if (!pack(copy.get())) {
      unsuitable_ = true;
      return false;
    }
    T* none = nullptr;
    if (kept_.compare_exchange_strong(none, copy.get())) std::ignore = copy.release();
    return true;
  }

  const T* in(const Call& call) const { return constant_ ? kept_.load() : scratch_.in(call); }

 private:
  static constexpr std::align_val_t alignment{cache_line};
  struct Release {
    void operator()(T* memory) const { operator delete(memory, alignment); }
  };

  bool constant_;
  int64_t count_;
  Scratch<T> scratch_;
  mutable std::atomic<T*> kept_ = nullptr;
  mutable std::atomic<bool> unsuitable_ = false;
};

}  // namespace lamina::cpu
