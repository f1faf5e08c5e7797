// A thread-safe map of bounded size that forgets the entry used longest ago. A value that has
// a member `cache_weight` counts as that many entries.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/fork_safe_mutex.hpp"

namespace lamina {

template <class Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // make runs unlocked, since it may compile for seconds. When two threads race, the first value
  // stored serves both.
  template <class Make>
  std::shared_ptr<Value> get(std::string_view key, const Make& make) {
    {
      const std::lock_guard lock(mutex_);
      if (auto found = touch(key)) return found;
    }
    std::shared_ptr<Value> value = make();
    // Both are destroyed after the lock is released. Running out of memory changes nothing.
    Entries added, evicted;
    added.emplace_back(key, value);
    const std::lock_guard lock(mutex_);
    if (auto found = touch(key)) return found;
    index_.emplace(added.front().first, added.begin());
    entries_.splice(entries_.begin(), added);
    weight_ += weight_of(*value);
    while (weight_ > capacity_) {
      weight_ -= weight_of(*entries_.back().second);
      index_.erase(entries_.back().first);
      evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    }
    return value;
  }

  void clear() {
    Entries evicted;
    const std::lock_guard lock(mutex_);
    index_.clear();
    weight_ = 0;
    evicted.swap(entries_);
  }

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<Value>>>;

  static size_t weight_of(const Value& value) {
    if constexpr (requires { value.cache_weight; }) return value.cache_weight;
    return 1;
  }

  std::shared_ptr<Value> touch(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  size_t capacity_;
  size_t weight_ = 0;
  ForkSafeMutex mutex_;
  Entries entries_;  // most recently used first
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace lamina
