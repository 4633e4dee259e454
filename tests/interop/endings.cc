// Ends a connection in one of several ways, and prints what this side sees of it.
//
//   endings server|client ADDRESS PORT SCENARIO
//
// SCENARIO is reject, client-disconnects, server-disconnects, client-killed, server-killed,
// write-denied or read-denied. `every-operation` uses each opcode before a write is denied.
// `last-words` is client-killed after megabytes of small writes, and `endless-writes` never stops.

#include <unistd.h>

#include <csignal>
#include <cstring>
#include <string_view>

#include "portcap/tests/interop/peer.h"

namespace portcap::interop {
namespace {

constexpr std::uint32_t kSize = 3000;  // Three packets, at Ethernet's usual MTU.
constexpr std::size_t kReceiveAt = 8192;

struct Welcome {
  std::array<char, 8> text{"welcome"};
  std::uint64_t address = 0;
  std::uint32_t rkey = 0;
};

Event ShowEvent(const Peer& peer) {
  Event event = peer.NextEvent();
  std::printf("%s, status %d, \"%s\"\n", rdma_event_str(event.type), event.status,
              event.data.c_str());
  return event;
}

ibv_wc Show(const char* what, const ibv_wc& wc) {
  std::printf("%s: %s\n", what, ibv_wc_status_str(wc.status));
  return wc;
}

bool IsIwarp(const Peer& peer) {
  return peer.id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

void SeeEnd(const Peer& peer) {
  ShowEvent(peer);
  rdma_disconnect(peer.id);
  Show("spare receive", peer.Received());
}

void Serve(Peer& peer, std::string_view scenario) {
  Checked(rdma_bind_addr(peer.id, peer.address->ai_src_addr) == 0, "rdma_bind_addr");
  Checked(rdma_listen(peer.id, 1) == 0, "rdma_listen");
  peer.id = ShowEvent(peer).id;
  if (scenario == "reject") {
    Checked(rdma_reject(peer.id, "busy", 5) == 0, "rdma_reject");
    return;
  }
  peer.MakeQp();
  const int messages = scenario == "every-operation" && !IsIwarp(peer) ? 3 : 1;
  for (int i = 0; i <= messages; ++i) peer.Receive(peer.At(kReceiveAt, kSize));
  const Welcome welcome{.address = peer.At(0, 0).addr, .rkey = peer.region->rkey};
  rdma_conn_param offer{&welcome, sizeof welcome, 2, 2, 0, 7, 7};
  Checked(rdma_accept(peer.id, &offer) == 0, "rdma_accept");
  ShowEvent(peer);
  for (int i = 0; i < messages; ++i) {
    const ibv_wc wc = Show("receive", peer.Received());
    std::printf("opcode %d, %u bytes, \"%s\"\n", wc.opcode, wc.byte_len,
                &peer.memory.at(kReceiveAt));
  }
  if (scenario == "server-killed") std::raise(SIGKILL);
  if (scenario == "server-disconnects") rdma_disconnect(peer.id);
  SeeEnd(peer);
}

void UseEveryOperation(const Peer& peer, const Welcome& welcome) {
  for (const ibv_wr_opcode opcode :
       {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM,
        IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP}) {
    if (IsIwarp(peer) && opcode != IBV_WR_RDMA_WRITE && opcode != IBV_WR_RDMA_READ) continue;
    const bool atomic = opcode >= IBV_WR_ATOMIC_CMP_AND_SWP;
    ibv_send_wr request{.opcode = opcode};
    request.wr.rdma = {welcome.address, welcome.rkey};
    if (atomic) request.wr.atomic = {welcome.address + 4096, 0x0102, 0x0304, welcome.rkey};
    peer.Post(request, atomic ? peer.At(4096, 8) : peer.At(0, kSize - 1));
    Show("request", peer.Sent());
    std::uint64_t found = 0;
    std::memcpy(&found, &peer.memory.at(4096), sizeof found);
    if (atomic) std::printf("found %#llx\n", static_cast<unsigned long long>(found));
  }
}

void Call(Peer& peer, std::string_view scenario) {
  peer.Resolve();
  peer.MakeQp();
  peer.Receive(peer.At(kReceiveAt, kSize));
  rdma_conn_param offer{"hello", 6, 2, 2, 0, 7, 7};
  Checked(rdma_connect(peer.id, &offer) == 0, "rdma_connect");
  const Event answer = ShowEvent(peer);
  if (answer.type != RDMA_CM_EVENT_ESTABLISHED) return;
  Welcome welcome;
  std::memcpy(static_cast<void*>(&welcome), answer.data.data(), sizeof welcome);
  // Linux's siw can miss what arrives while it is still accepting: see docs/transports.md.
  if (IsIwarp(peer)) usleep(200'000);

  for (int i = 0; scenario == "endless-writes" || (scenario == "last-words" && i < 1000); ++i) {
    peer.Post({.opcode = IBV_WR_RDMA_WRITE, .wr = {.rdma = {welcome.address, welcome.rkey}}},
              peer.At(0, kSize));
    Checked(peer.Sent().status == IBV_WC_SUCCESS, "write");
  }
  std::strcpy(peer.memory.data(), "first");
  peer.Post({.opcode = IBV_WR_SEND}, peer.At(0, kSize));
  // Otherwise the acknowledgement races with the server's end.
  if (!scenario.starts_with("server-")) Show("send", peer.Sent());
  if (scenario == "client-killed" || scenario == "last-words") std::raise(SIGKILL);
  if (scenario == "client-disconnects") rdma_disconnect(peer.id);
  if (scenario == "every-operation") UseEveryOperation(peer, welcome);
  if (scenario == "every-operation" || scenario.ends_with("-denied")) {
    ibv_send_wr request{.opcode = scenario == "read-denied" ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE};
    request.wr.rdma = {welcome.address + peer.memory.size() - 4, welcome.rkey};
    peer.Post(request, peer.At(0, 8));
    Show("denied request", peer.Sent());
    if (!IsIwarp(peer)) rdma_disconnect(peer.id);
  }
  SeeEnd(peer);
}

}  // namespace
}  // namespace portcap::interop

int main(int argc, char** argv) {
  using namespace portcap::interop;
  if (argc != 5) return 2;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const bool server = std::string_view(argv[1]) == "server";
  Peer peer(argv[2], argv[3], server ? RAI_PASSIVE : 0);
  (server ? Serve : Call)(peer, argv[4]);
}
