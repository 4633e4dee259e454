#include "portcap/tools/commands/doctor/facts.h"

#include <algorithm>

namespace portcap::doctor {

bool Settings::HasVariableOf(std::string_view library) const {
  return std::ranges::any_of(values,
                             [&](const auto& entry) { return entry.first.starts_with(library); });
}

const DeviceFacts* Facts::Of(const Device& device) const {
  if (!devices) return nullptr;
  const auto found = devices->find(device.name);
  return found == devices->end() ? nullptr : &found->second;
}

// Static, because an unnamed namespace would hide them from argument-dependent lookup.

static void Describe(Json& json, Node& node) {
  json.Field("access", node.access);
  json.Field("path", node.path);
  json.Field("number", node.number);
}

static void Describe(Json& json, DeviceFacts& device) {
  json.Field("node", device.node);
  json.Field("provider", device.provider);
  json.Field("shared_receive_queues", device.shared_receive_queues);
}

static void Describe(Json& json, Settings& settings) {
  json.Field("values", settings.values);
  json.Field("files", settings.files);
  json.Field("defaults", settings.defaults);
}

static void Describe(Json& json, ArpSettings& arp) {
  json.Field("ignore", arp.ignore);
  json.Field("announce", arp.announce);
  json.Field("filter", arp.filter);
}

static void Describe(Json& json, Namespace& network) {
  json.Field("initial", network.initial);
  json.Field("exclusive", network.exclusive);
}

static void Describe(Json& json, Job& job) {
  json.Field("pid", job.pid);
  json.Field("name", job.name);
}

static void Describe(Json& json, Count& count) {
  json.Field("before", count.before);
  json.Field("after", count.after);
  if (count.before < 0 || count.after < 0) json.Refuse("is negative");
}

static void Describe(Json& json, Sample& sample) {
  json.Field("seconds", sample.seconds);
  json.Field("counts", sample.counts);
}

void Describe(Json& json, QueuePair& queue_pair) {
  json.Field("port", queue_pair.port);
  json.Field("number", queue_pair.number);
  json.Field("type", queue_pair.type);
  json.Field("state", queue_pair.state);
}

void Describe(Json& json, Facts& facts) {
  json.Field("job", facts.job);
  json.Field("queue_pairs", facts.queue_pairs);
  json.Field("memory_lock", facts.memory_lock);
  json.Field("variables", facts.variables);
  json.Field("devices", facts.devices);
  json.Field("cm_node", facts.cm_node);
  json.Field("network_namespace", facts.network_namespace);
  json.Field("arp", facts.arp);
  json.Field("port_mapper", facts.port_mapper);
  json.Field("sample", facts.sample);
  json.Field("stopped_ports", facts.stopped_ports);
  json.Field("container", facts.container);
  json.Field("counters", facts.counters);
  json.Field("libraries", facts.libraries);
  DescribeFields(json, facts.hardware);
  json.Field("unknown", facts.unknown);
}

}  // namespace portcap::doctor
