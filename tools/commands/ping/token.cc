#include "portcap/tools/commands/ping/token.h"

#include <fmt/format.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <filesystem>

#include "portcap/base/environment.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"

namespace portcap::ping {
namespace {

namespace fs = std::filesystem;

Result<fs::path> TokenFile() {
  if (const fs::path config = GetEnv("XDG_CONFIG_HOME"); config.is_absolute()) {
    return config / "portcap/ping-token";
  }
  if (const fs::path home = GetEnv("HOME"); !home.empty()) {
    return home / ".config/portcap/ping-token";
  }
  return Error{ErrorCode::kUnavailable, "there is no home directory",
               fmt::format("set HOME or {}", kTokenVariable)};
}

// The file appears whole, and link() never replaces one that another process has just made.
Result<void> CreateTokenFile(const fs::path& file) {
  PORTCAP_TRY(MakeDirectories(file.parent_path()));
  const TemporaryDirectory scratch = PORTCAP_TRY(TemporaryDirectory::CreateIn(file.parent_path()));
  const fs::path draft = scratch.path() / file.filename();
  PORTCAP_TRY(ReplaceFile(draft, PORTCAP_TRY(RandomText()) + "\n"));
  if (chmod(draft.c_str(), S_IRUSR | S_IWUSR) != 0 ||
      (link(draft.c_str(), file.c_str()) != 0 && errno != EEXIST)) {
    return SystemError("make " + file.native(), errno);
  }
  return {};
}

const std::uint8_t* Octets(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

}  // namespace

Result<std::string> RandomText() {
  std::array<std::uint8_t, 16> bits{};
  if (getentropy(bits.data(), bits.size()) != 0) return SystemError("get random bytes", errno);
  return fmt::format("{:02x}", fmt::join(bits, ""));
}

Result<std::string> UserToken() {
  constexpr std::size_t kMaxSize = 1024;
  const fs::path file = PORTCAP_TRY(TokenFile());
  if (access(file.c_str(), F_OK) != 0) PORTCAP_TRY(CreateTokenFile(file));
  const auto unusable = [&](std::string_view why) {
    return Error{ErrorCode::kInvalidFile, fmt::format("{} {}", file.native(), why),
                 "remove it, and portcap makes a new one"};
  };
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return SystemError("read " + file.native(), errno);
  if (!S_ISREG(status.st_mode)) return unusable("is not a file");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) return unusable("is open to other users");
  std::string token(Trim(PORTCAP_TRY(ReadFile(file, kMaxSize))));
  if (token.empty()) return unusable("is empty");
  return token;
}

std::string Sign(std::string_view token, std::string_view nonce) {
  hmac_sha256_ctx hmac{};
  std::array<std::uint8_t, SHA256_DIGEST_SIZE> digest{};
  hmac_sha256_set_key(&hmac, token.size(), Octets(token));
  hmac_sha256_update(&hmac, nonce.size(), Octets(nonce));
  hmac_sha256_digest(&hmac, digest.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

bool IsSignature(std::string_view digest, std::string_view token, std::string_view nonce) {
  const std::string right = Sign(token, nonce);
  return digest.size() == right.size() &&
         memeql_sec(digest.data(), right.data(), right.size()) != 0;
}

}  // namespace portcap::ping
