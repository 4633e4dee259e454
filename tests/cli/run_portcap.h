#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "portcap/base/printable.h"
#include "portcap/base/process/process.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"

namespace portcap {

using Arguments = std::vector<std::string>;
using Document = nlohmann::json;

// Both are relative to the test's runfiles.
inline constexpr const char* kProgram = "tools/portcap";
// From a guest with rxe0 on e1 (and its VLAN e1.100), siw0 on e2, the plain mgmt0, and mixed0:
// port 1 under ib0 and ib0.8002, port 2 on e0. e0 and e1 share a subnet; a rule routes e1's
// address. Stored snapshots must stay readable, so this one is never taken again.
inline constexpr const char* kSnapshot = "tests/compatibility/snapshot_v1.json";

inline ProcessResult RunToEnd(const Arguments& argv) {
  return Must(
      RunProcess({.argv = argv, .streams = OutputCapture::kSeparate}, std::chrono::seconds(30)));
}

inline ProcessResult Portcap(Arguments arguments) {
  arguments.insert(arguments.begin(), kProgram);
  return RunToEnd(arguments);
}

// For pipes and redirections. The script finds the program in $0, and `argument` in $1.
inline ProcessResult Shell(const std::string& script, const std::string& argument = "") {
  return RunToEnd({"sh", "-c", script, kProgram, argument});
}

// All of stdout, which must be one document of schema 1.
inline Document PortcapJson(Arguments arguments, int status = 0) {
  arguments.emplace_back("--json");
  const ProcessResult run = Portcap(arguments);
  EXPECT_EQ(run.status, status) << run.errors;
  Document document = Document::parse(run.output);
  EXPECT_EQ(document.at("schema"), 1);
  return document;
}

// Each key of `expected` is there, with that value. There may be more.
inline void ExpectKeys(const Document& actual, std::string_view expected) {
  const Document wanted = Document::parse(expected);
  for (const auto& [key, value] : wanted.items()) {
    EXPECT_EQ(actual.contains(key) ? actual.at(key).dump() : "absent", value.dump()) << key;
  }
}

// The command fails in the same way for people and for scripts.
inline void ExpectFailure(const Arguments& arguments, int status, const std::string& code,
                          const std::string& words) {
  SCOPED_TRACE(ShellJoin(arguments));
  const Document error = PortcapJson(arguments, status).at("error");
  const std::string cause = error.at("cause");
  const std::string remedy = error.at("remedy");
  EXPECT_EQ(error.at("code"), code);
  EXPECT_THAT(cause, testing::HasSubstr(words));
  EXPECT_NE(remedy, "");

  const ProcessResult run = Portcap(arguments);
  EXPECT_EQ(run.status, status);
  EXPECT_EQ(run.errors, "portcap: " + Printable(cause) + "\nremedy: " + Printable(remedy) + "\n");
  const bool for_eval = !arguments.empty() && arguments.front() == "env";
  EXPECT_TRUE(status != 2 || run.output == (for_eval ? "false\n" : "")) << run.output;
}

}  // namespace portcap
