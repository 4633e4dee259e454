#include "portcap/fabric/preload/unknown_verbs.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <vector>

#include "portcap/base/blocking_io.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

// After a tail call no frame of the function is left, so it may be any that the program imports.
std::vector<std::string> Suspects(const void* return_address) {
  Dl_info caller{};
  if (IsInLibibverbs(return_address) && dladdr(return_address, &caller) != 0 &&
      caller.dli_sname != nullptr) {
    return {caller.dli_sname};
  }
  std::vector<std::string> names;
  for (const std::string_view name : VerbsImportedButNotReplaced()) {
    if (std::ranges::count(kVerbsLeftAlone, name) == 0) names.emplace_back(name);
  }
  return names;
}

}  // namespace

void ExitOnUnknownVerb(const void* return_address) {
  const std::vector<std::string> suspects = Suspects(return_address);
  const std::string text = fmt::format(
      "portcap sim: {} has called a function of libibverbs that sim does not know{}{}\n"
      "remedy: use a newer portcap, or a program that was built for rdma-core 65 or earlier\n",
      program_invocation_short_name, suspects.empty() ? "" : ": ", Join(suspects, " or "));
  (void)WriteAll(STDERR_FILENO, Printable(text, "\n"), "a note");
  _exit(EXIT_FAILURE);
}

}  // namespace portcap::fabric::preload
