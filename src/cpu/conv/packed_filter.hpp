// A whole filter in the form that a method multiplies by. Each call makes it afresh in the
// workspace, unless the filter is constant: then the first call makes it in memory of its own.
#pragma once

#include <atomic>

#include "core/host_memory.hpp"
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
  ~PackedFilter() { FreeHostMemory{}(kept_); }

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
    HostMemory copy = allocate_host(std::max<int64_t>(count_, 1) * int64_t{sizeof(T)});
    T* const memory = static_cast<T*>(copy.get());
    if (!pack(memory)) {
      unsuitable_ = true;
      return false;
    }
    T* none = nullptr;
    if (kept_.compare_exchange_strong(none, memory)) std::ignore = copy.release();
    return true;
  }

  const T* in(const Call& call) const { return constant_ ? kept_.load() : scratch_.in(call); }

 private:
  bool constant_;
  int64_t count_;
  Scratch<T> scratch_;
  mutable std::atomic<T*> kept_ = nullptr;
  mutable std::atomic<bool> unsuitable_ = false;
};

}  // namespace lamina::cpu
