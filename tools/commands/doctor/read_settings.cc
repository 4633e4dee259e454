// What a job's libraries are, and how they are set.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/doctor/read_facts.h"

namespace portcap::doctor {
namespace {

using std::filesystem::path;

// All that the rules read. No other variable may reach a snapshot, since any could be a secret.
constexpr std::string_view kVariables[] = {"NCCL_IBEXT_DISABLE",
                                           "NCCL_IB_ADDR_FAMILY",
                                           "NCCL_IB_ADDR_RANGE",
                                           "NCCL_IB_DISABLE",
                                           "NCCL_IB_GID_INDEX",
                                           "NCCL_IB_HCA",
                                           "NCCL_IB_PKEY",
                                           "NCCL_IB_ROCE_VERSION_NUM",
                                           "NCCL_IB_ROUTABLE_FLID_GID_INDEX",
                                           "NCCL_IB_TC",
                                           "NCCL_NET",
                                           "NCCL_SOCKET_IFNAME",
                                           "NCCL_TOPO_FILE",
                                           "UCX_IB_FLID_ROUTE",
                                           "UCX_IB_GID_INDEX",
                                           "UCX_IB_PKEY",
                                           "UCX_IB_ROCE_SUBNETS",
                                           "UCX_IB_TRAFFIC_CLASS",
                                           "UCX_NET_DEVICES",
                                           "UCX_TLS",
                                           "UCX_UD_VERBS_ETH_DGID_CHECK"};

bool IsRead(std::string_view name) { return std::ranges::count(kVariables, name) > 0; }

void ReadNcclFile(const path& root, const path& file, Settings& settings) {
  constexpr std::size_t kMaxSize = 1 << 20;
  const path full = root / file.relative_path();
  if (std::error_code ignored; !std::filesystem::is_regular_file(full, ignored)) return;
  const std::string text = ReadFile(full, kMaxSize).value_or("");
  for (const std::string_view line : Split(text, '\n')) {
    const std::size_t mark = line.find('=');
    const std::string_view name = line.substr(0, mark);
    if (mark == std::string_view::npos || !name.starts_with("NCCL_") || !IsRead(name)) continue;
    const std::string_view value = Trim(line.substr(mark + 1));
    settings.defaults->emplace(name, value);
    if (settings.values.emplace(name, value).second) settings.files.emplace(name, file);
  }
}

// Where the loader looks, and beside the programs that the job would find, as in a conda prefix.
std::vector<path> LibraryDirectories(const std::map<std::string, std::string>& environment) {
  const auto listed_in = [&](const std::string& name) {
    const auto found = environment.find(name);
    return found == environment.end() ? std::vector<std::string_view>() : Split(found->second, ':');
  };
  std::vector<path> directories;
  for (const std::string_view entry : listed_in("LD_LIBRARY_PATH")) directories.emplace_back(entry);
  for (const std::string_view entry : listed_in("PATH"))
    directories.push_back(path(entry).parent_path() / "lib");
  directories.insert(directories.end(), {"/usr/local/lib", "/usr/lib/x86_64-linux-gnu",
                                         "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"});
  return directories;
}

// libnccl.so.2 is a link to libnccl.so.2.21.5.
std::optional<cli::Version> NcclVersion(const path& library) {
  constexpr std::string_view kStem = "libnccl.so.";
  std::error_code ignored;
  const std::string target = std::filesystem::read_symlink(library, ignored).filename();
  return target.starts_with(kStem) ? cli::Version::Parse(target.substr(kStem.size()))
                                   : std::nullopt;
}

// Every release has the same file name. The string "1.NN.N" in it is ucp_get_version_string's.
std::optional<cli::Version> UcxVersion(const path& library) {
  constexpr std::size_t kLength = 6;
  const std::string code = ReadFile(library).value_or("");
  for (std::size_t at = code.find("1."); at != std::string::npos; at = code.find("1.", at + 1)) {
    const std::string_view text = std::string_view(code).substr(at, kLength + 1);
    if (text.size() <= kLength || text[4] != '.' || text[kLength] != '\0') continue;
    if (const auto version = cli::Version::Parse(text)) return version;
  }
  return std::nullopt;
}

}  // namespace

Settings ReadSettings(const Viewer& viewer, const std::optional<path>& root) {
  const auto& environment = viewer.environment;
  Settings settings;
  for (const auto& [name, value] : environment) {
    if (IsRead(name)) settings.values.emplace(name, value);
  }
  if (!root) return settings;
  settings.defaults.emplace();
  if (const auto own = environment.find("NCCL_CONF_FILE"); own != environment.end()) {
    const path here = viewer.job ? fmt::format("/proc/{}/cwd", viewer.job->pid) : "/proc/self/cwd";
    ReadNcclFile(path(own->second).is_absolute() ? *root : here, own->second, settings);
  } else if (const auto home = environment.find("HOME"); home != environment.end()) {
    ReadNcclFile(*root, path(home->second) / ".nccl.conf", settings);
  }
  ReadNcclFile(*root, "/etc/nccl.conf", settings);
  return settings;
}

std::map<std::string, cli::Version> ReadLibraries(const Viewer& viewer, const path& root) {
  const std::vector<path> directories = LibraryDirectories(viewer.environment);
  std::map<std::string, cli::Version> libraries;
  for (const auto& [name, file, version_of] :
       {std::tuple("nccl", "libnccl.so.2", &NcclVersion), {"ucx", "libucp.so.0", &UcxVersion}}) {
    for (const path& directory : directories) {
      const path library = root / directory.relative_path() / file;
      if (std::error_code ignored; !std::filesystem::is_regular_file(library, ignored)) continue;
      if (const std::optional<cli::Version> version = version_of(library))
        libraries[name] = *version;
      break;
    }
  }
  return libraries;
}

}  // namespace portcap::doctor
