// A host of NVMe over Fabrics: connects an admin queue, enables the controller, and prints its
// model.
//
//   nvme_host ADDRESS SUBSYSTEM
//
// The target fetches the Connect command's data with an RDMA READ, writes Identify's with an RDMA
// WRITE, and invalidates the window that it was given for that. Numbers are little-endian.

#include <endian.h>

#include <cstring>
#include <string_view>

#include "portcap/tests/interop/peer.h"

namespace portcap::interop {
namespace {

// Where each thing lies in the registered memory.
constexpr std::size_t kCommandAt = 0;
constexpr std::size_t kResponseAt = 64;
constexpr std::size_t kConnectDataAt = 1024;
constexpr std::size_t kIdentityAt = 4096;

constexpr std::uint32_t kCommandSize = 64;
constexpr std::uint32_t kResponseSize = 16;
constexpr std::uint8_t kFabrics = 0x7f;
constexpr std::uint8_t kIdentify = 0x06;
constexpr std::uint16_t kQueueSize = 32;

class Host {
 public:
  explicit Host(const char* address) : peer_(address, "4420", 0) {
    peer_.Resolve();
    peer_.MakeQp();
    // The format, the queue's id, and the sizes of the receive and the send queue.
    const std::array<std::uint16_t, 16> request{0, 0, htole16(kQueueSize), htole16(kQueueSize - 1)};
    rdma_conn_param offer{&request, sizeof request, 4, 0, 1, 7, 7};
    Checked(rdma_connect(peer_.id, &offer) == 0, "rdma_connect");
    Checked(peer_.NextEvent().type == RDMA_CM_EVENT_ESTABLISHED, "the target did not accept");
  }

  void Connect(std::string_view subsystem) {
    Put(kConnectDataAt, 1, 16);           // The host's id.
    Put(kConnectDataAt + 16, 0xffff, 2);  // Any controller.
    subsystem.copy(&peer_.memory.at(kConnectDataAt + 256), 223);
    std::strcpy(&peer_.memory.at(kConnectDataAt + 512), "nqn.2014-08.org.example:host");
    Start(kFabrics, peer_.At(kConnectDataAt, 1024), peer_.region->rkey, false);
    Put(kCommandAt + 4, 0x01, 1);
    Put(kCommandAt + 44, kQueueSize - 1, 2);
    Finish("Connect");
  }

  void Enable() {
    Start(kFabrics, {}, 0, false);  // Property Set has the type 0.
    Put(kCommandAt + 44, 0x14, 4);  // The configuration: enabled, with the usual sizes of entries.
    Put(kCommandAt + 48, 0x460001, 8);
    Finish("Property Set");
  }

  void Identify() {
    const ibv_sge identity = peer_.At(kIdentityAt, 4096);
    ibv_mw* window = Checked(ibv_alloc_mw(peer_.id->pd, IBV_MW_TYPE_2), "ibv_alloc_mw");
    ibv_mr* region =
        Checked(ibv_reg_mr(peer_.id->pd, &peer_.memory.at(kIdentityAt), identity.length,
                           IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND),
                "ibv_reg_mr");
    const std::uint32_t rkey = ibv_inc_rkey(window->rkey);
    ibv_send_wr bind{.opcode = IBV_WR_BIND_MW};
    bind.bind_mw = {
        window, rkey, {region, identity.addr, identity.length, IBV_ACCESS_REMOTE_WRITE}};
    peer_.Post(bind, {});
    Checked(peer_.Sent().status == IBV_WC_SUCCESS, "binding the window");

    Start(kIdentify, identity, rkey, true);
    Put(kCommandAt + 40, 1, 4);  // Of the controller.
    const ibv_wc wc = Finish("Identify");
    Checked((wc.wc_flags & IBV_WC_WITH_INV) != 0 && wc.invalidated_rkey == rkey,
            "the target did not invalidate the window");
    std::printf("model: %.40s\n", &peer_.memory.at(kIdentityAt + 24));
  }

 private:
  void Put(std::size_t at, std::uint64_t value, std::size_t size) {
    for (std::size_t i = 0; i < size; ++i, value >>= 8)
      peer_.memory.at(at + i) = static_cast<char>(value);
  }

  // With a keyed descriptor of the command's data.
  void Start(std::uint8_t opcode, ibv_sge data, std::uint32_t rkey, bool invalidate) {
    std::memset(&peer_.memory.at(kCommandAt), 0, kCommandSize);
    Put(kCommandAt, opcode, 1);
    Put(kCommandAt + 1, 0x40, 1);  // It has an SGL.
    Put(kCommandAt + 24, data.addr, 8);
    Put(kCommandAt + 32, data.length, 3);
    Put(kCommandAt + 35, rkey, 4);
    Put(kCommandAt + 39, invalidate ? 0x4f : 0x40, 1);
  }

  ibv_wc Finish(const char* name) {
    peer_.Receive(peer_.At(kResponseAt, kResponseSize));
    peer_.Post({.opcode = IBV_WR_SEND}, peer_.At(kCommandAt, kCommandSize));
    Checked(peer_.Sent().status == IBV_WC_SUCCESS, name);
    const ibv_wc wc = peer_.Received();
    Checked(wc.status == IBV_WC_SUCCESS && wc.byte_len == kResponseSize, name);
    std::uint16_t status = 0;
    std::memcpy(&status, &peer_.memory.at(kResponseAt + 14), sizeof status);
    std::printf("%s: status %#x\n", name, le16toh(status) >> 1U);
    Checked(le16toh(status) >> 1 == 0, name);
    return wc;
  }

  Peer peer_;
};

}  // namespace
}  // namespace portcap::interop

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  portcap::interop::Host host(argv[1]);
  host.Connect(argv[2]);
  host.Enable();
  host.Identify();
}
