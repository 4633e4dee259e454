#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <queue>
#include <vector>

namespace portcap::ucma {

// Owns objects under small numbers, and gives out the lowest free one first, as Linux does.
// librdmacm counts on that: it indexes a table by them. T has a member `number`.
template <typename T>
class Slots {
 public:
  T& Add(T value) {
    if (free_.empty()) {
      free_.push(static_cast<std::uint32_t>(slots_.size()));
      slots_.emplace_back();
    }
    value.number = free_.top();
    free_.pop();
    std::unique_ptr<T>& slot = slots_[value.number];
    slot = std::make_unique<T>(std::move(value));
    return *slot;
  }

  // Null if there is none.
  T* Find(std::uint32_t number) const {
    return number < slots_.size() ? slots_[number].get() : nullptr;
  }

  void Remove(const T& value) {
    const std::uint32_t number = value.number;
    slots_[number].reset();
    free_.push(number);
  }

 private:
  std::vector<std::unique_ptr<T>> slots_;
  std::priority_queue<std::uint32_t, std::vector<std::uint32_t>, std::greater<>> free_;
};

}  // namespace portcap::ucma
