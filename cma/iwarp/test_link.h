#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <utility>

#include "portcap/base/io/timer_queue.h"
#include "portcap/cma/iwarp/stream.h"

namespace portcap::iwarp {

// For tests: the two ends of a stream that loses nothing. Must outlive them and the timer queue's
// work.
class TestLink {
 public:
  static constexpr std::size_t kUncut = std::numeric_limits<std::size_t>::max();

  // Sees each write, and a close as an empty one.
  using Watcher = std::function<void(int side, ByteView bytes)>;

  explicit TestLink(TimerQueue& timer_queue, std::size_t piece_size = kUncut, Watcher watcher = {})
      : timer_queue_(timer_queue), piece_size_(piece_size), watcher_(std::move(watcher)) {}

  // Side 0 or 1.
  std::unique_ptr<Stream> Open(int side) { return std::make_unique<End>(*this, side); }

 private:
  class End final : public Stream {
   public:
    End(TestLink& link, int side) : link_(link), side_(side) {}
    ~End() override {
      link_.ReaderOf(side_) = {};
      link_.Send(side_, {});
    }

    void Read(Reader reader) override { link_.ReaderOf(side_) = std::move(reader); }
    void Write(ByteView bytes) override { link_.Send(side_, bytes); }

   private:
    TestLink& link_;
    int side_;
  };

  Stream::Reader& ReaderOf(int side) { return readers_.at(static_cast<std::size_t>(side)); }

  void Send(int side, ByteView bytes) {
    if (watcher_) watcher_(side, bytes);
    do {
      const ByteView piece = bytes.first(std::min(bytes.size(), piece_size_));
      bytes = bytes.subspan(piece.size());
      timer_queue_.Post({}, [this, side, data = Bytes(piece.begin(), piece.end())] {
        const Stream::Reader reader = ReaderOf(1 - side);
        if (reader.on_data) data.empty() ? reader.on_end(0) : reader.on_data(data);
      });
    } while (!bytes.empty());
  }

  TimerQueue& timer_queue_;
  std::size_t piece_size_;
  Watcher watcher_;
  std::array<Stream::Reader, 2> readers_;
};

}  // namespace portcap::iwarp
