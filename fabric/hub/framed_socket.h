#pragma once

#include <sys/un.h>

#include <array>
#include <atomic>
#include <deque>
#include <filesystem>
#include <functional>
#include <mutex>

#include "portcap/base/bytes.h"
#include "portcap/base/fd.h"
#include "portcap/base/io/poller.h"
#include "portcap/base/result.h"
#include "portcap/fabric/packet_buffer.h"

// Frames over a Unix stream socket.
namespace portcap::fabric::hub {

// It travels as two 32-bit sizes, and then its two parts.
struct Frame {
  Bytes fields;
  PacketBuffer content;
};

struct FrameLimits {
  std::size_t fields = 0;
  std::size_t content = 0;
  bool descriptor = false;  // Whether to take one.
};

Result<sockaddr_un> SocketAddressOf(const std::filesystem::path& path);

// One end of a socket, which blocks only in Drain. Thread-safe, but only the thread that waits on
// the poller may Serve. Must not outlive the poller.
class FramedSocket {
 public:
  FramedSocket(Fd socket, const Poller& poller, FrameLimits limits);
  FramedSocket(const FramedSocket&) = delete;
  FramedSocket& operator=(const FramedSocket&) = delete;
  ~FramedSocket();

  // Once, before anything is sent.
  Result<void> Watch() const { return poller_.Add(socket_.get(), EPOLLIN); }

  // What the socket will not take is queued for Serve. If the peer has gone, it is dropped.
  void Send(Frame frame);
  void Drain();                                               // Waits until nothing is queued.
  std::size_t backlog() const { return backlog_; }            // In bytes of memory.
  std::uint32_t frames_sent() const { return frames_sent_; }  // It wraps.

  // The peer gets a copy of the descriptor no later than the next frame, if the system allows. It
  // must stay open for as long as this. TakeDescriptor is for after that frame has been served.
  void Enclose(int descriptor);
  Fd TakeDescriptor() { return std::move(received_); }

  // Answers the poller's events with a bounded amount of work. False once the peer has ended or has
  // sent too large a frame, or `take` has returned false. What `take` sends on the poller's pipes
  // goes out at the end, in one write each, so it must destroy none of them.
  bool Serve(std::uint32_t events, const std::function<bool(Frame)>& take);

  bool PeerHasGone() const;  // What it sent may still be there to serve.

  void Finish();  // The peer sees the end after what is queued.
  void Break();   // Both sides see it at once.

  // Leaves the socket to another process that shares it. Nothing may be called afterwards.
  void Disown() { socket_ = {}; }

 private:
  using Sizes = std::array<std::uint32_t, 2>;

  struct Outgoing {
    Sizes sizes;
    Frame frame;

    std::array<ByteView, 3> parts() const { return {BytesOf(sizes), frame.fields, frame.content}; }
    std::size_t size() const { return sizeof sizes + sizes[0] + sizes[1]; }
    std::size_t weight() const { return sizeof *this + frame.fields.capacity() + sizes[1]; }
  };

  enum class Part { kSizes, kFields, kContent };

  void Flush();
  bool WriteSome();
  void Discard();

  bool Receive(const std::function<bool(Frame)>& take);
  std::span<std::byte> Missing();
  bool Advance(std::size_t count, const std::function<bool(Frame)>& take);

  Fd socket_;
  const Poller& poller_;
  const FrameLimits limits_;

  std::mutex mutex_;
  std::deque<Outgoing> queue_;  // Guarded by mutex_, like the next four.
  std::size_t written_ = 0;     // Of the first.
  bool full_ = false;           // The poller watches for room.
  bool finished_ = false;
  int enclosed_ = -1;
  std::atomic<std::size_t> backlog_ = 0;
  std::atomic<std::uint32_t> frames_sent_ = 0;

  std::vector<FramedSocket*> to_flush_;  // When Serve ends.
  Fd received_;

  // The frame that is coming in.
  Part part_ = Part::kSizes;
  std::size_t filled_ = 0;  // Of that part.
  Sizes sizes_{};
  Frame frame_;
};

}  // namespace portcap::fabric::hub
