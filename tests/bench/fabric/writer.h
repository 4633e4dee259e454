#pragma once

#include <algorithm>
#include <string>

#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"
#include "portcap/tests/bench/contest.h"
#include "portcap/tests/bench/fabric/sockets.h"

// Bulk data from one process to another, by RDMA WRITE and by TCP in turns.
namespace portcap::bench {

inline constexpr std::size_t kBlock = 64 << 10;
inline constexpr int kBlocks = 20'000;

// Each turn sends one block again and again, whose every byte is the turn's number.
struct Order {
  bool by_tcp = false;
  std::byte filling{};
};

// The target makes no RDMA call while the writes come.
inline Result<void> BeTarget(const TcpListener& tcp) {
  Listener listener = PORTCAP_TRY(Listener::Open(":7471"));
  const Fd orders = PORTCAP_TRY(tcp.Accept());
  const Fd stream = PORTCAP_TRY(tcp.Accept());
  PORTCAP_TRY(Send(orders, BytesOf(true)));
  Connection connection = PORTCAP_TRY(PORTCAP_TRY(listener.AwaitRequest()).Accept());
  const Buffer block(kBlock, Access::kWrite);
  PORTCAP_TRY(Send(orders, BytesOf(PORTCAP_TRY(connection.Expose(block)))));

  while (const Result<Order> order = Receive<Order>(orders)) {
    for (int i = 0; order->by_tcp && i < kBlocks; ++i) PORTCAP_TRY(Receive(stream, block.bytes()));
    const bool right = std::ranges::count(block.bytes(), order->filling) == kBlock;
    PORTCAP_TRY(Send(orders, BytesOf(right)));
  }
  return {};
}

class Writer {
 public:
  static Result<Writer> Start(const sockaddr_in& tcp, std::string_view address) {
    Fd orders = PORTCAP_TRY(ConnectTcp(tcp));
    Fd stream = PORTCAP_TRY(ConnectTcp(tcp));
    PORTCAP_TRY(Receive<bool>(orders));
    Connection connection = PORTCAP_TRY(Connect(address));
    const auto place = PORTCAP_TRY(Receive<RemoteAddress>(orders));
    return Writer(std::move(orders), std::move(stream), std::move(connection), place);
  }

  Result<void> Compete(std::string work, std::string peer, double target) {
    return Play({.work = std::move(work),
                 .unit = "µs each",
                 .ours = std::bind_front(&Writer::ByRdma, this),
                 .peer = std::move(peer),
                 .theirs = std::bind_front(&Writer::ByTcp, this),
                 .target = target});
  }

 private:
  static constexpr int kInFlight = 64;

  Writer(Fd orders, Fd stream, Connection connection, RemoteAddress place)
      : orders_(std::move(orders)),
        stream_(std::move(stream)),
        connection_(std::move(connection)),
        place_(place) {}

  Result<double> ByRdma() {
    const Order order = NextOrder(false);
    const Stopwatch watch;
    for (int i = 0; i < kBlocks + kInFlight; ++i) {
      if (i >= kInFlight) PORTCAP_TRY(connection_.AwaitCompletion());
      if (i < kBlocks) PORTCAP_TRY(connection_.PostWrite(block_, place_));
    }
    PORTCAP_TRY(Send(orders_, BytesOf(order)));
    return Finish(watch);
  }

  Result<double> ByTcp() {
    const Order order = NextOrder(true);
    const Stopwatch watch;
    PORTCAP_TRY(Send(orders_, BytesOf(order)));
    for (int i = 0; i < kBlocks; ++i) PORTCAP_TRY(Send(stream_, block_.bytes()));
    return Finish(watch);
  }

  Order NextOrder(bool by_tcp) {
    std::ranges::fill(block_.bytes(), std::byte{++turns_});
    return {by_tcp, std::byte{turns_}};
  }

  Result<double> Finish(const Stopwatch& watch) const {
    if (PORTCAP_TRY(Receive<bool>(orders_))) return watch.Microseconds() / kBlocks;
    return Error{ErrorCode::kWrongResult, "the target's block is not the one that was sent",
                 "run the fabric's tests"};
  }

  Fd orders_;
  Fd stream_;
  Connection connection_;
  RemoteAddress place_;
  Buffer block_{kBlock};
  std::uint8_t turns_ = 0;
};

}  // namespace portcap::bench
