#pragma once

#include <algorithm>
#include <ostream>

#include "portcap/addr/snapshot.h"
#include "portcap/addr/test_host.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/doctor/diagnose.h"

namespace portcap::doctor {

using Lines = std::vector<std::string>;

// "SEVERITY ID PORT: CAUSE | EVIDENCE | ... | REMEDY"
inline Lines LinesOf(const Report& report) {
  Lines lines;
  for (const Finding& finding : report.findings) {
    lines.push_back(std::string(NameOf(finding.severity)) + " " + std::string(NameOf(finding.id)) +
                    " " + finding.port.value_or("-") + ": " + finding.cause + " | " +
                    Join(finding.evidence, " | ") + " | " + finding.Remedy());
  }
  for (const auto& [what, why] : report.unchecked) lines.push_back("unchecked " + what);
  return lines;
}

// Some line starts with `start`, and holds each of `words`.
inline testing::Matcher<const Lines&> Says(const std::string& start, const Lines& words = {}) {
  std::vector<testing::Matcher<const std::string&>> all{testing::StartsWith(start)};
  for (const std::string& word : words) all.emplace_back(testing::HasSubstr(word));
  return testing::Contains(testing::AllOfArray(all));
}

inline testing::Matcher<const Lines&> Lacks(const std::string& start) {
  return testing::Not(Says(start));
}

inline testing::Matcher<const Lines&> IsHealthy() {
  return testing::AllOf(Lacks("error"), Lacks("warning"));
}

// A made-up host and its facts.
class RulesTest : public testing::Test {
 protected:
  // The findings, which must be the same from a snapshot.
  Lines Examine(const std::string& destination = "", const std::string& source = "") {
    for (Port& port : host.table.ports) {
      port.link_layer = port.Has(Cap::kTechIb) ? LinkLayer::kInfiniBand : LinkLayer::kEthernet;
    }
    const auto diagnose = [&](const HostFacts& subject) {
      Question question{.expected = expected};
      const auto from = source.empty() ? std::nullopt : std::optional<Address>(Ip(source));
      if (!destination.empty()) question.path = Resolve(subject.host, Ip(destination), from);
      return LinesOf(Diagnose(subject, question));
    };
    HostFacts stored;
    const std::string text = WriteSnapshot(host, [&](Json& json) { json.Field("f", facts); });
    stored.host = Must(ReadSnapshot(text, "", [&](Json& json) { json.Field("f", stored.facts); }));
    Lines lines = diagnose({static_cast<const Host&>(host), facts});
    EXPECT_EQ(diagnose(stored), lines);
    return lines;
  }

  void Set(const std::string& name, const std::string& value) {
    facts.variables->values[name] = value;
  }

  // With the usual table: link-local at 0 and 1, and the address at 2 and 3.
  Port& AddRoce(const std::string& device, const std::string& link, const std::string& prefix) {
    const std::string address = Net(prefix).address.ToString();
    host.AddLink(link, {prefix});
    return host.AddPort(device, Protocol::kRoce, link,
                        {V1(0, "fe80::6", link), V2(1, "fe80::6", link), V1(2, address, link),
                         V2(3, address, link)});
  }

  // Only one for each host, since all have the same GID.
  Port& AddInfiniBand(const std::string& device, const Lines& addresses,
                      std::uint16_t pkey = 0xffff) {
    host.AddIpoib("ib0", pkey, addresses);
    return host.AddPort(device, Protocol::kInfiniBand, std::nullopt,
                        {{0, Ip("fe80::1").ToGid(), GidType::kIb}});
  }

  Port& AddIwarp(const std::string& device) {
    host.AddLink("eth9", {"203.0.113.1/24"});
    return host.AddPort(device, Protocol::kIwarp, "eth9", {{0, {}, GidType::kIwarp, "eth9"}});
  }

  // bond0, over mlx5_1, which is its active member, and mlx5_3.
  void AddBond() {
    Link& bond = host.AddLink("bond0", {"192.0.2.6/24"});
    bond.kind = "bond";
    const int index = bond.index;
    host.AddLink("eth1").master = index;
    host.AddLink("eth3").master = index;
    host.AddPort("mlx5_1", Protocol::kRoce, "eth1", {V2(3, "192.0.2.6", "bond0")});
    host.AddPort("mlx5_3", Protocol::kRoce, "eth3", {});
  }

  TestHost host;
  Facts facts{.variables = Settings{}};
  std::vector<Expectation> expected;
};

}  // namespace portcap::doctor
