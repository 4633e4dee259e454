#include "portcap/tools/commands/sim/bypass.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "portcap/base/fd.h"
#include "portcap/base/process/spawn.h"
#include "portcap/base/text.h"
#include "portcap/fabric/host/directory.h"

namespace portcap::sim {
namespace {

template <typename T>
bool ReadAt(int fd, std::uint64_t offset, T& value) {
  return pread(fd, &value, sizeof value, static_cast<off_t>(offset)) == sizeof value;
}

// Null for a script, and for what cannot be read.
const char* WhyElfBypasses(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  ElfW(Ehdr) header{};
  if (!ReadAt(file.get(), 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return nullptr;
  if (header.e_ehsize != sizeof header) return "is built for another word size";
  for (std::uint64_t i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment{};
    if (!ReadAt(file.get(), header.e_phoff + (i * sizeof segment), segment) ||
        segment.p_type == PT_INTERP) {
      return nullptr;
    }
  }
  return "is statically linked";
}

// The dynamic linker ignores LD_PRELOAD in a program that gains rights.
const char* WhyFileBypasses(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
  if ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) return "is setuid";
  if ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) return "is setgid";
  if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0)
    return "has file capabilities";
  const bool is_dynamic_linker =
      std::filesystem::path(path).filename().native().starts_with("ld-linux");
  return is_dynamic_linker ? nullptr : WhyElfBypasses(path);
}

Error Bypasses(std::string_view what, std::string_view why) {
  return {
      ErrorCode::kUnsupported,
      fmt::format("{} {}, so on a shared network it would bypass the fabric and reach the real one",
                  what, why),
      "run it where sim can use namespaces, without --shared-network; or use a dynamically linked "
      "program, and keep LD_PRELOAD"};
}

// One of env's arguments. A line of shell has not been expanded.
bool DropsPreload(std::string_view word) {
  const auto has = [&](std::string_view part) { return word.find(part) != std::string_view::npos; };
  if (word.starts_with("LD_PRELOAD=")) {
    return !has(fabric::host::kLibraryName) && !has("$LD_PRELOAD") && !has("${LD_PRELOAD");
  }
  const std::string_view flags =
      word.starts_with('-') ? word.substr(0, word.find_first_not_of("iv0", 1)) : "";
  return flags.find('i') != std::string_view::npos || word == "-" ||
         word == "--ignore-environment" || word == "LD_PRELOAD" || word == "-uLD_PRELOAD" ||
         word == "--unset=LD_PRELOAD";
}

// Gives the command that follows env's own arguments.
Result<std::span<const std::string>> SkipEnv(std::span<const std::string> words) {
  for (bool is_value = false; !words.empty(); words = words.subspan(1)) {
    const std::string& word = words.front();
    if (DropsPreload(word)) return Bypasses("env", "drops LD_PRELOAD");
    if (!is_value && !word.starts_with('-') && word.find('=') == std::string::npos) break;
    is_value = word == "-u" || word == "--unset" || word == "-C" || word == "--chdir";
  }
  return words;
}

}  // namespace

Result<void> CheckLoadsLibrary(std::span<const std::string> argv) {
  while (!argv.empty()) {
    const std::string& program = argv.front();
    if (const char* why = WhyFileBypasses(FindProgram(program).value_or("")))
      return Bypasses(program, why);
    if (std::filesystem::path(program).filename() != "env") break;
    argv = PORTCAP_TRY(SkipEnv(argv.subspan(1)));
  }
  return {};
}

Result<void> CheckLineLoadsLibrary(std::string_view line) {
  std::vector<std::string> words{"env"};  // It takes assignments as a shell does.
  for (const std::string_view word : Split(line.substr(0, line.find_first_of(";&|\n")), ' ')) {
    if (!word.empty() && word != "exec") words.emplace_back(word);
  }
  return CheckLoadsLibrary(words);
}

}  // namespace portcap::sim
