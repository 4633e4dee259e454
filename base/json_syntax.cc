#include "portcap/base/json_syntax.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

namespace portcap {

// The parser calls it for each token, and stops at the first false.
class JsonTree::Builder final : public nlohmann::json::json_sax_t {
 public:
  explicit Builder(std::string_view text) : text_(text) {}

  Result<JsonTree> Build() && {
    if (!nlohmann::json::sax_parse(text_, this)) return std::move(error_);
    tree_.values_.push_back(pending_.front());
    return std::move(tree_);
  }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(std::int64_t value) override { return Add(value); }
  bool number_unsigned(std::uint64_t value) override {
    return std::in_range<std::int64_t>(value) ? Add(static_cast<std::int64_t>(value)) : Add(value);
  }
  bool number_float(double value, const std::string&) override { return Add(value); }
  bool string(std::string& value) override { return Add(Keep(value)); }
  bool binary(binary_t&) override { return false; }  // Text has none.
  bool key(std::string& key) override {
    key_ = Keep(key);
    return true;
  }

  bool start_array(std::size_t) override { return Open(); }
  bool start_object(std::size_t) override { return Open(); }
  bool end_array() override { return Close<List>(); }
  bool end_object() override {
    const std::span members = std::span(pending_).subspan(open_.back());
    const auto key_of = [&](const Value& member) { return tree_.TextOf(member.key); };
    std::ranges::sort(members, {}, key_of);
    const auto twin = std::ranges::adjacent_find(members, {}, key_of);
    if (twin == members.end()) return Close<Object>();
    return Refuse(fmt::format("an object has the key \"{:.80}\" twice", key_of(*twin)));
  }

  bool parse_error(std::size_t byte, const std::string&,
                   const nlohmann::json::exception& error) override {
    if (dynamic_cast<const nlohmann::json::out_of_range*>(&error) != nullptr) {
      return Refuse("a number is out of range");
    }
    if (byte > text_.size()) return Refuse("the file is cut short");
    const std::string_view good = text_.substr(0, byte - 1);
    return Refuse(fmt::format("line {} is not valid JSON", std::ranges::count(good, '\n') + 1));
  }

 private:
  String Keep(std::string_view text) {
    const String kept{{Narrow(tree_.characters_.size()), Narrow(text.size())}};
    tree_.characters_ += text;
    return kept;
  }

  bool Add(auto content) {
    if (pending_.size() + tree_.values_.size() == kMaxValues) {
      return Exceed(fmt::format("the document has more than {} values", kMaxValues));
    }
    if (!open_.empty() && pending_.size() - open_.back() == kMaxEntries) {
      return Exceed(fmt::format("a list or an object has more than {} entries", kMaxEntries));
    }
    pending_.push_back({key_, content});
    return true;
  }

  bool Open() {
    if (open_.size() == kMaxDepth) {
      return Exceed(fmt::format("the document is nested more than {} deep", kMaxDepth));
    }
    if (!Add(nullptr)) return false;
    open_.push_back(pending_.size());
    return true;
  }

  template <typename Container>
  bool Close() {
    const std::size_t first = open_.back();
    const std::span entries = std::span(pending_).subspan(first);
    pending_[first - 1].content = Container{{Narrow(tree_.values_.size()), Narrow(entries.size())}};
    tree_.values_.insert(tree_.values_.end(), entries.begin(), entries.end());
    pending_.resize(first);
    open_.pop_back();
    return true;
  }

  bool Refuse(std::string why, std::string remedy = "") {
    error_ = {ErrorCode::kInvalidFile, std::move(why), std::move(remedy)};
    return false;
  }
  bool Exceed(std::string why) { return Refuse(std::move(why), "check that it is the right file"); }

  static std::uint32_t Narrow(std::size_t size) { return static_cast<std::uint32_t>(size); }

  std::string_view text_;
  JsonTree tree_;
  std::vector<Value> pending_;     // The root, then the entries so far of each open container.
  std::vector<std::size_t> open_;  // Where those of each start.
  String key_;
  Error error_;
};

Result<JsonTree> JsonTree::Parse(std::string_view text) {
  if (!std::in_range<std::uint32_t>(text.size())) {
    return Error{ErrorCode::kInvalidFile, "the file is 4 GiB or larger"};
  }
  return Builder(text).Build();
}

const JsonTree::Value* JsonTree::Find(Object object, std::string_view key) const {
  const auto first = values_.begin() + object.first;
  const auto last = first + object.size;
  const auto key_of = [&](const Value& member) { return TextOf(member.key); };
  const auto found = std::ranges::lower_bound(first, last, key, {}, key_of);
  return found != last && key_of(*found) == key ? &*found : nullptr;
}

void AppendJson(std::string& out, std::string_view text) {
  const auto plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, plain)) {
    out.append(1, '"').append(text).append(1, '"');
  } else {
    out += nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                     nlohmann::json::error_handler_t::replace);
  }
}

void AppendJson(std::string& out, double number) { out += nlohmann::json(number).dump(); }

}  // namespace portcap
