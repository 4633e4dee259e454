#include "portcap/tests/wire/tshark.h"

#include <fmt/format.h>

#include <chrono>
#include <map>
#include <set>
#include <string_view>

#include "portcap/base/file.h"
#include "portcap/base/process/process.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

using Fields = std::map<std::string, std::string>;

constexpr auto kTimeout = std::chrono::seconds(50);

constexpr std::string_view kFaulty =
    "_ws.malformed || ip.checksum.status != 1 || tcp.checksum.status != 1 || "
    "udp.checksum.status != 1 || (tcp.analysis.flags && !tcp.analysis.reused_ports) || "
    "iwarp_mpa.bad_length";

Fields Parse(std::string_view packet) {
  Fields fields;
  std::string prefix;
  for (const std::string_view word : Split(packet, ' ')) {
    if (word.ends_with(':')) {
      prefix = word.substr(0, word.size() - 1);
    } else if (!word.empty()) {
      const std::size_t equals = word.find('=');
      const std::string name(word.substr(0, equals));
      fields[word.starts_with('.') ? prefix + name : name] = word.substr(equals + 1);
    }
  }
  return fields;
}

std::string InOneBase(std::string_view value) {
  // Wireshark 4.2 began to print flags as words.
  if (value == "True" || value == "False") value = value == "True" ? "1" : "0";
  const auto number = ParseNumber<std::uint64_t>(value);
  return number ? fmt::format("{:#x}", *number) : std::string(value);
}

// What tshark prints for a capture. It checks checksums, and finds no preferences.
std::string Tshark(const fabric::Capture& capture, const std::vector<std::string>& arguments) {
  const auto directory = Must(TemporaryDirectory::Create());
  const auto file = directory.path() / "capture.pcapng";
  Must(capture.Save(file));

  ProcessOptions options{.argv = {"tshark", "-n", "-r", file, "-oip.check_checksum:true",
                                  "-otcp.check_checksum:true", "-oudp.check_checksum:true"},
                         .environment = {{"WIRESHARK_CONFIG_DIR", directory.path()}},
                         .streams = OutputCapture::kSeparate};
  // It takes an empty Send for a malformed message of NFS's.
  options.argv.emplace_back("--disable-protocol=rpcordma");
  options.argv.insert(options.argv.end(), arguments.begin(), arguments.end());
  const ProcessResult tshark = Must(RunProcess(options, kTimeout));
  EXPECT_EQ(tshark.status, 0) << tshark.errors;
  return tshark.output;
}

// The named fields of each packet that passes the filter.
std::vector<Fields> Dissect(const fabric::Capture& capture, const std::string& filter,
                            const std::set<std::string>& names) {
  std::vector<std::string> arguments{"-Y", filter, "-Tfields"};
  for (const std::string& name : names) arguments.push_back("-e" + name);
  const std::string output = Tshark(capture, arguments);

  std::vector<Fields> packets;
  for (const std::string_view line : Split(output, '\n')) {
    if (line.empty()) continue;
    Fields& fields = packets.emplace_back();
    auto name = names.begin();
    for (const std::string_view value : Split(line, '\t')) fields[*name++] = value;
  }
  return packets;
}

}  // namespace

void TsharkTest::SetUp() {
  if (Must(RunProcess({.argv = {"sh", "-c", "command -v tshark"}}, kTimeout)).status != 0) {
    GTEST_SKIP() << "tshark is not installed; run: apt-get install tshark";
  }
}

void TsharkTest::ExpectPackets(const std::vector<std::string>& packets, const std::string& filter) {
  std::set<std::string> names{"frame.number"};
  for (const std::string& packet : packets) {
    for (const auto& [name, value] : Parse(packet)) names.insert(name);
  }
  // A faulty packet fails this filter, and so goes missing.
  auto seen = Dissect(capture, fmt::format("({}) && !({})", filter, kFaulty), names);
  ASSERT_EQ(seen.size(), packets.size()) << testing::PrintToString(seen);

  for (std::size_t i = 0; i < packets.size(); ++i) {
    for (const auto& [name, value] : Parse(packets[i])) {
      EXPECT_EQ(InOneBase(seen[i][name]), InOneBase(value))
          << name << " in frame " << seen[i]["frame.number"];
    }
  }
}

std::string TsharkTest::Details(const std::string& protocol) const {
  return Tshark(capture, {"-O", protocol});
}

}  // namespace portcap
