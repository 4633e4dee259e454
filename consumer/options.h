#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>

#include "portcap/addr/resolve.h"
#include "portcap/base/bytes.h"
#include "portcap/base/wait.h"
#include "portcap/consumer/fit.h"

// Every field has an initializer, so that g++ does not warn of those that a caller leaves out.
namespace portcap {

class Connection;

// Verbs objects that stay the caller's, and must outlive the connection and the buffers that it
// used. The library makes what is null. A CQ or an SRQ needs its PD beside it.
struct OwnVerbs {
  ibv_pd* pd = nullptr;
  ibv_cq* cq = nullptr;  // The caller then polls it.
  ibv_srq* srq = nullptr;
  ibv_qp* qp = nullptr;  // Of type RC, and it brings all the others. It is reset first.
};

// How soon this side's requests fail once the peer is gone: after about (count + 1) * ack_timeout.
// What is empty is left to the connection manager. On iWARP, TCP decides instead.
struct Retries {
  std::optional<int> count{};             // 0 to 7.
  std::optional<int> not_ready_count{};   // When the peer has posted no receive. 7 is for ever.
  std::optional<Duration> ack_timeout{};  // Rounded up to 4.096 µs times a power of two.
};

// Whether the first path is to be tried before the second. Paths that tie keep their order.
using Ranking = std::function<bool(const Path&, const Path&)>;

// By the port's rate.
bool Faster(const Path& first, const Path& second);

// By the device's distance from a NUMA node, and then by rate. By default, the calling thread's.
Ranking Nearer(std::optional<int> numa_node = std::nullopt);

// For either end of a new connection. Whatever the functions refer to must last while it is being
// made, and for as long as Reconnect may be called.
struct ConnectionOptions {
  Bytes private_data{};
  ReadDepths read_depths{};  // Lowered to what the port and the peer allow.
  int queue_depth = 64;      // Room for this many receives, and as many other requests.
  Retries retries{};

  // Without one the connection holds no descriptor, but a wait for a completion can only look
  // every millisecond. For programs that poll, or have more connections than descriptors.
  bool completion_channel = true;

  Duration timeout = kDefaultTimeout;  // For the whole of it, however many addresses are tried.
  std::stop_token stop{};              // Cancels a blocking Connect or Accept.

  // Runs before the peer can send. Post receives here: on iWARP a SEND that finds none ends the
  // connection. It runs for each address that is tried, so make the buffers beforehand.
  std::function<Result<void>(Connection&)> prepare{};

  // Asked once the port is known. Addresses are then tried one at a time, in equal shares of time.
  std::function<Result<OwnVerbs>(const Port&)> own_verbs{};

  // On iWARP, the side that accepts keeps its requests back until a message has come, or for this
  // long: data that arrives with the handshake's reply breaks it.
  Duration first_request_delay = std::chrono::milliseconds(100);

  // The rest are for the side that connects. Accept refuses a source or a type of service.
  std::optional<Address> source{};
  std::optional<std::uint8_t> type_of_service{};

  Ranking ranking = Faster;  // Empty keeps the order that was given.

  // How long an address has to itself, before the next is tried beside it.
  Duration stagger = std::chrono::milliseconds(250);
};

}  // namespace portcap
