#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <optional>
#include <string_view>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/environment.h"

namespace portcap {

class DatagramQueue;

// Where a socket can send: a peer's socket, or a group. Only for the socket that gave it, which it
// may outlive. Copies are cheap, and may be used on any thread.
class Destination {
 private:
  friend class DatagramQueue;
  struct State;

  explicit Destination(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

struct Datagram {
  Bytes data;
  ibv_wc completion{};
  ibv_grh header{};  // As the device wrote it, if the completion has IBV_WC_GRH.
};

// Unreliable datagrams and multicast on one InfiniBand or RoCE port. It answers the lookups of
// other rdma_cm programs while it is in Find, Join or a call that receives. It may move between
// threads, but only one may use it at a time.
class DatagramSocket {
 public:
  // `local` is an address of that port, and a number in rdma_cm's UDP port space; 0 picks one.
  // `depth` datagrams can wait to be taken, and further ones are lost.
  static Result<DatagramSocket> Open(std::string_view local, int depth = 64,
                                     const Environment& environment = DefaultEnvironment());

  DatagramSocket(DatagramSocket&&) noexcept;
  DatagramSocket& operator=(DatagramSocket&&) noexcept;
  ~DatagramSocket();

  const Endpoint& endpoint() const;
  std::size_t largest_message() const;  // The port's MTU.
  ibv_qp* qp() const;

  // The socket at "ADDRESS:PORT" or "NAME:PORT".
  Result<Destination, ConnectError> Find(std::string_view peer, const Wait& wait = {});

  // The socket that sent it.
  Result<Destination> SenderOf(const Datagram& datagram);

  // `group` is an IP multicast address. It is left by Leave, or when the socket goes.
  Result<Destination, ConnectError> Join(std::string_view group, const Wait& wait = {});
  Result<void> Leave(std::string_view group);

  // Copies the message. It waits only while `depth` others have yet to leave the port.
  Result<void> Send(ByteView message, const Destination& to, const Wait& wait = {});

  // The loss of the port or the address is reported once, and the loss of the device for good.
  Result<Datagram> AwaitDatagram(const Wait& wait = {});

  // The same without blocking. In an event loop, call it until it gives nothing; fd() is readable
  // when it is worth calling again.
  Result<std::optional<Datagram>> PollDatagram();
  Result<int> fd();

 private:
  class State;

  explicit DatagramSocket(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace portcap
