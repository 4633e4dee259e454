#include "portcap/tools/common/input.h"

#include <unistd.h>

#include <locale>

#include "portcap/base/file.h"

namespace portcap::cli {
namespace {

constexpr const char* kStandardInput = "standard input";

// A snapshot takes about 330 bytes a route, and the Internet has over a million.
constexpr std::size_t kMaxInputSize = std::size_t{512} << 20;

// `bytes` start with a byte-order mark. A last character that is cut short is dropped, so that the
// reader can say what else is missing. iconv would need modules that a static program cannot load.
std::optional<std::string> FromUtf16(std::string_view bytes) {
  const std::size_t high = bytes.front() == '\xfe' ? 0 : 1;
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(bytes[at]); };
  std::u16string units;
  for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
    units.push_back(static_cast<char16_t>(byte(at + high) << 8 | byte(at + 1 - high)));
  }
  using Converter = std::codecvt<char16_t, char8_t, std::mbstate_t>;
  std::u8string text(units.size() * 3, u8'\0');
  std::mbstate_t state{};
  const char16_t* read = nullptr;
  char8_t* written = nullptr;
  const auto outcome = std::use_facet<Converter>(std::locale::classic())
                           .out(state, units.data(), units.data() + units.size(), read, text.data(),
                                text.data() + text.size(), written);
  if (outcome == Converter::error) return std::nullopt;
  return std::string(text.data(), written);
}

}  // namespace

Result<std::string> ReadInput(const std::string& name) {
  // /dev/stdin cannot be opened when it is a socket, as under ssh, or another user's pipe.
  Result<std::string> text = name == "-" ? ReadAll(STDIN_FILENO, kStandardInput, kMaxInputSize)
                                         : ReadFile(name, kMaxInputSize);
  if (text) return text;
  Error error = text.error();
  error.code = ErrorCode::kInvalidFile;
  return error;
}

Result<std::string> ReadText(const std::string& name) {
  constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
  std::string bytes = PORTCAP_TRY(ReadInput(name));
  if (bytes.starts_with(kUtf8Mark)) bytes.erase(0, kUtf8Mark.size());
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return bytes;
  if (std::optional<std::string> text = FromUtf16(bytes)) return *std::move(text);
  return Error{.code = ErrorCode::kInvalidFile,
               .cause = InputName(name) + ": the file starts as UTF-16, but cannot be read as that",
               .remedy = "save it as UTF-8"};
}

std::string InputName(const std::string& name) { return name == "-" ? kStandardInput : name; }

}  // namespace portcap::cli
