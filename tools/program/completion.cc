#include <algorithm>
#include <utility>

#include "portcap/base/text.h"
#include "portcap/tools/program/syntax.h"

namespace portcap::cli {
namespace {

using Words = std::vector<std::string>;

// How far a command line has got.
struct Position {
  const Syntax* command;
  const Syntax::Option* awaiting_value = nullptr;
  std::size_t positionals = 0;
};

void Advance(Position& at, const std::string& word) {
  if (std::exchange(at.awaiting_value, nullptr) != nullptr) return;
  const auto below = std::ranges::find(at.command->commands, word, &Syntax::name);
  if (below != at.command->commands.end()) {
    at = {&*below};
    return;
  }
  if (!word.starts_with('-')) ++at.positionals;
  for (const Syntax::Option& option : at.command->options) {
    const bool named = std::ranges::count(option.names, word) > 0;
    if (named && !option.value.empty()) at.awaiting_value = &option;
  }
}

const Syntax::Option* NextPositional(const Position& at) {
  std::size_t left = at.positionals;
  for (const Syntax::Option& option : at.command->options) {
    if (option.names.empty() && (option.repeats || left-- == 0)) return &option;
  }
  return nullptr;
}

Words ValuesOf(const Syntax::Option* option, const std::function<Words()>& port_names) {
  if (option == nullptr) return {};
  if (option->value.starts_with("DEV")) return port_names();
  const std::size_t separator = option->value.find_first_of("|,");
  if (separator == std::string::npos) return {};
  const std::vector<std::string_view> choices = Split(option->value, option->value[separator]);
  return {choices.begin(), choices.end()};
}

Words LongNames(const Syntax& command) {
  Words names;
  for (const Syntax::Option& option : command.options) {
    if (!option.names.empty()) names.push_back(option.names.back());
  }
  return names;
}

}  // namespace

Words Complete(const Syntax& program, std::span<const std::string> words,
               const std::function<Words()>& port_names) {
  if (words.empty()) return {};
  const std::string& typed = words.back();
  words = words.first(words.size() - 1);
  if (std::ranges::count(words, "--") > 0) return {};

  // The first command is the default one.
  const bool implied =
      !words.empty() && std::ranges::count(program.commands, words.front(), &Syntax::name) == 0;
  Position at{implied ? &program.commands.front() : &program};
  for (const std::string& word : words) Advance(at, word);

  Words offers;
  if (at.awaiting_value != nullptr) {
    offers = ValuesOf(at.awaiting_value, port_names);
  } else if (typed.starts_with('-')) {
    offers = LongNames(at.command == &program ? program.commands.front() : *at.command);
    if (at.command == &program) offers.emplace_back("--version");
  } else {
    offers = at.command == &program ? port_names() : ValuesOf(NextPositional(at), port_names);
    for (const Syntax& command : at.command->commands) offers.push_back(command.name);
  }

  // In a list, only the last item is being typed.
  const std::string before = typed.substr(0, typed.rfind(',') + 1);
  for (std::string& offer : offers) offer.insert(0, before);
  std::erase_if(offers, [&](const std::string& offer) { return !offer.starts_with(typed); });
  return offers;
}

}  // namespace portcap::cli
