#pragma once

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "portcap/base/text.h"
#include "portcap/tools/cli/commands.h"

// The kinds of option that commands share.
namespace portcap::cli {

// An option whose value `parse` turns into an optional. `wanted` completes "... is not".
template <typename T, typename Parse>
CLI::Option* AddParsed(CLI::App& app, const std::string& names, const std::string& value_name,
                       T& target, Parse parse, const std::string& wanted, const std::string& help) {
  const auto store = [=, &target](const std::string& text) {
    const auto value = parse(text);
    if (!value) throw CLI::ValidationError(names, fmt::format("\"{}\" is not {}", text, wanted));
    const auto& parsed = *value;
    target = parsed;
  };
  return app.add_option_function<std::string>(names, store, help)->type_name(value_name);
}

inline CLI::Option* AddText(CLI::App& app, const std::string& names, const std::string& value_name,
                            std::optional<std::string>& target, const std::string& help) {
  const auto parse = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
  };
  return AddParsed(app, names, value_name, target, parse, "a value", help);
}

template <typename T>
CLI::Option* AddDuration(CLI::App& app, const std::string& names, T& target,
                         const std::string& help) {
  return AddParsed(app, names, "TIME", target, ParseDuration, "a time such as 500ms or 5s", help);
}

template <typename T>
CLI::Option* AddCount(CLI::App& app, const std::string& names, T& target, std::uint32_t least,
                      std::uint32_t most, const std::string& help) {
  const auto parse = [=](const std::string& text) {
    const auto count = ParseDigits<std::uint32_t>(text, 10);
    return count >= least && count <= most ? count : std::nullopt;
  };
  return AddParsed(app, names, "N", target, parse,
                   fmt::format("a whole number from {} to {}", least, most), help);
}

// "a,b" and "a --option b" mean the same.
inline CLI::Option* AddList(CLI::App& app, const std::string& name,
                            std::vector<std::string>& target, const std::string& help) {
  return app.add_option(name, target, help)
      ->type_name("LIST")
      ->delimiter(',')
      ->allow_extra_args(false);
}

inline void AddHostOptions(CLI::App& app, HostArguments& host) {
  CLI::Option* sysroot =
      AddText(app, "--sysroot", "DIR", host.sysroot, "Read the captured tree DIR/sys");
  CLI::Option* snapshot =
      AddText(app, "--snapshot", "FILE", host.snapshot, "Read a snapshot; - is standard input")
          ->excludes(sysroot);
  CLI::Option* fabric =
      AddText(app, "--fabric", "FILE", host.fabric, "Read a host of a fabric file, or of builtin")
          ->excludes(sysroot, snapshot);
  AddText(app, "--host", "NAME", host.fabric_host, "That host ($PORTCAP_HOST, or the first)")
      ->needs(fabric);
  AddDuration(app, "--timeout", host.device_timeout, "Give up on a device after this (5s)");
}

}  // namespace portcap::cli
