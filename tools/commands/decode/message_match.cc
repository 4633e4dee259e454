#include <algorithm>

#include "portcap/tools/commands/decode/matchers.h"
#include "portcap/tools/commands/decode/pattern.h"
#include "portcap/tools/commands/decode/rows.h"

namespace portcap::decode {
namespace {

struct MessageRule {
  Pattern pattern;
  std::string_view subject;
};

std::vector<MessageRule> RulesOf(std::initializer_list<std::span<const rows::Message>> tables) {
  std::vector<MessageRule> rules;
  for (const std::span<const rows::Message> table : tables) {
    for (const rows::Message& message : table) {
      for (const char* pattern : message.patterns) {
        if (pattern != nullptr) rules.push_back({Pattern(pattern), message.row.subject});
      }
    }
  }
  return rules;
}

std::optional<LogMatch> FirstFit(std::span<const MessageRule> rules, const Tokens& line) {
  for (const MessageRule& rule : rules) {
    if (rule.pattern.Fits(line)) return LogMatch{rule.subject};
  }
  return std::nullopt;
}

}  // namespace

std::optional<LogMatch> FindMessage(const Tokens& line) {
  static const auto rules = RulesOf({rows::KernelMessages(), rows::LibraryMessages()});
  return FirstFit(rules, line);
}

std::optional<LogMatch> FindVagueMessage(const Tokens& line) {
  static const auto rules = RulesOf({rows::VagueMessages()});
  return FirstFit(rules, line);
}

bool IsHarmless(const Tokens& line) {
  static const Pattern patterns[] = {
      // NCCL looks for optional functions and libraries, and does without them.
      Pattern("dlvsym|dlsym|libmlx5 & nccl info"), Pattern("query ece|set ece & nccl info"),
      // UCX tries what a card can do, and logs each refusal at these levels.
      Pattern("ucx debug|ucx trace"),
      // libfabric asks every provider in turn, and most have nothing to offer.
      Pattern("fi getinfo & provider & returned & !efa|verbs"),
      // Any module from outside the kernel's tree gets this.
      Pattern("tainting kernel|taints kernel")};
  return std::ranges::any_of(patterns, [&](const Pattern& pattern) { return pattern.Fits(line); });
}

bool IsAboutRdma(const Tokens& line) {
  static const Pattern pattern("@rdma");
  return pattern.Fits(line);
}

}  // namespace portcap::decode
