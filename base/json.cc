#include "portcap/base/json.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "portcap/base/text.h"

namespace portcap {
namespace {

class Writer final : public Json {
 public:
  using Node = nlohmann::ordered_json;

  const Node& root() const { return root_; }

  void Refuse(std::string_view) override {}
  bool reading() const override { return false; }
  void Scalar(bool& value) override { *here_ = value; }
  void Scalar(std::int64_t& value) override { *here_ = value; }
  void Scalar(double& value) override { *here_ = value; }
  void Scalar(std::string& value) override { *here_ = value; }
  bool Present(bool present) override { return present; }

  std::size_t Array(std::size_t size) override {
    *here_ = Node::array();
    return size;
  }
  std::vector<std::string> Object(std::vector<std::string> keys) override {
    *here_ = Node::object();
    return keys;
  }
  void Element(std::size_t index, const Visit& visit) override { At((*here_)[index], visit); }
  void Member(std::string_view key, const Visit& visit) override {
    At((*here_)[std::string(key)], visit);
  }

 private:
  void At(Node& child, const Visit& visit) {
    Node* parent = std::exchange(here_, &child);
    visit();
    here_ = parent;
  }

  Node root_;
  Node* here_ = &root_;
};

class Reader final : public Json {
 public:
  using Node = nlohmann::json;

  explicit Reader(const Node& root) : here_(&root) {}

  const std::optional<std::string>& refusal() const { return refusal_; }

  void Refuse(std::string_view why) override {
    if (!refusal_) refusal_ = fmt::format("{} {}", path_.empty() ? "the document" : path_, why);
  }
  bool reading() const override { return true; }
  void Scalar(bool& value) override { Take(value, here_->is_boolean(), "true or false"); }
  void Scalar(double& value) override { Take(value, here_->is_number(), "a number"); }
  void Scalar(std::string& value) override { Take(value, here_->is_string(), "a string"); }
  void Scalar(std::int64_t& value) override {
    Take(value, here_->is_number_integer(), "a whole number");
    if (here_->is_number_unsigned() && value < 0) Refuse("is out of range");
  }
  bool Present(bool) override { return !here_->is_null(); }

  std::size_t Array(std::size_t) override {
    return Expect(here_->is_array(), "a list") ? here_->size() : 0;
  }
  std::vector<std::string> Object(std::vector<std::string>) override {
    std::vector<std::string> keys;
    if (!Expect(here_->is_object(), "an object")) return keys;
    for (const auto& item : here_->items()) keys.push_back(item.key());
    return keys;
  }
  void Element(std::size_t index, const Visit& visit) override {
    At((*here_)[index], fmt::format("[{}]", index), visit);
  }
  void Member(std::string_view key, const Visit& visit) override {
    if (!Expect(here_->is_object(), "an object")) return;
    const auto member = here_->find(key);
    At(member == here_->end() ? null_ : *member, fmt::format(".{}", key), visit);
  }

 private:
  bool Expect(bool matches, std::string_view kind) {
    if (!matches) Refuse(here_->is_null() ? "is missing" : fmt::format("must be {}", kind));
    return matches;
  }

  template <typename T>
  void Take(T& value, bool matches, std::string_view kind) {
    if (Expect(matches, kind)) here_->get_to(value);
  }

  void At(const Node& child, std::string_view step, const Visit& visit) {
    if (refusal_) return;
    const Node* parent = std::exchange(here_, &child);
    path_ += step;
    visit();
    path_.resize(path_.size() - step.size());
    here_ = parent;
  }

  const Node null_;
  const Node* here_;
  std::string path_;
  std::optional<std::string> refusal_;
};

// By its byte order mark, or by the zero half of each of its first two characters.
bool IsUtf16(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return true;
  const auto zero = [&](std::size_t i) { return text[i] == '\0'; };
  return text.size() >= 4 && zero(0) != zero(1) && zero(0) == zero(2) && zero(1) == zero(3);
}

}  // namespace

void Json::Header(std::string_view kind, int schema) {
  std::optional<std::string> found_kind;
  int found_schema = schema;
  if (!reading()) found_kind = kind;
  Field("kind", found_kind);
  if (found_kind != kind) Refuse(fmt::format("is not a {}", kind));
  Field("schema", found_schema);
  if (found_schema < 1 || found_schema > schema) {
    Refuse(fmt::format("has schema {}, and this portcap reads up to {}", found_schema, schema));
  }
}

void Describe(Json& json, Error& error) {
  json.Field("code", error.code);
  json.Field("cause", error.cause);
  json.Field("remedy", error.remedy);
}

std::string WriteJson(const std::function<void(Json&)>& describe, JsonLayout layout) {
  Writer writer;
  describe(writer);
  return writer.root().dump(layout == JsonLayout::kIndented ? 2 : -1, ' ', /*ensure_ascii=*/true,
                            Writer::Node::error_handler_t::replace) +
         "\n";
}

Result<void> ReadJson(std::string_view text, std::string_view name, std::string_view remedy,
                      const std::function<void(Json&)>& describe) {
  const auto invalid = [&](std::string_view why) {
    return Error{.code = ErrorCode::kInvalidFile,
                 .cause = fmt::format("{}: {}", name, why),
                 .remedy = std::string(remedy)};
  };
  if (Trim(text).empty()) return invalid("the file is empty");
  if (IsUtf16(text)) {
    return invalid("the file is UTF-16, and must be UTF-8 (iconv -f utf-16 -t utf-8 converts it)");
  }
  // The parser would take a zero byte for the end.
  if (text.find('\0') != std::string_view::npos) return invalid("the file is not text");
  Reader::Node root;
  try {
    root = Reader::Node::parse(text);
  } catch (const Reader::Node::parse_error& error) {
    if (error.byte > text.size()) return invalid("the file is cut short");
    const std::string_view good = text.substr(0, error.byte - 1);
    return invalid(fmt::format("line {} is not valid JSON", std::ranges::count(good, '\n') + 1));
  } catch (const Reader::Node::out_of_range&) {
    return invalid("a number is out of range");
  }
  Reader reader(root);
  describe(reader);
  if (reader.refusal()) return invalid(*reader.refusal());
  return {};
}

}  // namespace portcap
