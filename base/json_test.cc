#include "portcap/base/json.h"

#include <cmath>

#include "portcap/base/testing.h"

namespace portcap {
namespace {

using namespace std::literals;

struct Sample {
  std::uint8_t small = 0;
  std::optional<double> rate;
  std::optional<bool> flag;
  std::optional<ErrorCode> code;
  std::optional<std::vector<std::int64_t>> list;
  std::optional<std::map<std::string, std::string>> notes;

  bool operator==(const Sample&) const = default;
};

void Describe(Json& json, Sample& sample) {
  json.Header("sample", 2);
  json.Field("small", sample.small);
  json.Derived("twice", 2 * sample.small);
  json.Field("rate", sample.rate);
  json.Field("flag", sample.flag);
  json.Field("code", sample.code);
  json.Field("list", sample.list);
  json.Field("notes", sample.notes);
}

std::string Write(Sample sample, JsonLayout layout) {
  return WriteJson([&](Json& json) { Describe(json, sample); }, layout);
}

Result<Sample> Read(std::string_view text) {
  Sample sample;
  PORTCAP_TRY(ReadJson(text, "a.json", "redo it", [&](Json& json) { Describe(json, sample); }));
  return sample;
}

std::string With(const std::string& members) {
  return R"({"kind": "sample", "schema": 1, )" + members + "}";
}

TEST(JsonTest, WritesKeysInOrderWithNullForWhatIsAbsent) {
  EXPECT_EQ(
      Write({.small = 3, .flag = false, .list = std::vector<std::int64_t>()}, JsonLayout::kOneLine),
      R"({"kind":"sample","schema":2,"small":3,"twice":6,"rate":null,"flag":false,)"
      R"("code":null,"list":[],"notes":null})"
      "\n");
}

TEST(JsonTest, IndentsAllButWhatIsEmpty) {
  std::map<std::string, std::vector<std::map<std::string, double>>> nested{
      {"a", {{}, {{"b", 2}, {"c", NAN}}}}, {"d\"", {}}};
  EXPECT_EQ(WriteJson([&](Json& json) { Describe(json, nested); }), R"({
  "a": [
    {},
    {
      "b": 2.0,
      "c": null
    }
  ],
  "d\"": []
}
)");
}

TEST(JsonTest, WritesAsciiWhateverTheText) {
  std::string text = "\x1b\x7f\u00e9\xff";
  EXPECT_EQ(WriteJson([&](Json& json) { Describe(json, text); }),
            "\"\\u001b\\u007f\\u00e9\\ufffd\"\n");
}

TEST(JsonTest, ReadsBackWhatItWrote) {
  Sample sample{.small = 255, .rate = 2.5, .flag = true, .code = ErrorCode::kNoGid};
  sample.list = {INT64_MIN, 0, INT64_MAX};
  sample.notes = {{"", "\n"}, {"b", "\u00e9"}};
  for (const JsonLayout layout : {JsonLayout::kIndented, JsonLayout::kOneLine}) {
    EXPECT_EQ(Must(Read(Write(sample, layout))), sample);
  }
}

TEST(JsonTest, AcceptsHarmlessDifferences) {
  const std::pair<std::string_view, std::string> cases[] = {
      {"an older schema, without the optional keys", With(R"("small": 1)")},
      {"a key from the future", With(R"("small": 1, "later": {"a": [1]})")},
      {"a derived key that is wrong", With(R"("small": 1, "twice": "no")")},
      {"a byte order mark", "\xef\xbb\xbf" + With(R"("small": 1)")},
      {"CRLF", With("\r\n\"small\": 1\r\n") + "\r\n"},
  };
  for (const auto& [rule, text] : cases) EXPECT_EQ(Must(Read(text)), Sample{.small = 1}) << rule;
}

TEST(JsonTest, SaysWhereAndWhyADocumentIsRefused) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "the file is empty"},
      {"\r\n", "the file is empty"},
      {R"({"kind": "sam)", "the file is cut short"},
      {"{\n\n  oops\n}", "line 3 is not valid JSON"},
      {"{}\n{}\n", "line 2 is not valid JSON"},
      {"\xff\xfe{\0}\0"s, "the file is UTF-16"},
      {"{\0}\0"s, "the file is UTF-16"},
      {"\0{\0}"s, "the file is UTF-16"},
      {With(R"("small": 1)") + "\0more"s, "the file is UTF-16 or is not text"},
      {std::string(100'000, '[') + std::string(100'000, ']'), "the document must be an object"},
      {With(R"("small": 1, "small": 2)"), "an object has the key \"small\" twice"},
      {"{}", "the document is not a sample"},
      {R"({"kind": "other", "schema": 1})", "the document is not a sample"},
      {R"({"kind": "sample", "schema": 3})", "the document has schema 3"},
      {R"({"kind": "sample", "schema": 0})", "the document has schema 0"},
      {With(R"("flag": true)"), ".small is missing"},
      {With(R"("small": 256)"), ".small is out of range"},
      {With(R"("small": -1)"), ".small is out of range"},
      {With(R"("small": 1.5)"), ".small must be a whole number"},
      {With(R"("small": "1")"), ".small must be a whole number"},
      {With(R"("small": 1, "rate": 1e999)"), "a number is out of range"},
      {With(R"("small": 1, "flag": 1)"), ".flag must be true or false"},
      {With(R"("small": 1, "code": "odd")"), ".code cannot be \"odd\""},
      {With(R"("small": 1, "list": {})"), ".list must be a list"},
      {With(R"("small": 1, "list": [0, 9223372036854775808])"), ".list[1] is out of range"},
      {With(R"("small": 1, "notes": {"a": 1, "b": 2})"), ".notes.a must be a string"},
  };
  for (const auto& [text, why] : cases) {
    EXPECT_THAT(Read(text), FailsWith(ErrorCode::kInvalidFile, "a.json: " + why));
  }
}

}  // namespace
}  // namespace portcap
