#include "portcap/tools/commands/decode/rows.h"

namespace portcap::decode::rows {
namespace {

constexpr Message kVagueMessages[] = {
    {{"max locked memory|memlock|ulimit l & @rdma|openfabrics & please|too low|too small|increase"},
     {"locked memory",
      kAny,
      kSystem,
      "the process may not lock enough memory for RDMA",
      {kMemlock},
      kLimit}},
    {{"completed with error & net ofi"},
     {"libfabric completion",
      kAny,
      kTransferFailed,
      "a request failed in libfabric; the line gives the provider's own reason",
      {kPeerGone, {"on EFA: the security group does not allow all traffic to and from itself"}},
      "look in the peer's log, and run again with FI_LOG_LEVEL=warn"}},
    {{"completion with error at", "communicator encountered a fatal error",
      "cq transport error|cq error & qpair|queue pair",
      "error cqe|cqe with error|cqe error & @rdma"},
     {"failed transfer",
      kAny,
      kTransferFailed,
      "a transfer failed, and this line does not say why",
      {kPeerGone},
      "look nearby for a completion status or an asynchronous event, here and in the peer's log"}},
    {{"rdma connection establishment failed|rdma connect error|failed to connect rqpair|unable to "
      "connect the rqpair",
      "nvme rdma & failed to create admin qpair",
      "failed to handle rdma cm event|unable to perform rdma client|failed to connect rdma "
      "cm|failed to connect through rdma "
      "cm|unable to connect the hca s"},
     {"failed connection",
      kAny,
      kUnreachable,
      "an RDMA connection could not be made; an earlier line may give the CM event or the call",
      {kNotStarted,
       kPlainNetdev,
       {"with -12: the card or the host lacks the memory for so many queues"}},
      kDoctor}},
    {{"failed to exchange & between server and",
      "unable to init the socket connection|unable to read from socket rdma cm|unable to read to "
      "socket rdma cm|unable to write to socket rdma cm|couldn t read remote address|unable to "
      "open file descriptor for socket connection",
      "couldn t connect to|couldn t listen to port & 18515"},
     {"perftest set-up",
      kAny,
      kDisconnected,
      "perftest's two sides could not exchange their settings",
      {{"the other side has not started or has failed, or a firewall blocks TCP port 18515"},
       {"the two sides have different options or versions"}},
      "read the other side's output, and run the same version with the same options on both"}},
    {{"couldn t create ib resources|unable to create rdma cm resources|unable to create rdma "
      "resources",
      "init failed for & ibrc|ibgda|ibdevx",
      "failed to initialize rdma contexts|failed to create ucp worker|error initializing an "
      "openfabrics device|no openfabrics "
      "connection schemes"},
     {"failed set-up",
      kAny,
      kUnavailable,
      "the program could not set up its RDMA device; an earlier line may name the call",
      {kMemlock,
       {"Open MPI's old openib component does not know the card; `--mca pml ucx --mca btl ^openib` "
        "avoids it"}},
      kDoctorHere}},
    {{"kiblnd & timed out",
      "nvme & starting error recovery|failed nvme keep alive|keep alive timer expired & !tcp|fc"},
     {"storage time-out",
      kAny,
      kTimedOut,
      "a storage connection stopped answering",
      {kPeerGone,
       kBadCable,
       {"packets are dropped under load, as PFC or ECN is not set up", kRoce}},
      "run `portcap doctor` on both hosts, which checks PFC and link_downed"}},
    {{"connection closed by remote peer|remote process exited & nccl|ncclremoteerror"},
     {"NCCL peer gone",
      kAny,
      kDisconnected,
      "another rank ended or could not be reached; the cause is usually in that rank's log",
      {{"it failed first, or was killed for lack of memory"}, kPeerGone},
      "run with NCCL_DEBUG=WARN, and decode the logs of all ranks"}},
    {{"nccl & socketstartconnect|socketpollconnect|connect to & failed|returned|refused"},
     {"NCCL socket",
      kAny,
      kUnreachable,
      "NCCL could not make the TCP connection over which it sets up RDMA",
      {{"it chose an interface that the peer cannot reach, such as a container bridge"},
       {"a firewall is in the way, or the other rank has ended"}},
      "set NCCL_SOCKET_IFNAME to an interface that joins the hosts, and look in the other rank's "
      "log"}},
    // These say only who complained, so they come last.
    {{"@card & 0000 & failed|error|couldn t|could not|unable & !nccl|ucx",
      "infiniband mlx5|infiniband mlx4|infiniband efa|infiniband bnxt & failed|error|couldn t & "
      "!sys|nccl|ucx"},
     {"driver error",
      kAny,
      kSystem,
      "the card's driver reported an error that portcap has no particular account of",
      {{"the card's firmware has failed, or is too old for the driver"},
       {"a program asked for something that the card lacks, which may be harmless"}},
      "`portcap doctor` shows whether the card still has a working RDMA device; the driver's first "
      "complaint matters most"}},
    {{"nccl warn net ib|nccl warn net ofi & failed|error|couldn t|could not|unable",
      "ucx error & mlx5|mlx4|ib|rdmacm|verbs|qp",
      "rdma c|rdma verbs c & error & failed|unable|could not|cannot"},
     {"library error",
      kAny,
      kSystem,
      "a library's RDMA transport reported an error that portcap has no particular account of",
      {},
      "look for an earlier error, and run `portcap doctor` under the job's launcher"}},
};

}  // namespace

std::span<const Message> VagueMessages() { return kVagueMessages; }

}  // namespace portcap::decode::rows
