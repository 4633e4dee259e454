// A small threaded rdma_cm program, built with each sanitizer. It connects to itself at the address
// given, and has its messages echoed. A second argument adds the bugs that the sanitizers look for.

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

constexpr int kRounds = 20;

void Require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  std::_Exit(1);
}

rdma_cm_id* MakeEndpoint(const char* address, int flags) {
  const rdma_addrinfo hints{.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* info = nullptr;
  Require(rdma_getaddrinfo(address, "7471", &hints, &info) == 0, "rdma_getaddrinfo");
  ibv_qp_init_attr qp{.cap = {1, 1, 1, 1}, .sq_sig_all = 1};
  rdma_cm_id* id = nullptr;
  Require(rdma_create_ep(&id, info, nullptr, &qp) == 0, "rdma_create_ep");
  rdma_freeaddrinfo(info);
  return id;
}

// One end, with room for one message each way and a receive always posted.
class Side {
 public:
  explicit Side(rdma_cm_id* id) : id_(id), region_(rdma_reg_msgs(id, &words_, sizeof words_)) {
    Require(region_ != nullptr, "rdma_reg_msgs");
    PostReceive();
  }

  ~Side() {
    rdma_dereg_mr(region_);
    rdma_destroy_ep(id_);
  }

  void Send(int value) {
    ibv_wc done{};
    words_.out = value;
    Require(rdma_post_send(id_, nullptr, &words_.out, sizeof value, region_, 0) == 0, "send");
    Require(rdma_get_send_comp(id_, &done) == 1 && done.status == IBV_WC_SUCCESS, "sent");
  }

  int Receive() {
    ibv_wc done{};
    Require(rdma_get_recv_comp(id_, &done) == 1 && done.status == IBV_WC_SUCCESS, "received");
    const int value = words_.in;
    PostReceive();
    return value;
  }

 private:
  void PostReceive() {
    Require(rdma_post_recv(id_, nullptr, &words_.in, sizeof words_.in, region_) == 0, "receive");
  }

  struct {
    int in = 0;
    int out = 0;
  } words_;
  rdma_cm_id* id_;
  ibv_mr* region_;
};

void Serve(rdma_cm_id* listener) {
  rdma_cm_id* id = nullptr;
  Require(rdma_get_request(listener, &id) == 0, "rdma_get_request");
  Side side(id);
  Require(rdma_accept(id, nullptr) == 0, "rdma_accept");
  for (int round = 0; round < kRounds; ++round) side.Send(side.Receive());
}

void Misbehave(int past_the_end) {
  int* const counts = new int[1]();
  std::thread other([&] { ++counts[0]; });
  ++counts[0];
  other.join();
  std::printf("%d\n", counts[past_the_end]);
  delete[] counts;
}

}  // namespace

int main(int argc, char** argv) {
  rdma_cm_id* listener = MakeEndpoint(argv[1], RAI_PASSIVE);
  Require(rdma_listen(listener, 1) == 0, "rdma_listen");
  rdma_cm_id* id = MakeEndpoint(argv[1], 0);
  Side side(id);
  std::thread server(Serve, listener);
  Require(rdma_connect(id, nullptr) == 0, "rdma_connect");
  int sum = 0;
  for (int round = 1; round <= kRounds; ++round) {
    side.Send(round);
    sum += side.Receive();
  }
  server.join();
  rdma_destroy_ep(listener);
  std::printf("sum %d\n", sum);
  if (argc > 2) Misbehave(argc - 2);
}
