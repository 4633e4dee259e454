#include "portcap/addr/address.h"

#include "portcap/addr/lookup.h"
#include "portcap/addr/test_host.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

const std::vector<Link> kLinks{{.index = 4, .name = "eth0"}, {.index = 5, .name = "4"}};

TEST(AddressTest, PrefixesHoldWhatTheyCover) {
  const std::tuple<const char*, const char*, bool> cases[] = {
      {"192.0.2.1/25", "192.0.2.127", true},   {"192.0.2.1/25", "192.0.2.128", false},
      {"192.0.2.1/32", "192.0.2.1", true},     {"0.0.0.0/0", "203.0.113.9", true},
      {"0.0.0.0/0", "2001:db8::1", false},     {"2001:db8::/127", "2001:db8::1", true},
      {"2001:db8::/128", "2001:db8::1", false}};
  for (const auto& [prefix, address, inside] : cases) {
    EXPECT_EQ(Net(prefix).Contains(Ip(address)), inside) << prefix << " " << address;
  }
  for (const char* text : {"", "192.0.2.1", "192.0.2.1/33", "192.0.2.1/-1", "::/129", "::/1/1"}) {
    EXPECT_EQ(Prefix::Parse(text), std::nullopt) << text;
  }
}

TEST(AddressTest, MapsToGidsAsRoceDoes) {
  EXPECT_EQ(Ip("192.0.2.1").ToGid().ToString(), "::ffff:192.0.2.1");
  for (const char* text : {"192.0.2.1", "2001:db8::1", "fe80::1"}) {
    EXPECT_EQ(IpAddress::FromGid(Ip(text).ToGid()), Ip(text));
  }
}

TEST(LookUpTest, ReadsEveryFormOfEndpoint) {
  const std::pair<const char*, const char*> cases[] = {
      {"192.0.2.1:7471", "192.0.2.1:7471"},
      {" [192.0.2.1]:65535\n", "192.0.2.1:65535"},
      {"[2001:DB8:0::1]:1", "[2001:db8::1]:1"},
      {"[::ffff:192.0.2.1]:1", "192.0.2.1:1"},
      {"[fe80::1%eth0]:1", "[fe80::1%4]:1"},
      {"[fe80::1%5]:1", "[fe80::1%5]:1"},
      {"[fe80::1%4]:1", "[fe80::1%5]:1"},  // A name comes before an index.
      {"[ib:fe80::1]:1", "[ib:fe80::1]:1"},
      {"[ib:fe80::1%8001]:0", "[ib:fe80::1%0x8001]:0"},
      {":7", "0.0.0.0:7 [::]:7"}};
  for (const auto& [text, expected] : cases) {
    std::vector<std::string> found;
    for (const Endpoint& endpoint : Must(LookUpEndpoint(text, kLinks))) {
      found.push_back(endpoint.ToString());
      EXPECT_EQ(Endpoint::FromSockaddr(endpoint.ToSockaddr()), endpoint) << text;
    }
    EXPECT_EQ(Join(found, " "), expected);
  }
}

// None of these may reach the resolver.
TEST(LookUpTest, SaysWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "has no port number"},
      {"192.0.2.1", "has no port number"},
      {"[2001:db8::1]", "has no port number"},
      {"2001:db8::1:7471", "needs brackets"},
      {"192.0.2.1:", "up to 65535"},
      {"192.0.2.1:65536", "up to 65535"},
      {"192.0.2.1:-1", "up to 65535"},
      {"192.0.2:1", "is not an address"},
      {"192.0.2.256:1", "is not an address"},
      {"0300.0.2.1:1", "is not an address"},
      {"0x7f.1:1", "is not an address"},
      {"192.0.2.1/24:1", "is not an address"},
      {"[]:1", "is not an address"},
      {"[2001:db8::1%eth0]:1", "is not IPv6 link-local"},
      {"[fe80::1%eth9]:1", "does not have"},
      {"[fe80::1%]:1", "does not have"},
      {"[ib:192.0.2.1]:1", "does not hold a GID"},
      {"[ib:::]:1", "does not hold a GID"},
      {"[ib:fe80::1%0x8000]:1", "does not end in a pkey"}};
  for (const auto& [text, words] : cases) {
    EXPECT_THAT(LookUpEndpoint(text, kLinks), FailsWith(ErrorCode::kInvalidArgument, words))
        << text;
  }
}

TEST(LookUpTest, AsksTheResolverForAName) {
  EXPECT_THAT(Must(LookUpAddress("localhost", {})),
              testing::Contains(Address(Ip("127.0.0.1"))).Times(1));
}

}  // namespace
}  // namespace portcap
