#pragma once

#include <filesystem>
#include <string>

#include "portcap/base/result.h"
#include "portcap/tools/commands/matrix/result.h"

// Keeps cells' files. Nothing here replaces a file: a name that is taken gets ".2", ".3" and so on.
namespace portcap::matrix {

// "6.12_rxe_one-host_ipv4_connect"
std::string ArtifactName(const Coordinates& at);

// Makes a new directory for the cell under `root`, and writes its log beside that.
Result<std::filesystem::path> StartArtifacts(const std::filesystem::path& root,
                                             const CellResult& result);

// Into an existing directory. Links stay links, so nothing outside `from` is read on a guest's
// say-so.
Result<void> MoveContents(const std::filesystem::path& from, const std::filesystem::path& into);

}  // namespace portcap::matrix
