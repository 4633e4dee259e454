#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "portcap/base/error.h"

// What each code means, as constant tables. Every subject has a row for kAny status.
namespace portcap::decode::rows {

using enum ErrorCode;

// A bit for each Transport.
enum Where : unsigned { kAll = 0, kIb = 1, kRoce = 2, kIwarp = 4, kIbCm = 3, kEthernet = 6 };

struct CauseRow {
  const char* text = nullptr;
  Where where = kAll;
};

struct Row {
  std::string_view subject;
  std::optional<int> status;
  std::optional<ErrorCode> code;
  const char* text;
  CauseRow causes[6];  // The likeliest first.
  const char* next;
  Where where = kAll;
};

// A failure that is known by its words alone. A line is that message if any Pattern fits it.
struct Message {
  const char* patterns[5];
  Row row;
};

inline constexpr std::nullopt_t kAny = std::nullopt;
inline constexpr std::nullopt_t kFine = std::nullopt;

std::span<const Row> Events();
std::span<const Row> Completions();
std::span<const Row> Calls();
std::span<const Row> CallTopics();  // For groups of calls, and for special uses of one.
std::span<const Row> AsyncEvents();
std::span<const Row> EfaCompletions();

std::span<const Message> KernelMessages();
std::span<const Message> LibraryMessages();
std::span<const Message> VagueMessages();  // For lines that hold no code and name no call.

inline constexpr const char* kDoctor = "run `portcap doctor PEER` where the program runs";
inline constexpr const char* kRoute = "run `portcap route PEER` where the program runs";
inline constexpr const char* kCompare =
    "take `portcap snapshot` on both hosts, and run `portcap compare` on the two";
inline constexpr const char* kPeersLog = "look in the peer's log, for what came first";
inline constexpr const char* kKernelLog = "look in the kernel log (dmesg) on both hosts";
inline constexpr const char* kDoctorHere = "run `portcap doctor` where the program runs";
inline constexpr const char* kLimit =
    "run `portcap doctor` under the job's launcher, or with --pid PID";
inline constexpr const char* kFlaps =
    "`portcap doctor` shows the port's state and its link_downed total; if that grows, reseat or "
    "replace the cable";
inline constexpr const char* kEarlier = "look for the first error, in this log and in the peer's";
inline constexpr const char* kNothing = "nothing; look further on for the failure";
inline constexpr const char* kListeners =
    "on the peer, `rdma resource show cm_id` lists the listeners";
inline constexpr const char* kNoListenerText =
    "the peer answered, but nothing listens on that RDMA port at that address";
inline constexpr const char* kNoPortText =
    "a local failure: no RDMA port here owns the source address";
inline constexpr CauseRow kNotStarted{
    "the server has not started, has died, or uses another port number"};
inline constexpr CauseRow kPlainNetdev{
    "the address is routed over a netdev without RDMA, as a host name's often is"};
inline constexpr CauseRow kNoIpoib{
    "the IPoIB interface has no address, and rdma_cm by IP needs one", kIb};
inline constexpr CauseRow kNoGidHere{
    "in a container: the address has no GID in this network namespace", kRoce};
inline constexpr CauseRow kPeerGone{"the peer has died, or its link is down"};
inline constexpr CauseRow kMemlock{
    "the locked-memory limit of this very process is too low; an edit of limits.conf reaches only "
    "new logins"};
inline constexpr CauseRow kNoPeerMemory{
    "it is GPU memory, and neither dma-buf nor a peer-memory module (nvidia_peermem) is in use"};
inline constexpr CauseRow kAcs{
    "with GPU memory: PCIe ACS or the IOMMU diverts the traffic between the card and the GPU"};
inline constexpr CauseRow kBadCable{"a cable or transceiver is bad or loose, so the link flaps"};
inline constexpr CauseRow kReadDepths{
    "the read depth (max_rd_atomic) is over this card's limit, as when it is taken from a peer "
    "with another kind of card"};
inline constexpr CauseRow kByHand{
    "QPs cannot be wired by hand; they connect only through rdma_cm (perftest: -R)", kIwarp};
inline constexpr CauseRow kMtus{"the two ends have different MTUs", kIbCm};

}  // namespace portcap::decode::rows
