#include "portcap/base/json.h"

#include <fmt/core.h>

#include "portcap/base/json_syntax.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

// Writes as it is told, and builds no tree. So each key must be given once, and each list in order.
class Writer final : public Json {
 public:
  explicit Writer(JsonLayout layout) : indented_(layout == JsonLayout::kIndented) {}

  std::string Write(const Visit& visit) {
    WriteValue(visit);
    out_ += '\n';
    return std::move(out_);
  }

  void Refuse(std::string_view) override {}
  bool reading() const override { return false; }
  void Scalar(bool& value) override { out_ += value ? "true" : "false"; }
  void Scalar(std::int64_t& value) override { out_ += std::to_string(value); }
  void Scalar(double& value) override { AppendJson(out_, value); }
  void Scalar(std::string& value) override { AppendJson(out_, value); }
  bool Present(bool present) override { return present; }

  std::size_t Array(std::size_t size) override {
    Open("[]");
    return size;
  }
  std::vector<std::string> Object(std::vector<std::string> keys) override {
    Open("{}");
    return keys;
  }
  void Element(std::size_t, const Visit& visit) override {
    StartEntry();
    WriteValue(visit);
  }
  void Member(std::string_view key, const Visit& visit) override {
    Open("{}");
    StartEntry();
    AppendJson(out_, key);
    out_ += indented_ ? ": " : ":";
    WriteValue(visit);
  }

 private:
  struct Level {
    std::size_t depth = 0;
    char closer = '\0';  // Once it is known to be a list or an object.
    bool has_entries = false;
  };

  void WriteValue(const Visit& visit) {
    const Level parent = std::exchange(here_, {.depth = here_.depth + 1});
    const std::size_t start = out_.size();
    visit();
    if (out_.size() == start) out_ += "null";
    if (here_.has_entries) StartLine(parent.depth);
    if (here_.closer != '\0') out_ += here_.closer;
    here_ = parent;
  }

  void Open(std::string_view brackets) {
    if (std::exchange(here_.closer, brackets.back()) == '\0') out_ += brackets.front();
  }

  void StartEntry() {
    if (std::exchange(here_.has_entries, true)) out_ += ',';
    StartLine(here_.depth);
  }

  void StartLine(std::size_t depth) {
    if (indented_) out_.append(1, '\n').append(2 * depth, ' ');
  }

  const bool indented_;
  std::string out_;
  Level here_;
};

class Reader final : public Json {
 public:
  explicit Reader(const JsonTree& tree) : tree_(tree), here_(&tree.root()) {}

  const std::optional<std::string>& refusal() const { return refusal_; }

  void Refuse(std::string_view why) override {
    if (!refusal_) refusal_ = fmt::format("{} {}", Place(), why);
  }
  bool reading() const override { return true; }
  void Scalar(bool& value) override { value = Expect<bool>("true or false"); }
  void Scalar(std::string& value) override {
    value = tree_.TextOf(Expect<JsonTree::String>("a string"));
  }
  void Scalar(std::int64_t& value) override {
    if (Is<std::uint64_t>()) Refuse("is out of range");
    value = Expect<std::int64_t>("a whole number");
  }
  void Scalar(double& value) override {
    value = Is<std::int64_t>()    ? static_cast<double>(Expect<std::int64_t>("a number"))
            : Is<std::uint64_t>() ? static_cast<double>(Expect<std::uint64_t>("a number"))
                                  : Expect<double>("a number");
  }
  bool Present(bool) override { return !Is<std::nullptr_t>(); }

  std::size_t Array(std::size_t) override { return Expect<JsonTree::List>("a list").size; }
  std::vector<std::string> Object(std::vector<std::string>) override {
    const auto object = Expect<JsonTree::Object>("an object");
    std::vector<std::string> keys(object.size);
    for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = tree_.TextOf(tree_.At(object, i).key);
    return keys;
  }
  void Element(std::size_t index, const Visit& visit) override {
    At(&tree_.At(Expect<JsonTree::List>("a list"), index), index, visit);
  }
  void Member(std::string_view key, const Visit& visit) override {
    const JsonTree::Value* member = tree_.Find(Expect<JsonTree::Object>("an object"), key);
    At(member != nullptr ? member : &null_, key, visit);
  }

 private:
  using Step = std::variant<std::string_view, std::size_t>;

  template <typename T>
  bool Is() const {
    return std::holds_alternative<T>(here_->content);
  }

  // Zero or empty, after a refusal.
  template <typename T>
  T Expect(std::string_view kind) {
    if (Is<T>()) return std::get<T>(here_->content);
    Refuse(Is<std::nullptr_t>() ? "is missing" : fmt::format("must be {}", kind));
    return {};
  }

  void At(const JsonTree::Value* child, Step step, const Visit& visit) {
    if (refusal_) return;
    const JsonTree::Value* parent = std::exchange(here_, child);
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

  const JsonTree& tree_;
  const JsonTree::Value null_{};
  const JsonTree::Value* here_;
  std::vector<Step> path_;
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
  Writer writer(layout);
  return writer.Write([&] { describe(writer); });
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
  const Result<JsonTree> tree = JsonTree::Parse(text);
  if (!tree && !tree.error().remedy.empty()) remedy = tree.error().remedy;
  if (!tree) return invalid(tree.error().cause);
  Reader reader(*tree);
  describe(reader);
  if (reader.refusal()) return invalid(*reader.refusal());
  return {};
}

}  // namespace portcap
