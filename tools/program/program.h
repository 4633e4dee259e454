#pragma once

#include <span>

#include "portcap/tools/common/command.h"

// The two programs, whole and static, differ only in what they put here.
namespace portcap::cli {

class Parser;

void AddReadingCommands(Parser& parser, VerbsMaker for_one_reading, VerbsMaker for_watching);
void AddRunningCommands(Parser& parser);

// In place of those: each says where to find it.
void RefuseRunningCommands(Parser& parser);

struct Program {
  Help help;
  const char* edition;  // Follows the version.
  void (*add_commands)(Parser&);
};

// Gives the exit status. `argv` starts with the program's name.
int Main(const Program& program, std::span<char*> argv);

}  // namespace portcap::cli
