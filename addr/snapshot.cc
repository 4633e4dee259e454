#include "portcap/addr/snapshot.h"

#include <fmt/core.h>

#include <set>

#include "portcap/base/json.h"
#include "portcap/capabilities/describe.h"

namespace portcap {

static void Describe(Json& json, LocalAddress& local) {
  json.Field("link", local.link);
  json.Field("address", local.prefix);
  json.Field("scope", local.scope);
  json.Field("secondary", local.secondary);
  json.Field("tentative", local.tentative);
  json.Field("deprecated", local.deprecated);
  json.Field("added", local.added);
}

static void Describe(Json& json, NextHop& hop) {
  json.Field("link", hop.link);
  json.Field("gateway", hop.gateway);
}

static void Describe(Json& json, Route& route) {
  json.Field("table", route.table);
  json.Field("type", route.type);
  json.Field("to", route.to);
  json.Field("from", route.from);
  json.Field("metric", route.metric);
  json.Field("preference", route.preference);
  json.Field("scope", route.scope);
  json.Field("preferred_source", route.preferred_source);
  json.Field("hops", route.hops);
}

static void Describe(Json& json, Rule& rule) {
  json.Field("family", rule.family);
  json.Field("priority", rule.priority);
  json.Field("from", rule.from);
  json.Field("to", rule.to);
  json.Field("output_link", rule.output_link);
  json.Field("other_traffic", rule.other_traffic);
  json.Field("vrf", rule.vrf);
  json.Field("inverted", rule.inverted);
  json.Field("action", rule.action);
  json.Field("target", rule.target);
  json.Field("suppress_prefix_length", rule.suppress_prefix_length);
  json.Field("suppress_group", rule.suppress_group);
}

static void Describe(Json& json, AddressLabel& entry) {
  json.Field("prefix", entry.prefix);
  json.Field("link", entry.link);
  json.Field("label", entry.label);
}

static void Describe(Json& json, IpConfig& config) {
  json.Field("addresses", config.addresses);
  json.Field("routes", config.routes);
  json.Field("rules", config.rules);
  json.Field("labels", config.labels);
}

static void DescribeHeader(Json& json) { json.Header("portcap snapshot", 1); }

static void Describe(Json& json, Host& host, const MoreKeys& more) {
  json.Field("host", host.name);
  json.Field("kernel", host.kernel);
  Describe(json, host.table);
  json.Field("links", host.links);
  json.Field("ip", host.ip);
  if (more) more(json);

  std::set<std::string> names;
  for (const Port& port : host.table.ports) {
    if (!names.insert(port.Name()).second) json.Refuse("lists " + port.Name() + " twice");
  }
}

namespace {

// Refuses lists that are longer than any host's, before anything is made of their entries.
class SizeCheck {
 public:
  explicit SizeCheck(Json& json) : json_(json) {}

  bool exceeded() const { return exceeded_; }

  void Run() {
    List("ports", kMaxPorts, [&] {
      List("netdevs", kMaxGids);
      List("gids", kMaxGids);
      List("pkeys", kMaxEntries);
    });
    List("unread", kMaxPorts);
    List("links", kMaxEntries);
    json_.Member("ip", [&] {
      if (!json_.Present(true)) return;
      List("addresses", kMaxEntries);
      List("rules", kMaxRules);
      List("labels", kMaxRules);
      List("routes", kMaxRoutes, [&] { List("hops", kMaxHops); });
    });
  }

 private:
  static constexpr std::size_t kMaxPorts = 4096;
  static constexpr std::size_t kMaxGids = 16'384;
  static constexpr std::size_t kMaxEntries = 65'536;
  static constexpr std::size_t kMaxRules = 16'384;
  static constexpr std::size_t kMaxRoutes = 2'000'000;
  static constexpr std::size_t kMaxHops = 1024;

  void List(std::string_view key, std::size_t most, const Json::Visit& each = {}) {
    json_.Member(key, [&] {
      const std::size_t size = json_.Present(true) ? json_.Array(0) : 0;
      if (size > most) {
        exceeded_ = true;
        return json_.Refuse(fmt::format("has {} entries, and portcap reads up to {}", size, most));
      }
      for (std::size_t i = 0; each && i < size; ++i) json_.Element(i, each);
    });
  }

  Json& json_;
  bool exceeded_ = false;
};

}  // namespace

std::string WriteSnapshot(Host host, const MoreKeys& more) {
  return WriteJson([&](Json& json) {
    DescribeHeader(json);
    Describe(json, host, more);
  });
}

Result<Host> ReadSnapshot(std::string_view text, std::string_view name, const MoreKeys& more) {
  Host host;
  bool too_large = false;
  const Result<void> read = ReadJson(
      text, name, "take it again with `portcap snapshot`, by a portcap no newer than this one",
      [&](Json& json) {
        DescribeHeader(json);
        SizeCheck check(json);
        check.Run();
        too_large = check.exceeded();
        Describe(json, host, more);
      });
  if (read) return host;
  Error error = read.error();
  if (too_large) error.remedy = "take out the entries that do not matter, with a tool such as jq";
  return error;
}

}  // namespace portcap
