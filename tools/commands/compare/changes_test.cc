#include "portcap/tools/commands/compare/changes.h"

#include <nlohmann/json.hpp>

#include "portcap/addr/snapshot.h"
#include "portcap/capabilities/describe.h"
#include "portcap/tools/commands/compare/differences.h"
#include "portcap/tools/commands/compare/test_hosts.h"

namespace portcap::compare {
namespace {

using Tree = nlohmann::json;

// Gives every optional a value, and every list and map a member, whatever fields a type has.
class Filler final : public Json {
 public:
  void Refuse(std::string_view why) override { ADD_FAILURE() << "a filled value " << why; }
  bool reading() const override { return true; }
  void Scalar(bool&) override {}
  void Scalar(std::int64_t& value) override { value = std::max<std::int64_t>(value, 1); }
  void Scalar(double& value) override { value = 1; }
  void Scalar(std::string&) override {}
  bool Present(bool) override { return true; }
  std::size_t Array(std::size_t size) override { return std::max(size, least_); }
  void Element(std::size_t, const Visit& visit) override { visit(); }
  std::vector<std::string> Object(std::vector<std::string>) override { return {"key"}; }
  void Member(std::string_view key, const Visit& visit) override {
    least_ = key == "priority_of_dscp" ? 64 : 1;  // No other length is valid.
    visit();
  }

