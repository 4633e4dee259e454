#include "portcap/addr/snapshot.h"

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
}

static void Describe(Json& json, IpConfig& config) {
  json.Field("addresses", config.addresses);
  json.Field("routes", config.routes);
  json.Field("rules", config.rules);
}

static void Describe(Json& json, Host& host, const MoreKeys& more) {
  json.Header("portcap snapshot", 1);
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

std::string WriteSnapshot(Host host, const MoreKeys& more) {
  return WriteJson([&](Json& json) { Describe(json, host, more); });
}

Result<Host> ReadSnapshot(std::string_view text, std::string_view name, const MoreKeys& more) {
  Host host;
  PORTCAP_TRY(ReadJson(text, name,
                       "take it again with `portcap snapshot`, by a portcap no newer than this one",
                       [&](Json& json) { Describe(json, host, more); }));
  return host;
}

}  // namespace portcap
