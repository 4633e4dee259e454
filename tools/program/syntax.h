#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

// The man page and the shell's completion are made from the options themselves, so they keep up.
namespace portcap::cli {

// A command, as its --help shows it.
struct Syntax {
  struct Option {
    std::vector<std::string> names;  // "-o" and "--output". None for a positional argument.
    std::string value;               // "FILE" or "tcg|kvm". Empty for a flag.
    std::string help;
    bool required = false;
    bool repeats = false;
  };

  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Option> options;
  std::vector<Syntax> commands;
};

// In roff.
std::string ManPage(const Syntax& program, const std::string& version);

// What the last of `words` could become; they follow the program's name. With none, the shell
// offers files.
std::vector<std::string> Complete(const Syntax& program, std::span<const std::string> words,
                                  const std::function<std::vector<std::string>()>& port_names);

}  // namespace portcap::cli
