#pragma once

#include <string_view>
#include <vector>

namespace portcap::lab {

struct EmbeddedFile {
  std::string_view path;
  std::string_view contents;
};

// tools/lab/files/: what turns a kernel into a guest.
std::vector<EmbeddedFile> PreparationFiles();

// tools/commands/matrix/rig.sh: what builds a cell's network in one.
std::vector<EmbeddedFile> RigFiles();

}  // namespace portcap::lab
