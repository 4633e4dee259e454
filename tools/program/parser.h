#pragma once

#include <CLI/CLI.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "portcap/tools/common/command.h"
#include "portcap/tools/program/syntax.h"

namespace portcap::cli {

// From a command line to the command that it asks for.
class Parser {
 public:
  using Words = std::vector<std::string>;
  using Action = std::function<Result<Exit>(bool json)>;

  // `arguments` leaves out the program's name. Without any, it is only good for Describe.
  Parser(const Help& program, const std::string& version, std::optional<Words> arguments);

  // `declare` ties options to the fields of `command`, which then goes to its Run.
  template <typename T>
  CLI::App& Add(const Help& help, T command,
                std::type_identity_t<void (*)(CLI::App&, T&)> declare = nullptr,
                CLI::App* parent = nullptr) {
    CLI::App& app = AddNamed(help, parent);
    if (!MayBeChosen(help)) return app;
    if (requires { command.command; }) wrappers_.insert(help.name);
    const auto shared = std::make_shared<T>(std::move(command));
    if (declare != nullptr) declare(app, *shared);
    Finish(app, [this, shared](bool json) -> Result<Exit> {
      if constexpr (requires { shared->client; }) {
        if (wrapped_ && shared->client)
          return Misused("give either -- CMD, or --server and --client");
      }
      if constexpr (requires { shared->command; }) {
        shared->command = wrapped_.value_or(Words());
      } else if (wrapped_) {
        return Misused("this takes no command after --");
      }
      return Run(*shared, json);
    });
    return app;
  }

  // One that help does not show, and that fails with `error` whatever follows it.
  void Refuse(const char* name, const Error& error);

  // The action must not outlive this.
  Result<Action> Parse();

  // The name of the command that Parse found, even if its options were wrong.
  const std::string& command_name() const { return arguments_.value().front(); }

  Syntax Describe() const;

 private:
  CLI::App& AddNamed(const Help& help, CLI::App* parent);
  void Finish(CLI::App& app, Action action);

  // To declare every command's options would take longer than to list a port.
  bool MayBeChosen(const Help& help) const;

  Error Misused(std::string cause) const;

  CLI::App app_;
  std::optional<Words> arguments_;
  std::set<std::string> wrappers_;  // The commands that run one of the user's own.
  std::optional<Words> wrapped_;    // That one: all that follows "--", which is never parsed.
  Action chosen_;
};

}  // namespace portcap::cli
