#include "portcap/ucma/port_query.h"

#include <fmt/core.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <cerrno>

namespace portcap {
namespace {

struct Request {
  rdma_ucm_cmd_hdr header{kQueryPortCommand, sizeof(PortQuery), sizeof(PortQueryReply)};
  PortQuery query;
};

constexpr std::uint32_t BitOf(Cap cap) { return 1U << static_cast<unsigned>(cap); }

Error Failure(const PortQuery& query, int os_error) {
  return SystemError(
      fmt::format("ask what port {} of device {} can do", query.port_number, query.device_index),
      os_error);
}

}  // namespace

Result<Caps> QueryPortCaps(Channel& channel, int device_index, int port_number) {
  const Request request{.query = {.device_index = static_cast<std::uint32_t>(device_index),
                                  .port_number = static_cast<std::uint32_t>(port_number)}};
  PortQueryReply reply;
  if (const int os_error = channel.Execute(BytesOf(request), WritableBytesOf(reply))) {
    return Failure(request.query, os_error);
  }
  Caps caps;
  for (const auto& [cap, name] : NamesOf(Cap{})) {
    if ((reply.known & BitOf(cap)) != 0) caps.Set(cap, (reply.present & BitOf(cap)) != 0);
  }
  return caps;
}

Result<void> AnswerPortQuery(const PortTable& table, ByteView request, std::span<std::byte> reply) {
  const PortQuery query = Load<Request>(request).query;
  if (request.size() < sizeof(Request)) return Failure(query, EINVAL);
  if (reply.size() < sizeof(PortQueryReply)) return Failure(query, ENOSPC);
  const auto port = std::ranges::find_if(table.ports, [&](const Port& candidate) {
    return candidate.device.index == static_cast<int>(query.device_index) &&
           candidate.number == static_cast<int>(query.port_number);
  });
  if (port == table.ports.end()) return Failure(query, ENODEV);

  PortQueryReply answer;
  for (const auto& [cap, name] : NamesOf(Cap{})) {
    if (port->caps.Get(cap).has_value()) answer.known |= BitOf(cap);
    if (port->Has(cap)) answer.present |= BitOf(cap);
  }
  std::ranges::copy(BytesOf(answer), reply.begin());
  return {};
}

}  // namespace portcap
