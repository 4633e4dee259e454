#pragma once

#include <string>
#include <string_view>

#include "portcap/base/result.h"

// The secret by which a server with --manual knows its clients.
namespace portcap::ping {

inline constexpr char kTokenVariable[] = "PORTCAP_PING_TOKEN";

// 128 bits from the kernel, in hexadecimal.
Result<std::string> RandomText();

// From the user's token file, which is made if it is missing. Hosts that share the file may call
// this at once, and get the same token. A file that others have access to is refused.
Result<std::string> UserToken();

// HMAC-SHA256, in hexadecimal.
std::string Sign(std::string_view token, std::string_view nonce);

// Its time does not tell how much of `digest` is right.
bool IsSignature(std::string_view digest, std::string_view token, std::string_view nonce);

}  // namespace portcap::ping
