#include "portcap/tools/commands/decode/command.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/decode/arguments.h"
#include "portcap/tools/commands/decode/reports.h"
#include "portcap/tools/common/input.h"
#include "portcap/tools/common/table.h"
#include "portcap/tools/common/words.h"

namespace portcap::decode {

static void Describe(Json& json, Cause& cause) {
  json.Field("cause", cause.text);
  json.Derived("transports", cause.only.empty() ? std::nullopt : std::optional(cause.only));
}

static void Describe(Json& json, Report& report) {
  const LogMatch& match = report.match;
  Meaning& meaning = report.meaning;
  const std::string name = match.status ? NameOfStatus(match.subject, *match.status) : "";
  json.Derived("subject", std::string(match.subject));
  json.Derived("status", match.status);
  json.Derived("status_name", name.empty() ? std::nullopt : std::optional(name));
  json.Derived("vendor_error", match.vendor_error);
  json.Derived("transports", meaning.only.empty() ? std::nullopt : std::optional(meaning.only));
  json.Field("code", meaning.code);
  json.Field("meaning", meaning.text);
  json.Field("causes", meaning.causes);
  json.Field("next", meaning.next);
  json.Field("line", report.line);
  json.Field("count", report.count);
}

}  // namespace portcap::decode

namespace portcap::cli {
namespace {

using decode::Report;
using decode::Transport;

Result<std::string> TextOf(const std::vector<std::string>& words) {
  if (words.empty() && isatty(STDIN_FILENO) == 1) Note("Paste the lines, then press Ctrl-D.");
  if (words.empty()) return ReadText("-");
  if (!decode::AreFileNames(words)) return Join(words, " ");
  std::string text = PORTCAP_TRY(ReadText(words.front()));
  for (const std::string& word : std::span(words).subspan(1)) {
    text.append("\n").append(PORTCAP_TRY(ReadText(word)));
  }
  return text;
}

// Lines that fit the screen, each after the label or as many spaces.
std::string Wrap(std::string label, std::string_view text) {
  const std::size_t width = kScreenWidth - label.size();
  std::string lines;
  while (!text.empty()) {
    std::size_t end = text.size() <= width ? text.size() : text.rfind(' ', width);
    if (end == std::string_view::npos) end = std::min(text.find(' '), text.size());
    lines += fmt::format("{}{}\n", label, text.substr(0, end));
    text = Trim(text.substr(end));
    label.assign(label.size(), ' ');
  }
  return lines;
}

std::string TitleOf(const std::vector<Transport>& transports) {
  constexpr const char* kTitles[] = {"InfiniBand", "RoCE", "iWARP"};
  std::vector<std::string> titles;
  titles.reserve(transports.size());
  for (const Transport transport : transports)
    titles.emplace_back(kTitles[static_cast<int>(transport)]);
  return Join(titles, " and ");
}

std::string HeadingOf(const Report& report) {
  const decode::LogMatch& match = report.match;
  std::string heading(match.subject);
  if (match.status) {
    const std::string name = decode::NameOfStatus(match.subject, *match.status);
    heading += fmt::format(", status {}{}", *match.status, name.empty() ? "" : " (" + name + ")");
  }
  if (!report.meaning.only.empty()) heading += ", on " + TitleOf(report.meaning.only);
  return heading;
}

std::string Render(const Report& report, bool from_log) {
  std::string text = Paint(HeadingOf(report), Colour::kBold) + "\n";
  const auto add = [&](std::string_view label, std::string_view words) {
    text += Wrap(fmt::format("  {:<8}", label), Printable(words));
  };
  if (from_log)
    add("seen", fmt::format("{}, first: {}", Counted(report.count, "time"), report.line));
  add("means", report.meaning.text);
  for (const decode::Cause& cause : report.meaning.causes) {
    const bool narrower = !cause.only.empty() && cause.only != report.meaning.only;
    add("cause?", narrower ? fmt::format("({}) {}", TitleOf(cause.only), cause.text) : cause.text);
  }
  if (report.match.vendor_error > 0) {
    add("vendor", fmt::format("{0} ({0:#x}) is the card's own code, for its maker",
                              *report.match.vendor_error));
  }
  add("next", report.meaning.next);
  return text;
}

}  // namespace

Result<Exit> Run(const DecodeCommand& command, bool json) {
  constexpr const char* kRemedy =
      "give the whole log line or a file, or a code such as `REJECTED 8` or `completion 12`";
  const std::string text = PORTCAP_TRY(TextOf(command.words));
  if (Trim(text).empty())
    return Error{ErrorCode::kInvalidArgument, "there is nothing to decode", kRemedy};
  const decode::Decoded decoded = decode::Decode(text, command.transport);
  const std::vector<Report>& reports = decoded.reports;
  if (decoded.stopped) {
    Note(fmt::format("Stopped after {} different failures; the rest is not read.", reports.size()));
  }
  if (reports.empty()) {
    return Error{ErrorCode::kUnsupported, "the text holds no RDMA error that portcap knows",
                 kRemedy};
  }
  if (json) {
    PORTCAP_TRY(PrintJson([&](Json& document) { document.Derived("decoded", reports); }));
    return Exit::kDone;
  }
  const bool from_log = decode::IsLog(text);
  if (!from_log && reports.size() > 1) Note("That code could be any of these.");
  std::vector<std::string> blocks;
  blocks.reserve(reports.size());
  for (const Report& report : reports) blocks.push_back(Render(report, from_log));
  PORTCAP_TRY(Print(Join(blocks, "\n")));
  return Exit::kDone;
}

}  // namespace portcap::cli
