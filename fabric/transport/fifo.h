#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace portcap::fabric::transport {

// A queue that, unlike std::deque, takes no memory until it is used, and then stops allocating.
// Only Push moves its items.
template <typename T>
class Fifo {
 public:
  bool empty() const { return size() == 0; }
  std::size_t size() const { return items_.size() - first_; }
  T& front() { return items_[first_]; }
  T& operator[](std::size_t index) { return items_[first_ + index]; }
  auto begin() { return items_.begin() + static_cast<std::ptrdiff_t>(first_); }
  auto end() { return items_.end(); }
  auto begin() const { return items_.begin() + static_cast<std::ptrdiff_t>(first_); }
  auto end() const { return items_.end(); }

  void Push(T item) {
    if (items_.size() == items_.capacity() && first_ >= size()) {
      items_.erase(items_.begin(), begin());
      first_ = 0;
    }
    items_.push_back(std::move(item));
  }

  T Pop() {
    T item = std::move(items_[first_++]);
    if (empty()) Clear();
    return item;
  }

  void Clear() {
    items_.clear();
    first_ = 0;
  }

 private:
  std::vector<T> items_;
  std::size_t first_ = 0;  // Those before it are spent.
};

}  // namespace portcap::fabric::transport
