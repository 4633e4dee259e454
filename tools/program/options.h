#pragma once

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "portcap/base/text.h"

// The kinds of option that commands share. The shell's completion reads a value's name: "a|b" and
// "a,b" offer those words, and "DEV" the host's ports.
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
inline CLI::Option* AddList(CLI::App& app, const std::string& name, const std::string& value_name,
                            std::vector<std::string>& target, const std::string& help) {
  return app.add_option(name, target, help)
      ->type_name(value_name)
      ->delimiter(',')
      ->allow_extra_args(false);
}

}  // namespace portcap::cli
