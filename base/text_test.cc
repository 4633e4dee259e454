#include "portcap/base/text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>

#include "portcap/base/bytes.h"
#include "portcap/base/printable.h"

namespace portcap {
namespace {

using namespace std::literals;
using testing::ElementsAre;
using testing::IsEmpty;

struct Rewrite {
  std::string_view rule;
  std::string_view from;
  std::string_view to;
};

TEST(TextTest, ParsesSizesThatHaveAUnit) {
  EXPECT_EQ(ParseSize("0"), 0U);
  EXPECT_EQ(ParseSize("4096B"), 4096U);
  for (const char* text : {"64K", "64k", "64KiB", "64 kib"}) EXPECT_EQ(ParseSize(text), 65536U);
  EXPECT_EQ(ParseSize("2T"), std::uint64_t{2} << 40);
  for (const char* text : {"", "64", "K", "-1K", "1.5M", "64KB", "16777216T"}) {
    EXPECT_EQ(ParseSize(text), std::nullopt) << text;
  }
}

TEST(TextTest, TrimsOnlyTheEnds) {
  EXPECT_EQ(Trim(" \t4: ACTIVE\r\n\n"), "4: ACTIVE");
  EXPECT_EQ(Trim(" \n"), "");
  EXPECT_EQ(Trim(""), "");
}

TEST(TextTest, SplitAndJoinKeepEmptyPieces) {
  EXPECT_THAT(Split(":a::b:", ':'), ElementsAre("", "a", "", "b", ""));
  EXPECT_THAT(Split("a", ':'), ElementsAre("a"));
  EXPECT_THAT(Split("", ':'), IsEmpty());
  EXPECT_EQ(Join(std::vector{""s, "a"s, ""s, "b"s}, ", "), ", a, , b");
  EXPECT_EQ(Join({}, ", "), "");
}

TEST(TextTest, OrdersRunsOfDigitsByValue) {
  const std::vector<std::string> sorted = {"0",          "9",          "10",      "mlx4_0",
                                           "mlx5_0",     "mlx5_2",     "mlx5_10", "mlx5_bond_0",
                                           "rocep9s0f1", "rocep10s0f0"};
  std::vector<std::string> names(sorted.rbegin(), sorted.rend());
  std::ranges::sort(names, NaturalLess);
  EXPECT_EQ(names, sorted);
  EXPECT_FALSE(NaturalLess("mlx5_2", "mlx5_2"));
}

TEST(TextTest, ParsesOnlyWholeNumbersThatFit) {
  EXPECT_EQ(ParseNumber<int>("-1"), -1);
  EXPECT_EQ(ParseNumber<int>("0x3a4"), 932);
  EXPECT_EQ(ParseNumber<int>("010"), 10);
  EXPECT_EQ(ParseNumber<std::uint16_t>("0XFFFF"), 65535);
  for (const char* text : {"", "0x", "65536", "0x10000", "-1", "+1", " 1", "1 ", "1.0", "ff"}) {
    EXPECT_EQ(ParseNumber<std::uint16_t>(text), std::nullopt) << text;
  }
}

TEST(TextTest, ParsesDurationsAboveZeroAndUpToAWeek) {
  constexpr std::pair<std::string_view, Duration> kCases[] = {
      {"250ms", 250ms}, {"1.5s", 1500ms}, {"3", 3s}, {".5", 500ms}, {"2m", 2min}, {"168h", 168h}};
  for (const auto& [text, duration] : kCases) EXPECT_EQ(ParseDuration(text), duration) << text;
  for (const char* text :
       {"", "s", "0", "0.0000000001", "-1s", "169h", "nan", "inf", "1e3", "1,5s", "5sec"}) {
    EXPECT_EQ(ParseDuration(text), std::nullopt) << text;
  }
}

TEST(TextTest, FormatsDurationsWithoutExponents) {
  constexpr std::pair<Duration, std::string_view> kCases[] = {
      {0ns, "0 us"},      {840us, "840 us"}, {999'600ns, "1 ms"},   {12'549us, "12.5 ms"},
      {999'600us, "1 s"}, {3s, "3 s"},       {999'600ms, "1000 s"}, {168h, "604800 s"}};
  for (const auto& [duration, text] : kCases) EXPECT_EQ(FormatDuration(duration), text);
}

TEST(TextTest, PrintableLeavesNothingThatATerminalObeys) {
  constexpr Rewrite kCases[] = {
      {"plain text stays", "caf\u00e9 \u7f51 \U0001f600", "caf\u00e9 \u7f51 \U0001f600"},
      {"escape", "\x1b[2J", "\\x1b[2J"},
      {"line ends and tab", "\r\n\t", "\\x0d\\x0a\\x09"},
      {"zero and delete", "\0\x7f"sv, "\\x00\\x7f"},
      {"an eight-bit control", "\xc2\x9b", "\\u009b"},
      {"direction", "\xe2\x80\xaex\xe2\x80\xac\xe2\x80\x8f", "\\u202ex\\u202c\\u200f"},
      {"a line separator", "\xe2\x80\xa8", "\\u2028"},
      {"a stray byte", "\x9bx", "\ufffdx"},
      {"cut short", "x\xe2\x80", "x\ufffd\ufffd"},
      {"an overlong escape", "\xc0\x9b", "\ufffd\ufffd"},
      {"a surrogate", "\xed\xa0\x80", "\ufffd\ufffd\ufffd"},
      {"beyond Unicode", "\xf4\x90\x80\x80", "\ufffd\ufffd\ufffd\ufffd"},
  };
  for (const Rewrite& c : kCases) EXPECT_EQ(Printable(c.from), c.to) << c.rule;
  EXPECT_EQ(Printable("a\n\r", "\n"), "a\n\\x0d");
}

TEST(TextTest, QuotesForTheShellOnlyWhenNeeded) {
  constexpr Rewrite kCases[] = {
      {"a plain word", "fe80::1%ib0.8002", "fe80::1%ib0.8002"},
      {"an empty word", "", "''"},
      {"an expansion", "$HOME *", "'$HOME *'"},
      {"an assignment", "A=b", "'A=b'"},
      {"a quote", "it's", "'it'\\''s'"},
  };
  for (const Rewrite& c : kCases) EXPECT_EQ(ShellQuote(c.from), c.to) << c.rule;
  EXPECT_EQ(ShellJoin(std::vector{"echo"s, "a b"s}), "echo 'a b'");
}

TEST(BytesTest, LoadPadsWithZerosAndTextStopsAtOne) {
  using Three = std::array<char, 3>;
  EXPECT_THAT(Load<Three>(ToBytes("a")), ElementsAre('a', 0, 0));
  EXPECT_THAT(Load<Three>(ToBytes("abcd")), ElementsAre('a', 'b', 'c'));
  EXPECT_EQ(TextOf(ToBytes("ab\0c"sv)), "ab");
}

}  // namespace
}  // namespace portcap
