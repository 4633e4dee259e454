// The other end for tests, on librdmacm alone.
//
//   rdmacm_peer resolve [DESTINATION SOURCE|-]...    a line each: port, source, GID and pkey
//   rdmacm_peer server ADDRESS FAULT                 serves one ping, on a port that it prints
//   rdmacm_peer client ADDRESS PORT FAULT
//
// FAULT is `none`, the operation to corrupt (`write`, `send`, `read`), `foreign`, `mute` for a
// server, or `leave` for a client.

#include <arpa/inet.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "portcap/tools/commands/ping/protocol.h"

namespace portcap::ping {
namespace {

constexpr std::uint32_t kRounds = 3;
constexpr std::uint32_t kClientPayload = 5000;
constexpr int kTimeoutMs = 10'000;

void Check(bool done, const char* what) {
  if (done) return;
  std::perror(what);
  std::exit(1);
}

sockaddr* Parse(const std::string& address, const std::string& port = "0") {
  if (address == "-") return nullptr;
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
  addrinfo* found = nullptr;
  Check(getaddrinfo(address.c_str(), port.c_str(), &hints, &found) == 0, "getaddrinfo");
  return found->ai_addr;
}

std::string Text(int family, const void* address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(family, address, text.data(), text.size());
}

rdma_cm_id* CreateId() {
  rdma_cm_id* id = nullptr;
  Check(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
  return id;
}

bool Resolve(rdma_cm_id* id, sockaddr* source, sockaddr* destination) {
  return rdma_resolve_addr(id, source, destination, kTimeoutMs) == 0 &&
         rdma_resolve_route(id, kTimeoutMs) == 0;
}

void PrintChoice(const std::string& destination, const std::string& source) {
  rdma_cm_id* id = CreateId();
  if (!Resolve(id, Parse(source), Parse(destination, "1"))) {
    std::puts("fails");
    return;
  }
  const rdma_addr& own = id->route.addr;
  const std::string address = own.src_addr.sa_family == AF_INET
                                  ? Text(AF_INET, &own.src_sin.sin_addr)
                                  : Text(AF_INET6, &own.src_sin6.sin6_addr);
  std::printf("%s/%d %s", ibv_get_device_name(id->verbs->device), id->port_num, address.c_str());
  if (const ibv_sa_path_rec* path = id->route.path_rec) {
    std::printf(" %s 0x%04x", Text(AF_INET6, &path->sgid).c_str(), ntohs(path->pkey));
  }
  std::puts("");
}

class Region {
 public:
  Region(rdma_cm_id* id, std::size_t size) : id_(id), bytes_(size) {
    region_ = ibv_reg_mr(id->pd, bytes_.data(), size,
                         IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
    Check(region_ != nullptr, "ibv_reg_mr");
  }

  std::span<std::byte> bytes() { return bytes_; }
  std::uint64_t address() const { return htobe64(reinterpret_cast<std::uintptr_t>(bytes_.data())); }
  std::uint32_t key() const { return htobe32(region_->rkey); }

  template <typename T>
  T Get() const {
    T message;
    std::memcpy(&message, bytes_.data(), sizeof message);
    return message;
  }

  void CorruptIf(bool wanted) { bytes_.back() ^= std::byte{wanted}; }

  void PostReceive() {
    Check(rdma_post_recv(id_, nullptr, bytes_.data(), bytes_.size(), region_) == 0, "receive");
  }
  void AwaitReceive() const {
    ibv_wc done{};
    Check(rdma_get_recv_comp(id_, &done) == 1 && done.status == IBV_WC_SUCCESS, "receiving");
  }

  template <typename T>
  void Send(const T& message) {
    std::memcpy(bytes_.data(), &message, sizeof message);
    Complete(rdma_post_send(id_, nullptr, bytes_.data(), sizeof message, region_, 0));
  }
  void Send() { Complete(rdma_post_send(id_, nullptr, bytes_.data(), bytes_.size(), region_, 0)); }

  // `post` is rdma_post_write or rdma_post_read.
  void Transfer(decltype(rdma_post_write) post, std::uint64_t address, std::uint32_t key) {
    Complete(post(id_, nullptr, bytes_.data(), bytes_.size(), region_, 0, be64toh(address),
                  be32toh(key)));
  }

 private:
  void Complete(int posted) const {
    ibv_wc done{};
    Check(posted == 0 && rdma_get_send_comp(id_, &done) == 1 && done.status == IBV_WC_SUCCESS,
          "sending");
  }

  rdma_cm_id* id_;
  std::vector<std::byte> bytes_;
  ibv_mr* region_;
};

void CreateQp(rdma_cm_id* id) {
  ibv_qp_init_attr attributes{.cap = {8, 8, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  Check(rdma_create_qp(id, nullptr, &attributes) == 0, "rdma_create_qp");
}

rdma_conn_param Parameters() {
  return {.responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7};
}

void Serve(const std::string& address, const std::string& fault) {
  rdma_cm_id* listener = CreateId();
  Check(rdma_bind_addr(listener, Parse(address)) == 0 && rdma_listen(listener, 1) == 0, "listen");
  std::fprintf(stderr, "listening on :%d\n", ntohs(rdma_get_src_port(listener)));
  rdma_cm_id* id = nullptr;
  Check(rdma_get_request(listener, &id) == 0, "rdma_get_request");
  CreateQp(id);
  Region control(id, sizeof(Welcome));
  control.PostReceive();
  rdma_conn_param parameters = Parameters();
  Check(rdma_accept(id, &parameters) == 0, "rdma_accept");
  control.AwaitReceive();
  Check(control.Get<Hello>().magic == kMagic, "the hello");
  if (fault == "mute") pause();

  const std::uint32_t size = be32toh(control.Get<Hello>().payload_size);
  Region received(id, size), writable(id, size), readable(id, size);
  received.PostReceive();
  control.Send(Welcome{fault == "foreign" ? Magic{} : kMagic, writable.address(),
                       readable.address(), writable.key(), readable.key()});
  for (std::uint32_t round = 0; round < kRounds; ++round) {
    received.AwaitReceive();
    Fill(readable.bytes(), round, Operation::kRead);
    const bool last = round + 1 == kRounds;
    writable.CorruptIf(last && fault == "write");
    received.CorruptIf(last && fault == "send");
    readable.CorruptIf(last && fault == "read");
    const Verdict verdict{htobe32(round),
                          htobe16(IsIntact(writable.bytes(), round, Operation::kWrite)),
                          htobe16(IsIntact(received.bytes(), round, Operation::kSend))};
    received.PostReceive();
    control.Send(verdict);
  }
  rdma_cm_event* event = nullptr;
  Check(rdma_get_cm_event(id->channel, &event) == 0 && event->event == RDMA_CM_EVENT_DISCONNECTED,
        "waiting for the disconnect");
}

void Ping(const std::string& address, const std::string& port, const std::string& fault) {
  rdma_cm_id* id = CreateId();
  Check(Resolve(id, nullptr, Parse(address, port)), "resolve");
  CreateQp(id);
  Region control(id, sizeof(Welcome)), hello(id, sizeof(Hello)), payload(id, kClientPayload);
  control.PostReceive();
  rdma_conn_param parameters = Parameters();
  Check(rdma_connect(id, &parameters) == 0, "rdma_connect");
  hello.Send(
      Hello{fault == "foreign" ? Magic{} : kMagic, htobe32(kClientPayload), htobe32(kRounds)});
  if (fault == "foreign") return;
  control.AwaitReceive();
  const auto welcome = control.Get<Welcome>();
  bool intact = welcome.magic == kMagic;
  for (std::uint32_t round = 0; round < kRounds; ++round) {
    if (round == 1 && fault == "leave") return;
    Fill(payload.bytes(), round, Operation::kWrite);
    payload.CorruptIf(round == 1 && fault == "write");
    payload.Transfer(rdma_post_write, welcome.writable_address, welcome.writable_key);
    Fill(payload.bytes(), round, Operation::kSend);
    payload.CorruptIf(round == 1 && fault == "send");
    control.PostReceive();
    payload.Send();
    control.AwaitReceive();
    const auto verdict = control.Get<Verdict>();
    payload.Transfer(rdma_post_read, welcome.readable_address, welcome.readable_key);
    intact = intact && verdict.write_intact != 0 && verdict.send_intact != 0 &&
             be32toh(verdict.round) == round && IsIntact(payload.bytes(), round, Operation::kRead);
  }
  Check(rdma_disconnect(id) == 0, "rdma_disconnect");
  Check(intact, "the data arrived changed");
}

}  // namespace
}  // namespace portcap::ping

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "server") {
    portcap::ping::Serve(words[1], words[2]);
  } else if (words.size() == 4 && words[0] == "client") {
    portcap::ping::Ping(words[1], words[2], words[3]);
  } else if (words.size() % 2 == 1 && words[0] == "resolve") {
    for (std::size_t i = 1; i < words.size(); i += 2) {
      portcap::ping::PrintChoice(words[i], words[i + 1]);
    }
  } else {
    std::fputs("usage: rdmacm_peer resolve|server|client ...\n", stderr);
    return 2;
  }
}
