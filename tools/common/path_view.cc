#include "portcap/tools/common/path_view.h"

#include <fmt/core.h>

#include "portcap/tools/common/port_view.h"
#include "portcap/tools/common/table.h"

namespace portcap {

static void Describe(Json& json, Rejection& rejection) {
  json.Field("port", rejection.port);
  json.Field("gid_index", rejection.gid_index);
  json.Field("reason", rejection.reason);
}

namespace cli {
namespace {

// Without the "ib:" that marks a GID on the command line.
std::string PlainText(const Address& address) {
  const auto* ib = std::get_if<IbAddress>(&address);
  return ib != nullptr ? ib->gid.ToString() : ToString(address);
}

template <typename T, typename Member>
std::optional<Member> MemberOf(const std::optional<T>& whole, Member T::* member) {
  return whole ? std::optional((*whole).*member) : std::nullopt;
}

std::string PkeyText(const Path& path) {
  if (!path.pkey) return "none";
  if (!path.pkey_entry) return path.pkey->ToString();
  return fmt::format("{} (index {}, {} member)", path.pkey->ToString(), path.pkey_entry->index,
                     path.pkey_entry->pkey.full_member() ? "full" : "limited");
}

}  // namespace

std::string RenderPath(const Path& path) {
  Table table;
  if (path.netdev) table.AddRow({"netdev", *path.netdev});
  table.AddRow(
      {"source", fmt::format("{} ({})", PlainText(path.source), TitleOf(FamilyOf(path.source)))});
  if (path.gateway) table.AddRow({"gateway", path.gateway->ToString()});
  if (const auto& entry = path.gid) {
    table.AddRow({"GID", fmt::format("{} (index {}, {})", entry->gid.ToString(), entry->index,
                                     TitleOf(entry->type))});
  }
  table.AddRow({"pkey", PkeyText(path)});
  if (const auto type = ArpTypeOf(path.port)) table.AddRow({"ARP type", NameOf(*type)});
  for (const std::string& warning : path.warnings) {
    table.AddRow({{"warning", Colour::kYellow}, warning});
  }
  return fmt::format("{} by {} ({})\n{}", PlainText(path.destination),
                     Paint(path.port.Name(), path.obstacle ? Colour::kRed : Colour::kGreen),
                     TitleOf(path.port.protocol), table.Render("  "));
}

void DescribePath(Json& json, const Path& path) {
  json.Derived("port", path.port.Name());
  json.Derived("protocol", path.port.protocol);
  json.Derived("netdev", path.netdev);
  json.Derived("source", PlainText(path.source));
  json.Derived("destination", PlainText(path.destination));
  json.Derived("gateway", path.gateway);
  json.Derived("family", FamilyOf(path.source));
  json.Derived("gid", MemberOf(path.gid, &GidEntry::gid));
  json.Derived("gid_index", MemberOf(path.gid, &GidEntry::index));
  json.Derived("gid_type", path.gid ? path.gid->type : std::nullopt);
  json.Derived("pkey", path.pkey);
  json.Derived("pkey_index", MemberOf(path.pkey_entry, &PkeyEntry::index));
  json.Derived("full_member",
               path.pkey_entry ? std::optional(path.pkey_entry->pkey.full_member()) : std::nullopt);
  json.Derived("arp_type", ArpTypeOf(path.port));
  json.Derived("warnings", path.warnings);
}

std::string RenderRejections(std::span<const Rejection> rejections) {
  Table table;
  for (const Rejection& rejection : rejections) {
    const std::string gid = rejection.gid_index ? fmt::format(" GID {}", *rejection.gid_index) : "";
    table.AddRow({rejection.port + gid, rejection.reason});
  }
  return rejections.empty() ? "" : "not chosen\n" + table.Render("  ");
}

void DescribeRejections(Json& json, std::span<const Rejection> rejections) {
  json.Derived("rejected", std::vector(rejections.begin(), rejections.end()));
}

}  // namespace cli
}  // namespace portcap
