#include "portcap/base/json.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <variant>

#include "portcap/base/text.h"

namespace portcap {
namespace {

// The parsed tree takes about 100 bytes for each.
constexpr std::ptrdiff_t kMaxValues = 1 << 25;

// Each key must be given once, and each list in order.
class Writer final : public Json {
  using Tree = nlohmann::ordered_json;

 public:
  Tree Build(const Visit& visit) {
    Value child;
    Value* parent = std::exchange(here_, &child);
    visit();
    here_ = parent;
    if (child.members.empty()) return std::move(child.tree);
    return Tree::object_t(std::move_iterator(child.members.begin()),
                          std::move_iterator(child.members.end()));
  }

  void Refuse(std::string_view) override {}
  bool reading() const override { return false; }
  void Scalar(bool& value) override { here_->tree = value; }
  void Scalar(std::int64_t& value) override { here_->tree = value; }
  void Scalar(double& value) override { here_->tree = value; }
  void Scalar(std::string& value) override { here_->tree = value; }
  bool Present(bool present) override { return present; }

  std::size_t Array(std::size_t size) override {
    here_->tree = Tree::array();
    return size;
  }

  std::vector<std::string> Object(std::vector<std::string> keys) override {
    here_->tree = Tree::object();
    return keys;
  }

  void Element(std::size_t, const Visit& visit) override { here_->tree.push_back(Build(visit)); }

  void Member(std::string_view key, const Visit& visit) override {
    here_->members.emplace_back(key, Build(visit));
  }

 private:
  // An ordered_json object copies all its members, whole, each time that it grows.
  struct Value {
    Tree tree;
    std::vector<std::pair<std::string, Tree>> members;
  };

  Value* here_ = nullptr;
};

struct RepeatedKey {
  std::string key;
};

// The parser indexes an object once for each member, and would let the last of two win.
template <typename Key, typename Value, typename... Rest>
struct UniqueKeys : std::map<Key, Value, Rest...> {
  using std::map<Key, Value, Rest...>::map;

  Value& operator[](const Key& key) {
    const auto [member, is_new] = this->try_emplace(key);
    if (!is_new) throw RepeatedKey{key};
    return member->second;
  }
};

using Parsed = nlohmann::basic_json<UniqueKeys>;

class Reader final : public Json {
 public:
  explicit Reader(const Parsed& root) : here_(&root) {}

  const std::optional<std::string>& refusal() const { return refusal_; }

  void Refuse(std::string_view why) override {
    if (!refusal_) refusal_ = fmt::format("{} {}", Place(), why);
  }
  bool reading() const override { return true; }

  void Scalar(bool& value) override {
    if (Expect(here_->is_boolean(), "true or false")) here_->get_to(value);
  }
  void Scalar(std::string& value) override {
    if (Expect(here_->is_string(), "a string")) here_->get_to(value);
  }
  void Scalar(double& value) override {
    if (Expect(here_->is_number(), "a number")) here_->get_to(value);
  }
  void Scalar(std::int64_t& value) override {
    if (!Expect(here_->is_number_integer(), "a whole number")) return;
    here_->get_to(value);
    if (here_->is_number_unsigned() && value < 0) Refuse("is out of range");
  }

  bool Present(bool) override { return !here_->is_null(); }

  std::size_t Array(std::size_t) override {
    return Expect(here_->is_array(), "a list") ? here_->size() : 0;
  }

  std::vector<std::string> Object(std::vector<std::string>) override {
    std::vector<std::string> keys;
    if (!Expect(here_->is_object(), "an object")) return keys;
    for (const auto& member : here_->items()) keys.push_back(member.key());
    return keys;
  }

  void Element(std::size_t index, const Visit& visit) override {
    At(here_->at(index), index, visit);
  }

  void Member(std::string_view key, const Visit& visit) override {
    if (!Expect(here_->is_object(), "an object")) return;
    const auto member = here_->find(key);
    At(member != here_->end() ? *member : null_, key, visit);
  }

 private:
  using Step = std::variant<std::string_view, std::size_t>;

  bool Expect(bool is_of_kind, std::string_view kind) {
    if (!is_of_kind) Refuse(here_->is_null() ? "is missing" : fmt::format("must be {}", kind));
    return is_of_kind;
  }

  void At(const Parsed& child, Step step, const Visit& visit) {
    if (refusal_) return;
    const Parsed* parent = std::exchange(here_, &child);
    path_.push_back(step);
    visit();
    path_.pop_back();
    here_ = parent;
  }

  // ".ports[2].state"
  std::string Place() const {
    std::string place = path_.empty() ? "the document" : "";
    for (const Step& step : path_) {
      const auto* key = std::get_if<std::string_view>(&step);
      place += key != nullptr ? fmt::format(".{:.80}", *key)
                              : fmt::format("[{}]", std::get<std::size_t>(step));
    }
    return place;
  }

  const Parsed null_;
  const Parsed* here_;
  std::vector<Step> path_;
  std::optional<std::string> refusal_;
};

// The error has only a cause.
Result<Parsed> Parse(std::string_view text) try {
  if (Trim(text).empty()) return Error{.cause = "the file is empty"};
  // The parser would take a zero byte for the end.
  if (text.find('\0') != std::string_view::npos) {
    return Error{.cause = "the file is UTF-16 or is not text, and must be UTF-8"};
  }
  const auto starts_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (std::ranges::count_if(text, starts_value) > kMaxValues) {
    return Error{.cause = fmt::format("the document has more than {} values", kMaxValues)};
  }
  return Parsed::parse(text);
} catch (const RepeatedKey& repeated) {
  return Error{.cause = fmt::format("an object has the key \"{:.80}\" twice", repeated.key)};
} catch (const Parsed::out_of_range&) {
  return Error{.cause = "a number is out of range"};
} catch (const Parsed::parse_error& error) {
  if (error.byte > text.size()) return Error{.cause = "the file is cut short"};
  const auto line = std::ranges::count(text.substr(0, error.byte - 1), '\n') + 1;
  return Error{.cause = fmt::format("line {} is not valid JSON", line)};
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
  const nlohmann::ordered_json root = writer.Build([&] { describe(writer); });
  return root.dump(layout == JsonLayout::kIndented ? 2 : -1, ' ', /*ensure_ascii=*/true,
                   nlohmann::json::error_handler_t::replace) +
         '\n';
}

Result<void> ReadJson(std::string_view text, std::string_view name, std::string_view remedy,
                      const std::function<void(Json&)>& describe) {
  const auto invalid = [&](std::string_view why) {
    return Error{.code = ErrorCode::kInvalidFile,
                 .cause = fmt::format("{}: {}", name, why),
                 .remedy = std::string(remedy)};
  };
  const Result<Parsed> tree = Parse(text);
  if (!tree) return invalid(tree.error().cause);
  Reader reader(*tree);
  describe(reader);
  if (reader.refusal()) return invalid(*reader.refusal());
  return {};
}

}  // namespace portcap
