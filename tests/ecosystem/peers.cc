#include "portcap/tests/ecosystem/peers.h"

#include "portcap/base/environment.h"

namespace portcap::sim {

std::string NameOf(Packager packager) {
  return packager == Packager::kDebian ? "debian" : "conda_forge";
}

std::optional<std::filesystem::path> PrefixOf(Packager packager) {
  if (packager == Packager::kDebian) return "/usr";
  std::string prefix = GetEnv("PORTCAP_CONDA");
  if (prefix.empty()) return std::nullopt;
  return prefix;
}

Variables EnvironmentOf(Packager packager) {
  if (packager == Packager::kDebian) return {};
  const std::filesystem::path prefix = PrefixOf(packager).value_or("");
  return {{"PATH", Scratch().native() + ":" + (prefix / "bin").native() + ":/usr/bin:/bin"},
          {"LD_LIBRARY_PATH", prefix / "lib"}};
}

void CopyPrograms() {
  for (const auto& source : std::filesystem::directory_iterator("tests/ecosystem/programs")) {
    std::filesystem::copy_file(source, Scratch() / source.path().filename(),
                               std::filesystem::copy_options::skip_existing);
  }
}

ProcessResult Compile(const std::string& command) {
  CopyPrograms();
  return RunAsUser({"sh", "-c", command});
}

}  // namespace portcap::sim
