#include "portcap/addr/lookup.h"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <memory>

#include "portcap/base/bytes.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::string_view kAddressForms =
    "write 192.0.2.1, 2001:db8::1, fe80::1%NETDEV, ib:GID, ib:GID%PKEY or a host name";

Error Invalid(std::string_view text, std::string_view problem,
              std::string_view remedy = kAddressForms) {
  return {.code = ErrorCode::kInvalidArgument,
          .cause = fmt::format("\"{}\" {}", text, problem),
          .remedy = std::string(remedy)};
}

Result<Address> ParseIb(std::string_view text) {
  const std::size_t mark = text.find('%');
  const std::optional<Gid> gid = Gid::Parse(text.substr(0, mark).substr(3));
  const std::optional<Pkey> pkey =
      mark == kNowhere ? kDefaultPkey : Pkey::Parse(text.substr(mark + 1));
  if (!gid || *gid == Gid{}) return Invalid(text, "does not hold a GID");
  if (!pkey || pkey->partition() == 0)
    return Invalid(text, "does not end in a pkey such as 0x8001");
  return IbAddress{*gid, *pkey};
}

Result<Address> ParseIp(std::string_view text, std::span<const Link> links) {
  const std::size_t mark = text.find('%');
  const std::optional<IpAddress> parsed = IpAddress::Parse(text.substr(0, mark));
  if (!parsed) return Invalid(text, "is not an address");
  const IpAddress address = IpAddress::FromGid(parsed->ToGid());  // Unmaps ::ffff:a.b.c.d.
  if (mark == kNowhere) return address;
  if (!address.IsLinkLocal()) {
    return Invalid(text, "has a scope, but is not IPv6 link-local", "leave out the % and its name");
  }
  const std::string_view zone = text.substr(mark + 1);
  const Link* link = FindLink(links, zone);
  if (link == nullptr) link = FindLink(links, ParseDigits<int>(zone, 10).value_or(0));
  if (link == nullptr) {
    return Invalid(text, "names a link that the host does not have", "choose one from `ip link`");
  }
  return address.WithScope(link->index);
}

// The resolver would read "10.1", "010.0.0.1" and "0x7f.1" as addresses that nobody meant.
bool CouldBeHostName(std::string_view text) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  };
  const auto is_word = [](std::string_view label) {
    return !label.empty() && !ParseNumber<std::uint64_t>(label);
  };
  return std::ranges::all_of(text, allowed) && std::ranges::any_of(Split(text, '.'), is_word);
}

Result<std::vector<Address>> LookUpName(std::string_view name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int status = getaddrinfo(std::string(name).c_str(), nullptr, &hints, &first);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* info = first; info != nullptr; info = info->ai_next) {
    const ByteView bytes(reinterpret_cast<const std::byte*>(info->ai_addr), info->ai_addrlen);
    const std::optional<Endpoint> found = Endpoint::FromSockaddr(Load<sockaddr_storage>(bytes));
    if (found && std::ranges::count(addresses, found->address) == 0) {
      addresses.push_back(found->address);
    }
  }
  if (addresses.empty()) {
    return Invalid(name, fmt::format("has no address: {}", gai_strerror(status)),
                   "check the name, or give the address");
  }
  return addresses;
}

}  // namespace

Result<std::vector<Address>> LookUpAddress(std::string_view text, std::span<const Link> links) {
  text = Trim(text);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.starts_with("ib:") || text.starts_with("IB:")) {
    const Address address = PORTCAP_TRY(ParseIb(text));
    return std::vector{address};
  }
  if (CouldBeHostName(text)) return LookUpName(text);
  const Address address = PORTCAP_TRY(ParseIp(text, links));
  return std::vector{address};
}

Result<std::vector<Endpoint>> LookUpEndpoint(std::string_view text, std::span<const Link> links) {
  constexpr std::string_view kForms = "write 192.0.2.1:7471, [2001:db8::1]:7471 or NAME:7471";
  text = Trim(text);
  const std::size_t colon = text.rfind(':');
  if (colon == kNowhere || text.ends_with(']')) return Invalid(text, "has no port number", kForms);
  const std::string_view name = text.substr(0, colon);
  if (name.find(':') != kNowhere && !name.starts_with('[')) {
    return Invalid(text, "needs brackets around its address", kForms);
  }
  const auto port = ParseDigits<std::uint16_t>(text.substr(colon + 1), 10);
  if (!port) return Invalid(text, "does not end in a port number up to 65535", kForms);
  if (name.empty()) {
    return std::vector{Endpoint{IpAddress{.family = Family::kInet}, *port},
                       Endpoint{IpAddress{.family = Family::kInet6}, *port}};
  }

  std::vector<Endpoint> endpoints;
  for (const Address& address : PORTCAP_TRY(LookUpAddress(name, links))) {
    endpoints.push_back({address, *port});
  }
  return endpoints;
}

}  // namespace portcap
