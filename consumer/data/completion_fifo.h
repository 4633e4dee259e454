#pragma once

#include <infiniband/verbs.h>

#include <vector>

namespace portcap {

// Completions that have left the CQ, and that the program has yet to take. It allocates only when
// it holds more than ever before, and not at all until it is used.
class CompletionFifo {
 public:
  struct Entry {
    ibv_wc completion;
    bool is_tracked;  // Posted through the library, and so counted against the queue depth.
  };

  bool empty() const { return next_ == entries_.size(); }
  const Entry& front() const { return entries_[next_]; }

  // It lasts until the next Push.
  const Entry& Pop() { return entries_[next_++]; }

  void Push(const Entry& entry) {
    if (2 * next_ >= entries_.size()) {
      entries_.erase(entries_.begin(), entries_.begin() + static_cast<std::ptrdiff_t>(next_));
      next_ = 0;
    }
    entries_.push_back(entry);
  }

 private:
  std::vector<Entry> entries_;
  std::size_t next_ = 0;
};

}  // namespace portcap
