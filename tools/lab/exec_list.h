#pragma once

#include <unistd.h>

#include <map>
#include <string>
#include <vector>

namespace portcap::lab {

// Strings as exec takes them.
class ExecList {
 public:
  explicit ExecList(std::vector<std::string> strings) : strings_(std::move(strings)) {
    for (std::string& text : strings_) pointers_.push_back(text.data());
    pointers_.push_back(nullptr);
  }
  ExecList(const ExecList&) = delete;
  ExecList& operator=(const ExecList&) = delete;

  // Our own environment, with `added` on top.
  static ExecList Environment(const std::map<std::string, std::string>& added) {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string text = *entry;
      if (!added.contains(text.substr(0, text.find('=')))) entries.push_back(text);
    }
    for (const auto& [name, value] : added) entries.emplace_back(name).append("=").append(value);
    return ExecList(std::move(entries));
  }

  char* const* get() const { return pointers_.data(); }

 private:
  std::vector<std::string> strings_;
  std::vector<char*> pointers_;
};

}  // namespace portcap::lab
