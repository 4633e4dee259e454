#include "portcap/tools/commands/decode/log_match.h"
#include "portcap/tools/commands/decode/rows.h"

namespace portcap::decode::rows {
namespace {

constexpr CauseRow kSecurityGroup{
    "the security group does not allow all traffic to and from itself; a rule for an address range "
    "is not enough"};
constexpr CauseRow kPeerEnded{"the peer's process ended or hangs, or its instance was stopped"};
constexpr const char* kCheckGroup =
    "look in the peer's log; if nothing ever got through, check the security group's inbound and "
    "outbound rules";

// The statuses are those of libfabric's EFA provider.
constexpr Row kEfaCompletions[] = {
    {kEfaCompletion,
     1,
     kDisconnected,
     "the QP was closed, so this request was discarded",
     {},
     kEarlier},
    {kEfaCompletion,
     5,
     kTransferFailed,
     "a local buffer is not covered by its registration",
     {{"it was freed or deregistered while in use"}},
     "check the buffer's address, length and descriptor"},
    {kEfaCompletion,
     7,
     kTransferFailed,
     "the peer refused access to its memory",
     {{"the key is stale, or the region lacks the right"}, kPeerEnded},
     kPeersLog},
    {kEfaCompletion, 9, kDisconnected, "the peer's QP no longer exists", {kPeerEnded}, kPeersLog},
    {kEfaCompletion,
     10,
     kTransferFailed,
     "the peer answered, but had no receive posted",
     {{"it does not poll often enough, or its receive queue is too small"}},
     kPeersLog},
    {kEfaCompletion,
     13,
     kUnreachable,
     "the peer's EFA device does not answer",
     {kSecurityGroup, kPeerEnded},
     kCheckGroup},
    {kEfaCompletion,
     14,
     kUnreachable,
     "the peer has no address handle for this side, which RDMA needs",
     {{"it has not inserted this side's address, or has removed it"}},
     kPeersLog},
    {kEfaCompletion,
     15,
     kUnreachable,
     "the peer's EFA device has never answered",
     {kSecurityGroup, {"the two instances are in different availability zones or VPCs"}},
     kCheckGroup},
    {kEfaCompletion,
     4124,
     kDisconnected,
     "the peer answered earlier, and has stopped",
     {kPeerEnded, {"the security group was changed while the job ran"}},
     kPeersLog},
    {kEfaCompletion,
     4126,
     kUnreachable,
     "the peer's EFA device can be reached, but its program never finished the handshake",
     {kPeerEnded, kSecurityGroup},
     kCheckGroup},
    {kEfaCompletion, kAny, kTransferFailed, "an EFA request failed", {}, kEarlier},
};

}  // namespace

std::span<const Row> EfaCompletions() { return kEfaCompletions; }

}  // namespace portcap::decode::rows
