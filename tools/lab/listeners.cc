#include "portcap/tools/lab/listeners.h"

#include <fmt/core.h>
#include <rdma/rdma_netlink.h>
#include <unistd.h>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/nldev.h"

namespace portcap::lab {

std::set<std::string> RdmaListeners() {
  constexpr std::uint8_t kListenState = 8;
  std::set<std::string> listeners;
  Result<Netlink> socket = nldev::Open();
  if (!socket) return listeners;
  for (const nldev::DeviceInfo& device : nldev::ListDevices(*socket).value_or({})) {
    const Netlink::Request request{
        .type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_CM_ID_GET),
        .dump = true,
        .attributes = {{RDMA_NLDEV_ATTR_DEV_INDEX, BytesOf(device.index)}}};
    for (const Bytes& reply : socket->Ask(request).value_or({})) {
      const Attributes table = Attributes(reply).Nested(RDMA_NLDEV_ATTR_RES_CM_ID);
      for (const ByteView entry : table.All(RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY)) {
        const Attributes id(entry);
        if (id.Get<std::uint8_t>(RDMA_NLDEV_ATTR_RES_STATE) != kListenState) continue;
        listeners.insert(fmt::format("rdma {} {}", device.index,
                                     id.Get<int>(RDMA_NLDEV_ATTR_RES_CM_IDN).value_or(0)));
      }
    }
  }
  return listeners;
}

std::set<std::string> TcpListeners(std::optional<pid_t> beside) {
  constexpr std::size_t kStateField = 3;
  constexpr std::size_t kInodeField = 9;
  std::set<std::string> listeners;
  for (const char* file : {"tcp", "tcp6"}) {
    const std::string table =
        ReadFile(fmt::format("/proc/{}/net/{}", beside.value_or(getpid()), file)).value_or("");
    for (const std::string_view line : Split(table, '\n')) {
      std::vector<std::string_view> fields = Split(line, ' ');
      std::erase(fields, "");
      if (fields.size() > kInodeField && fields[kStateField] == "0A") {
        listeners.insert(fmt::format("socket:[{}]", fields[kInodeField]));
      }
    }
  }
  return listeners;
}

}  // namespace portcap::lab
