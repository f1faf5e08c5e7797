// A thread-safe map of bounded size that forgets the entry used longest ago.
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
    Entries evicted;  // destroyed after the lock is released
    const std::lock_guard lock(mutex_);
    if (auto found = touch(key)) return found;
    entries_.emplace_front(key, value);
    index_.emplace(entries_.front().first, entries_.begin());
    if (entries_.size() > capacity_) {
      index_.erase(entries_.back().first);
      evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    }
    return value;
  }

  void clear() {
    Entries evicted;
    const std::lock_guard lock(mutex_);
    index_.clear();
    evicted.swap(entries_);
  }

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<Value>>>;

  std::shared_ptr<Value> touch(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  size_t capacity_;
  ForkSafeMutex mutex_;
  Entries entries_;  // most recently used first
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace lamina
