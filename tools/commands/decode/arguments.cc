#include "portcap/tools/commands/decode/arguments.h"

#include <algorithm>
#include <filesystem>

#include "portcap/base/text.h"
#include "portcap/tools/commands/decode/reports.h"

namespace portcap::decode {
namespace {

bool Exists(const std::string& word) {
  std::error_code absent;
  return word == "-" || std::filesystem::exists(word, absent);
}

bool IsPlainFile(const std::string& word) {
  std::error_code absent;
  return std::filesystem::is_regular_file(word, absent);
}

bool HasLogEnding(std::string_view word) {
  return word.ends_with(".log") || word.ends_with(".txt") || word.ends_with(".out") ||
         word.ends_with(".err");
}

bool LooksLikePath(const std::string& word) {
  if (word.find_first_of(" \t\r\n=,") != std::string::npos) return false;
  return word.find('/') != std::string::npos || word.find('.') < word.size() - 1;
}

}  // namespace

bool AreFileNames(std::span<const std::string> words) {
  const auto could_be_file = [](const std::string& word) {
    return LooksLikePath(word) || Exists(word);
  };
  const bool all_could = std::ranges::all_of(words, could_be_file);
  if (all_could && std::ranges::any_of(words, LooksLikePath)) return true;
  // A code stays a code beside a file that happens to be called "12".
  if (!Decode(Join(words, " ")).reports.empty()) return false;
  return all_could || std::ranges::any_of(words, IsPlainFile) ||
         std::ranges::all_of(words, HasLogEnding);
}

}  // namespace portcap::decode
