#include "portcap/fabric/real/port_holder.h"

#include <fmt/format.h>

#include <cerrno>
#include <filesystem>
#include <optional>
#include <set>
#include <sstream>
#include <string>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/wire/icrc.h"

namespace portcap::fabric::real {
namespace {

namespace fs = std::filesystem;

// As /proc/net/udp writes it: words of 32 bits, each in the machine's byte order.
std::string ProcText(const IpAddress& address) {
  std::string text;
  for (int word = 0; word < address.bits() / 32; ++word) {
    const ByteView bytes = BytesOf(address.bytes).subspan(4 * static_cast<std::size_t>(word));
    text += fmt::format("{:08X}", Load<std::uint32_t>(bytes));
  }
  return fmt::format("{}:{:04X}", text, wire::kRoceV2Port);
}

// As links in /proc/PID/fd name them.
std::set<std::string> SocketsAt(const IpAddress& address) {
  const std::set<std::string> names{ProcText(address), ProcText({address.family}),
                                    ProcText({Family::kInet6})};
  std::set<std::string> sockets;
  for (const char* table : {"/proc/net/udp", "/proc/net/udp6"}) {
    std::istringstream lines(ReadFile(table).value_or(""));
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words(line);
      std::array<std::string, 10> columns;
      for (std::string& column : columns) words >> column;
      if (names.contains(columns[1])) sockets.insert("socket:[" + columns.back() + "]");
    }
  }
  return sockets;
}

// Processes come and go, and other users' are closed to us, so errors only end a listing.
std::vector<fs::path> EntriesOf(const fs::path& directory) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator each(directory, error); !error && each != fs::directory_iterator();
       each.increment(error)) {
    paths.push_back(each->path());
  }
  return paths;
}

std::optional<std::string> ProcessWith(const std::set<std::string>& sockets) {
  for (const fs::path& process : EntriesOf("/proc")) {
    for (const fs::path& fd : EntriesOf(process / "fd")) {
      if (std::error_code ignored; !sockets.contains(fs::read_symlink(fd, ignored))) continue;
      return fmt::format("{} (process {})", Trim(ReadFile(process / "comm").value_or("")),
                         process.filename().native());
    }
  }
  return std::nullopt;
}

}  // namespace

Error RocePortTaken(const IpAddress& address) {
  const auto taken = [&](std::string_view holder, std::string remedy) {
    return Error{ErrorCode::kUnavailable,
                 fmt::format("UDP port {} of {} is taken by {}", wire::kRoceV2Port,
                             address.ToString(), holder),
                 std::move(remedy), EADDRINUSE};
  };
  if (const std::optional<std::string> process = ProcessWith(SocketsAt(address))) {
    return taken(*process,
                 "stop that process, or use another interface; if it is the hub of `portcap sim`, "
                 "start both "
                 "programs from one run");
  }
  if (std::error_code ignored; fs::exists("/sys/module/rdma_rxe", ignored)) {
    return taken("the kernel's rxe driver",
                 "use an rxe device instead, or delete those with `rdma link delete` and run "
                 "`modprobe -r rdma_rxe`, or use another network namespace");
  }
  return taken("another user's process or the kernel",
               fmt::format("find it with `sudo ss -ulpn sport = {}`, or use another interface",
                           wire::kRoceV2Port));
}

}  // namespace portcap::fabric::real
