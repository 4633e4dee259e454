#include "portcap/tools/commands/compare/ip_profile.h"

#include <fmt/core.h>

// The structured bindings stop compiling when a field is added, so that none is left out.
namespace portcap::compare {
namespace {

class LinkNames {
 public:
  explicit LinkNames(const Host& host) {
    std::map<std::string_view, std::string> owners;
    for (const Port& port : host.table.ports) {
      for (const std::string& netdev : port.netdevs) owners.try_emplace(netdev, port.Name());
    }
    for (const Link& link : host.links) links_[link.index] = {link.name, owners[link.name]};
  }

  std::string Name(int link) const {
    return links_.contains(link) ? links_.at(link).first : fmt::format("link {}", link);
  }
  std::string PortOf(int link) const { return links_.contains(link) ? links_.at(link).second : ""; }

 private:
  std::map<int, std::pair<std::string, std::string>> links_;
};

// These give nothing for a setting's usual value.
std::string Flag(std::string_view name, bool set) { return set ? fmt::format(" {}", name) : ""; }

std::string Setting(std::string_view name, std::int64_t value, std::int64_t usual = 0) {
  return value == usual ? "" : fmt::format(" {} {}", name, value);
}

template <typename T>
std::string Setting(std::string_view name, const std::optional<T>& value) {
  if (!value) return "";
  if constexpr (requires { value->ToString(); }) {
    return fmt::format(" {} {}", name, value->ToString());
  } else {
    return fmt::format(" {} {}", name, *value);
  }
}

void AddRoute(Profile& profile, const LinkNames& links, const Route& route) {
  const auto& [table, type, to, from, metric, preference, scope, source, hops] = route;
  std::string text(type == RouteType::kUnicast ? "" : fmt::format(" {}", NameOf(type)));
  for (const auto& [link, gateway] : hops)
    text += Setting("via", gateway) + " dev " + links.Name(link);
  text += Setting("from", from) + Setting("table", table, kMainTable) + Setting("metric", metric) +
          Setting("preference", preference) + Setting("scope", scope) + Setting("src", source);
  const std::string port = hops.empty() ? "" : links.PortOf(hops.front().link);
  Append(profile[port]["route to " + to.ToString()], text.empty() ? "no hop" : text.substr(1));
}

void AddRule(Values& values, const Rule& rule) {
  const auto& [family, priority, from, to, link, other, vrf, inverted, action, target, length,
               group] = rule;
  Append(values[fmt::format("{} rule {}", TitleOf(family), priority)],
         fmt::format("{} {}", NameOf(action), target) + Flag("unless", inverted) +
             Setting("from", from) + Setting("to", to) + Setting("oif", link) +
             Flag("other traffic", other) + Flag("l3mdev", vrf) +
             Setting("suppress_prefixlength", length) + Setting("suppress_ifgroup", group));
}

}  // namespace

void AddIpConfig(Profile& profile, const Host& host) {
  const LinkNames links(host);
  const auto& [addresses, routes, rules, labels] = *host.ip;
  for (const auto& [link, prefix, scope, secondary, tentative, deprecated, age] : addresses) {
    Append(profile[links.PortOf(link)]["address " + prefix.ToString()],
           "on " + links.Name(link) + Setting("scope", scope) + Flag("secondary", secondary) +
               Flag("tentative", tentative) + Flag("deprecated", deprecated));
  }
  for (const Route& route : routes) AddRoute(profile, links, route);
  for (const Rule& rule : rules) AddRule(profile[""], rule);
  if (!labels) return;
  profile[""]["IPv6 label"] = kPresent;
  for (const auto& [prefix, link, label] : *labels) {
    Append(profile[""]["IPv6 label of " + prefix.ToString()],
           std::to_string(label) + (link == 0 ? "" : " on " + links.Name(link)));
  }
}

}  // namespace portcap::compare
