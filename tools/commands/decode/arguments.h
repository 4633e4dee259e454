#pragma once

#include <span>
#include <string>

namespace portcap::decode {

// Whether the command's words are meant as files, which may be missing, and not as text to decode.
bool AreFileNames(std::span<const std::string> words);

}  // namespace portcap::decode
