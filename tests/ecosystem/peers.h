#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "portcap/tests/sim/fixture.h"

namespace portcap::sim {

// Whose builds of rdma-core, UCX and libfabric a test runs.
enum class Packager { kDebian, kCondaForge };

std::string NameOf(Packager packager);

// Where they are installed. conda-forge's are at $PORTCAP_CONDA, and empty without it.
std::optional<std::filesystem::path> PrefixOf(Packager packager);

inline constexpr const char* kNoConda = "PORTCAP_CONDA is not set; tools/test --full sets it";

// Puts that packager's programs and libraries first.
Variables EnvironmentOf(Packager packager);

// Puts the files of programs/ in Scratch().
void CopyPrograms();

// Does that, and runs `COMPILER ARGUMENTS` there.
ProcessResult Compile(const std::string& command);

}  // namespace portcap::sim
