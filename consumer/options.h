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
#include "portcap/consumer/poll_group.h"
#include "portcap/consumer/work_request.h"

// Every field has an initializer, so that g++ does not warn of those that a caller leaves out.
namespace portcap {

class Connection;

// Verbs objects that stay the caller's, and must outlive the connection. The library makes what is
// null. A CQ or an SRQ needs its PD beside it. Peers whose connections have one PD can use each
// other's keys.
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

  // How long the peer waits before it repeats a message that found no receive posted here. It is
  // rounded up to one of InfiniBand's steps, which end at 655 ms.
  Duration not_ready_delay = std::chrono::microseconds(1280);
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

  // On iWARP, the side that accepts holds its requests until the peer's first frame has come. This
  // limits that wait, for a peer that sends nothing first. By default it is 1 s, or 100 ms on a
  // device that does not show the frame.
  std::optional<Duration> first_request_delay{};

  // These four are for the side that connects. Accept refuses a source or a type of service.
  std::optional<Address> source{};
  std::optional<std::uint8_t> type_of_service{};

  Ranking ranking = Faster;  // Empty keeps the order that was given.

  // How long an address has to itself, before the next is tried beside it.
  Duration stagger = std::chrono::milliseconds(250);

  // Only for peers that trust each other. Connections with this option share one protection domain
  // and one registration of each buffer, so a key that one peer is given works for the others.
  bool share_protection_domain = false;

  // A silent peer is probed within this time, during any wait or poll. If the probe
  // fails, or on iWARP has no answer for twice as long, the connection ends. kForever turns it off.
  Duration keepalive = std::chrono::seconds(10);

  // How long the destructor, or a Disconnect that does not block, waits for requests in flight.
  Duration close_timeout = kDefaultTimeout;

  // On iWARP an empty READ follows sends and writes at once, to confirm them. Without that they
  // cost less, but Flush and Disconnect fail with kUnconfirmed if the peer has closed first.
  bool confirm_each_request = true;

  // The most slices, and bytes of inline data, in one request. They are lowered to what the device
  // allows, and `Connection::limits` gives the result.
  int max_slices = 1;
  int max_inline_data = 0;

  // The connection joins this group, whose events name it by the tag. So does its
  // PendingConnection. ConnectEach adds each peer's index to the tag.
  std::optional<PollGroup> group{};
  std::uint64_t group_tag = 0;
};

}  // namespace portcap
