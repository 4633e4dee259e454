#include "portcap/tools/program/parser.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/tools/commands/ports/command.h"

namespace portcap::cli {
namespace {

// The command may follow options, and is `ports` if there is none.
void PutCommandFirst(const CLI::App& app, std::vector<std::string>& arguments) {
  constexpr std::string_view kTakeValues[] = {"--sysroot", "--snapshot", "--fabric", "--host",
                                              "--timeout"};
  constexpr std::string_view kStandAlone[] = {"-h", "--help", "--version"};
  if (!arguments.empty() && std::ranges::count(kStandAlone, arguments.front()) > 0) return;
  auto word = arguments.begin();
  while (word != arguments.end() && word->starts_with('-')) {
    const bool takes_value = std::ranges::count(kTakeValues, *word) > 0;
    word = std::ranges::next(word, takes_value ? 2 : 1, arguments.end());
  }
  const auto is_named = [&](const CLI::App* command) { return command->get_name() == *word; };
  if (word != arguments.end() && !app.get_subcommands(is_named).empty()) {
    std::rotate(arguments.begin(), word, word + 1);
  } else {
    arguments.insert(arguments.begin(), kPortsHelp.name);
  }
}

Parser::Action Show(std::string text) {
  return [text = std::move(text)](bool /*json*/) -> Result<Exit> {
    PORTCAP_TRY(Print(text));
    return Exit::kDone;
  };
}

Syntax SyntaxOf(const CLI::App& app) {
  Syntax syntax{app.get_name(), app.get_description(), app.get_footer()};
  for (const CLI::Option* option : app.get_options()) {
    Syntax::Option& shown = syntax.options.emplace_back();
    for (const std::string& name : option->get_snames()) shown.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) shown.names.push_back("--" + name);
    if (option->get_expected_min() > 0) shown.value = option->get_type_name();
    if (shown.names.empty() && shown.value.empty()) shown.value = option->get_name();
    shown.help = option->get_description();
    shown.required = option->get_required();
    shown.repeats = option->get_items_expected_max() > 1;
  }
  const auto is_shown = [](const CLI::App* command) { return !command->get_group().empty(); };
  for (const CLI::App* command : app.get_subcommands(is_shown)) {
    syntax.commands.push_back(SyntaxOf(*command));
  }
  return syntax;
}

}  // namespace

Parser::Parser(const Help& program, const std::string& version, std::optional<Words> arguments)
    : app_(program.summary, program.name), arguments_(std::move(arguments)) {
  app_.footer(program.examples);
  app_.set_version_flag("--version", version, "Print the version and exit");
  app_.require_subcommand(1);
}

CLI::App& Parser::AddNamed(const Help& help, CLI::App* parent) {
  CLI::App& above = parent != nullptr ? *parent : app_;
  return *above.add_subcommand(help.name, help.summary)->footer(help.examples);
}

void Parser::Finish(CLI::App& app, Action action) {
  app.add_flag("--json")->description("Write the result as JSON");
  app.callback([this, &app, action = std::move(action)] {
    if (app.get_subcommands().empty()) chosen_ = action;
  });
}

bool Parser::MayBeChosen(const Help& help) const {
  return !arguments_ || std::string_view(help.name) == kPortsHelp.name ||
         std::ranges::count(*arguments_, help.name) > 0;
}

void Parser::Refuse(const char* name, const Error& error) {
  CLI::App& app = *AddNamed({name, "", ""}, nullptr).group("")->prefix_command();
  app.set_help_flag();
  wrappers_.insert(name);
  Finish(app, [error](bool /*json*/) -> Result<Exit> { return error; });
}

Error Parser::Misused(std::string cause) const {
  return {.code = ErrorCode::kInvalidArgument,
          .cause = std::move(cause),
          .remedy = fmt::format("see portcap {} --help", arguments_->front())};
}

Result<Parser::Action> Parser::Parse() {
  Words& arguments = arguments_.value();
  PutCommandFirst(app_, arguments);
  const bool wraps = wrappers_.contains(arguments.front());
  const auto end = wraps ? std::ranges::find(arguments, "--") : arguments.end();
  if (end != arguments.end()) wrapped_.emplace(end + 1, arguments.end());
  try {
    app_.parse(Words(std::reverse_iterator(end), arguments.rend()));  // CLI11 takes them reversed.
  } catch (const CLI::CallForVersion& version) {
    return Show(fmt::format("{}\n", version.what()));
  } catch (const CLI::CallForHelp&) {
    return Show(app_.help());
  } catch (const CLI::ExtrasError& error) {
    const bool forgot_mark = wraps && !wrapped_;
    return Misused(fmt::format("{}{}", error.what(),
                               forgot_mark ? "; put -- before a command of your own" : ""));
  } catch (const CLI::ParseError& error) {
    return Misused(error.what());
  }
  if (wrapped_ && wrapped_->empty()) return Misused("no command follows --");
  return chosen_;
}

Syntax Parser::Describe() const { return SyntaxOf(app_); }

}  // namespace portcap::cli
