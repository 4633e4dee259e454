#pragma once

#include <cstddef>
#include <vector>

namespace portcap {

// A queue that allocates only when it holds more than ever before, and not at all until it is used.
template <typename T>
class Fifo {
 public:
  bool empty() const { return head_ == tail_; }
  std::size_t size() const { return tail_ - head_; }
  const T& front() const { return ring_[head_ & mask_]; }
  const T& operator[](std::size_t index) const { return ring_[(head_ + index) & mask_]; }

  // It lasts until the next Push.
  const T& Pop() { return ring_[head_++ & mask_]; }

  void Push(const T& value) {
    if (size() == capacity_) Grow();
    ring_[tail_++ & mask_] = value;
  }

 private:
  [[gnu::noinline]] void Grow() {
    std::vector<T> larger(capacity_ == 0 ? 4 : 2 * capacity_);
    for (std::size_t i = 0; i < capacity_; ++i) larger[i] = Pop();
    ring_ = std::move(larger);
    head_ = 0;
    tail_ = capacity_;
    capacity_ = ring_.size();
    mask_ = capacity_ - 1;
  }

  std::vector<T> ring_;
  std::size_t capacity_ = 0;  // A power of two.
  std::size_t mask_ = 0;
  std::size_t head_ = 0;
  std::size_t tail_ = 0;
};

}  // namespace portcap
