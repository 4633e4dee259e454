#include "portcap/fabric/file/cluster.h"

#include <fmt/core.h>

#include <optional>
#include <vector>

#include "portcap/base/text.h"
#include "portcap/fabric/file/node.h"

namespace portcap::fabric::file {
namespace {

constexpr int kMaxClusterHosts = 1000;
constexpr int kMaxRails = 16;

// Each rail has a /22 of 198.18.0.0/15, which RFC 2544 sets aside for tests.
std::string RailAddress(int host, int rail) {
  return fmt::format("198.18.{}.{}/22", (4 * rail) + (host / 256), host % 256);
}

std::optional<int> CountUpTo(std::string_view digits, int most) {
  const std::optional<int> count = ParseDigits<int>(digits, 10);
  return count >= 1 && count <= most ? count : std::nullopt;
}

}  // namespace

bool NamesCluster(std::string_view word) {
  return word.find_first_of("./") == std::string_view::npos &&
         (word.starts_with("infiniband:") || word.starts_with("roce:") ||
          word.starts_with("iwarp:"));
}

Result<std::string> ClusterText(std::string_view word) {
  const std::string_view protocol = word.substr(0, word.find(':'));
  const std::vector<std::string_view> counts = Split(word.substr(protocol.size() + 1), 'x');
  const auto hosts = counts.empty() ? std::nullopt : CountUpTo(counts[0], kMaxClusterHosts);
  const auto rails = counts.size() < 2 ? 1 : CountUpTo(counts[1], kMaxRails);
  if (!hosts || !rails || counts.size() > 2) {
    return Error{
        .code = ErrorCode::kInvalidArgument,
        .cause = Quote(word) + " does not give a number of hosts and of rails",
        .remedy = fmt::format("write it like {}:16x2, with 1 to {} hosts and 1 to {} rails",
                              protocol, kMaxClusterHosts, kMaxRails)};
  }

  std::string text = "format = 1\n";
  for (int rail = 0; rail < *rails; ++rail)
    text += fmt::format("[[wire]]\nname = 'rail{}'\n", rail);
  for (int host = 1; host <= *hosts; ++host) {
    text += fmt::format("[[host]]\nname = 'n{}'\n", host);
    for (int rail = 0; rail < *rails; ++rail) {
      text += fmt::format(
          "[[host.port]]\nname = 'hca{0}/1'\nwire = 'rail{0}'\nprotocol = '{1}'\n"
          "addresses = ['{2}']\n",
          rail, protocol, RailAddress(host, rail));
    }
  }
  return text;
}

}  // namespace portcap::fabric::file
