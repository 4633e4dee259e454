#include "portcap/tools/commands/sim/variables.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/simulated.h"
#include "portcap/base/text.h"

namespace portcap::sim {
namespace {

using fabric::host::Directory;
using fabric::host::Networking;

// Ours goes last, where libibverbs would be, so that a user's wrappers reach it with RTLD_NEXT.
std::string PreloadList(const std::filesystem::path& ours) {
  std::string before = GetEnv("LD_PRELOAD");
  std::ranges::replace(before, ' ', ':');
  std::vector<std::string> libraries;
  for (const std::string_view library : Split(before, ':')) {
    const bool of_outer_run = library.ends_with(fabric::host::kLibraryName);
    if (!library.empty() && !of_outer_run) libraries.emplace_back(library);
  }
  libraries.push_back(ours);
  return Join(libraries, ":");
}

// The last setting of an option wins, so the user's own follow ours.
void AddOptions(Variables& variables, const char* name, const std::string& ours) {
  const std::string theirs = GetEnv(name);
  variables[name] = theirs.empty() ? ours : ours + ":" + theirs;
}

// NAME is the host's first address on a port, and NAME_ROCE and so on the first on each protocol.
void AddAddresses(Variables& variables, const std::string& name, const Host& host) {
  for (const LocalAddress& local : host.ip->addresses) {
    const IpAddress& address = local.prefix.address;
    const Link* link = FindLink(host.links, local.link);
    for (const Port& port : host.table.ports) {
      if (!link || address.IsLinkLocal() || !port.HasNetdev(link->name)) continue;
      std::string specific = fmt::format("{}_{}", name, NameOf(port.protocol));
      for (char& letter : specific) letter = static_cast<char>(std::toupper(letter));
      variables.emplace(name, address.ToString());
      variables.emplace(specific, address.ToString());
    }
  }
}

// Open MPI 4, Open MPI 5 and MPICH start their daemons through our remote shell. Each host would
// bind its first rank to the machine's first core.
void AddMpiSettings(Variables& variables, const Directory& run) {
  for (const char* name :
       {"OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent", "HYDRA_LAUNCHER_EXEC"}) {
    variables[name] = run.root / kRemoteShellName;
  }
  variables["HYDRA_LAUNCHER"] = "rsh";
  variables["OMPI_MCA_hwloc_base_binding_policy"] = "none";
  variables["PRTE_MCA_hwloc_default_binding_policy"] = "none";
}

}  // namespace

const Host& ServerHost(const fabric::Description& description) {
  return description.hosts.front().host;
}

const Host& ClientHost(const fabric::Description& description) {
  return description.hosts.at(description.hosts.size() > 1 ? 1 : 0).host;
}

Variables PreloadVariables(const Directory& run, Networking networking) {
  return {{kSimVariable, run.root}, {"LD_PRELOAD", PreloadList(run.Library(networking))}};
}

Variables VariablesOf(const Directory& run, Networking networking,
                      const fabric::Description& description) {
  Variables variables = PreloadVariables(run, networking);
  AddOptions(variables, "ASAN_OPTIONS", fabric::host::kAsanOptions);
  AddOptions(variables, "TSAN_OPTIONS", "suppressions=" + (run.root / kSuppressionsName).native());
  AddAddresses(variables, "PORTCAP_SERVER_ADDRESS", ServerHost(description));
  AddAddresses(variables, "PORTCAP_CLIENT_ADDRESS", ClientHost(description));
  if (networking != Networking::kReal) AddMpiSettings(variables, run);
  return variables;
}

std::string EncodeVariables(const Variables& variables) {
  std::string text;
  for (const auto& [name, value] : variables)
    text.append(name).append("=").append(value).push_back('\0');
  return text;
}

Variables DecodeVariables(std::string_view text) {
  Variables variables;
  for (const std::string_view entry : Split(text, '\0')) {
    const std::size_t end = entry.find('=');
    if (end != std::string_view::npos)
      variables.emplace(entry.substr(0, end), entry.substr(end + 1));
  }
  return variables;
}

}  // namespace portcap::sim