 private:
  std::size_t least_ = 1;
};

HostFacts WithEveryField() {
  TestHost host = Roce({"192.0.2.1/24"});
  host.AddPort("mlx5_1", Protocol::kInfiniBand, std::nullopt,
               {{0, Ip("fe80::1").ToGid(), GidType::kIb}});
  host.ip->labels = {{{Net("::/0")}}};
  // These enums have no name for zero, which Filler would give them.
  for (Port& port : host.table.ports) {
    port.physical_state = PhysicalState::kLinkUp;
    port.device.node_type = NodeType::kCa;
  }
  HostFacts subject{host};
  Filler filler;
  Describe(filler, subject.host.table);
  Describe(filler, subject.facts);
  return subject;
}

Tree TreeOf(HostFacts subject) {
  return Tree::parse(
      WriteSnapshot(subject.host, [&](Json& json) { json.Field("facts", subject.facts); }));
}

// The snapshot with another value at one place. Empty if portcap reads no other value there.
std::optional<HostFacts> Mutated(const Tree& tree, const std::string& place) {
  static const Tree others =
      Tree::parse(R"([true, false, 1, 2, "other", "198.51.100.7", "198.51.100.0/24", "2001:db8::7",
      "0x8007", "0200:0000:0000:0007", "02:00:00:00:00:07", "iwarp", "ethernet", "down", "polling", "rnic", "denied",
      "blackhole", "ether", "dscp", "2.1.0", "inet", "inet6", null])");
  for (const Tree& other : others) {
    Tree changed = tree;
    changed[Tree::json_pointer(place)] = other;
    doctor::Facts facts;
    const Result<Host> host =
        ReadSnapshot(changed.dump(), "", [&](Json& json) { json.Field("facts", facts); });
    if (host && TreeOf({*host, facts}) != tree) return HostFacts{*host, facts};
  }
  return std::nullopt;
}

TEST(ChangesTest, EveryFieldOfASnapshotCountsUnlessItIsVolatile) {
  const auto is_volatile =
      testing::MatchesRegex("/facts/(sample/.*|counters/.*|job/pid)|/ip/addresses/.*/added");
  const auto is_never_read = testing::MatchesRegex(
      "/kind|/schema|/ports/./(name|arp_type|default_gid_type|private_data/.*|pkeys/./"
      "full_member)");
  const HostFacts before = WithEveryField();
  const Tree tree = TreeOf(before);
  const Tree leaves = tree.flatten();
  ASSERT_GT(leaves.size(), 200U);
  EXPECT_THAT(Changes(before, before), IsEmpty());
  for (const auto& leaf : leaves.items()) {
    const std::string& place = leaf.key();
    if (testing::Value(place, is_never_read)) continue;
    const std::optional<HostFacts> after = Mutated(tree, place);
    if (!after) {
      ADD_FAILURE() << "Mutated needs a value that suits " << place;
      continue;
    }
    EXPECT_EQ(Changes(before, *after).empty(), testing::Value(place, is_volatile)) << place;
  }
}

std::vector<std::string> Sentences(const std::vector<Difference>& changes) {
  std::vector<std::string> lines;
  lines.reserve(changes.size());
  for (const Difference& change : changes) lines.push_back(change.AsChange());
  return lines;
}

TEST(ChangesTest, ABondLosesAMember) {
  TestHost whole;
  whole.AddLink("bond0", {"192.0.2.1/24"}).kind = "bond";
  for (const char* member : {"eth0", "eth1"}) {
    Link& link = whole.AddLink(member);
    link.master = whole.IndexOf("bond0");
    link.carrier = true;
  }
  whole.AddPort("mlx5_bond_0", Protocol::kRoce, "bond0", {V2(3, "192.0.2.1", "bond0")});
  TestHost half = whole;
  half.links.back().carrier = false;
  const char* count = "working members of bond0 changed from 2 of 2 to 1 of 2";
  EXPECT_THAT(Sentences(Changes({whole}, {half})),
              ElementsAre("link eth1 carrier changed from true to false", count));
  EXPECT_THAT(Sentences(Differences({whole}, {half})), ElementsAre(count));
}

TEST(ChangesTest, EachChangeIsToldOnce) {
  const HostFacts before{Rails(1)};
  HostFacts after = before;
  after.host.table.ports[0].mtu = 1024;
  after.host.table.ports.pop_back();
  after.host.links.push_back({.index = 9, .name = "veth9"});
  after.facts.memory_lock = MemoryLock{};
  EXPECT_THAT(Sentences(Changes(before, after)),
              ElementsAre("link veth9 is new", "memory_lock is new",
                          "MTU changed from 4096 to 1024", "the port is gone"));
}

TEST(ChangesTest, OfAllCountersOnlyARiseOfLinkDownedCounts) {
  const auto counted = [](std::int64_t downs, std::int64_t errors) {
    HostFacts subject{Rails(1)};
    subject.facts.counters.emplace()["mlx5_0/1"] = {{"link_downed", downs},
                                                    {"symbol_error", errors}};
    return subject;
  };
  EXPECT_THAT(Changes(counted(1, 0), counted(1, 9)), IsEmpty());
  EXPECT_THAT(Changes(counted(1, 0), counted(0, 0)), IsEmpty());
  EXPECT_THAT(Sentences(Changes(counted(1, 0), counted(3, 9))),
              ElementsAre("link_downed changed from 1 to 3"));
}

TEST(ChangesTest, TheOrderOfAddressesCounts) {
  const HostFacts before{Rails(1)};
  HostFacts after = before;
  std::ranges::reverse(after.host.ip->addresses);
  EXPECT_THAT(Sentences(Changes(before, after)),
              ElementsAre(StartsWith("the order of addresses changed")));
}

TEST(DifferencesTest, FactsCountUnlessEachHostHasItsOwn) {
  HostFacts a{Rails(1), {.job = doctor::Job{1, "a"}, .memory_lock = MemoryLock{}}};
  HostFacts b{Rails(2), {.job = doctor::Job{2, "b"}, .memory_lock = MemoryLock{.soft = 65536}}};
  a.facts.hardware.cards.emplace()["mlx5_0"].system_guid = Guid{1};
  b.facts.hardware.cards.emplace()["mlx5_0"].system_guid = Guid{2};
  a.facts.arp = {{{"veth1", {}}, {"eth0", {}}}};
  b.facts.arp = {{{"veth2", {}}, {"eth0", {.ignore = 1}}}};
  EXPECT_THAT(Sentences(Differences(a, b)),
              ElementsAre("arp eth0 ignore changed from 0 to 1",
                          "memory_lock soft changed from unlimited to 65536"));
}

}  // namespace
}  // namespace portcap::compare
