// A user's program, on librdmacm alone: the client sends SIZE bytes of private data.
//
//   private_data_peer server|client ADDRESS PORT SIZE

#include <rdma/rdma_cma.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace {

void Check(int status, const char* call) {
  if (status == 0) return;
  std::perror(call);
  std::exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const bool server = std::string_view(argv[1]) == "server";
  const std::string data(std::strtoul(argv[4], nullptr, 10), 'x');

  const rdma_addrinfo hints{.ai_flags = server ? RAI_PASSIVE : 0, .ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* address = nullptr;
  Check(rdma_getaddrinfo(argv[2], argv[3], &hints, &address), "rdma_getaddrinfo");
  ibv_qp_init_attr queues{.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  rdma_cm_id* id = nullptr;
  Check(rdma_create_ep(&id, address, nullptr, &queues), "rdma_create_ep");

  if (!server) {
    rdma_conn_param offer{.private_data = data.data(),
                          .private_data_len = static_cast<std::uint8_t>(data.size())};
    Check(rdma_connect(id, &offer), "rdma_connect");
    return 0;
  }
  Check(rdma_listen(id, 1), "rdma_listen");
  Check(rdma_get_request(id, &id), "rdma_get_request");
  const rdma_conn_param& offer = id->event->param.conn;
  const std::string_view seen(static_cast<const char*>(offer.private_data), offer.private_data_len);
  if (!seen.starts_with(data)) return 1;
  Check(rdma_accept(id, nullptr), "rdma_accept");
  return 0;
}
