#pragma once

#include "portcap/tests/cli/run_portcap.h"
#include "portcap/tools/commands/doctor/test_facts.h"

namespace portcap::doctor {

// "SEVERITY ID PORT: JSON", and then "unchecked WHAT: WHY".
inline Lines Parse(const ProcessResult& run) {
  const Document document = Document::parse(run.output);
  Lines lines;
  bool error = false;
  for (const Document& finding : document.at("findings")) {
    const Document& named = finding.at("port");
    const std::string port = named.is_null() ? "-" : named.get<std::string>();
    lines.push_back(finding.at("severity").get<std::string>() + " " +
                    finding.at("id").get<std::string>() + " " + port + ": " + finding.dump());
    EXPECT_NE(finding.at("cause"), "");
    EXPECT_NE(finding.at("remedy"), "");
    error = error || finding.at("severity") == "error";
  }
  for (const Document& item : document.at("not_checked")) {
    lines.push_back("unchecked " + item.at("what").get<std::string>() + ": " +
                    item.at("why").get<std::string>());
  }
  EXPECT_EQ(document.at("schema"), 1);
  EXPECT_EQ(run.status, error ? 1 : 0);
  return lines;
}

inline Lines Doctor(const Arguments& arguments) {
  return Parse(Shell(R"("$0" doctor --json )" + ShellJoin(arguments)));
}

}  // namespace portcap::doctor
