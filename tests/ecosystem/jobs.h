#pragma once

#include <string>

#include "portcap/tests/ecosystem/peers.h"

namespace portcap::sim {

// A bash script for a cluster whose hosts have one port each, so that it has no other way.
struct Job {
  std::string script;
  std::string last_words;  // What it prints only if it passes.
  int hosts = 2;
  std::string server{};  // If there is one, the script is its client.
  bool without_namespaces = false;
};

// It must pass, and then fail on a wire that drops its data, which shows that the data took RDMA.
void ExpectToNeedTheWire(const Job& job, const std::string& protocol,
                         Packager packager = Packager::kDebian);

// For two that meet over TCP. With --server, sim would wait 5 s for one that listens before it uses
// RDMA. The client's command ends with the server's address.
std::string OverTcp(const std::string& server, const std::string& client,
                    const std::string& host = "n2");

inline auto Protocols() { return testing::Values("infiniband", "roce"); }

// Whether the programs are installed that only `tools/test --full` needs.
bool IsFullRun();
inline constexpr const char* kOnlyInFullRun = "only tools/test --full installs it";

}  // namespace portcap::sim
