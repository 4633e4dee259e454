#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "portcap/addr/host.h"
#include "portcap/base/result.h"

// A whole Host as versioned JSON. docs/snapshots.md gives the format.
namespace portcap {

class Json;

// Describes further keys at the top of the document, for facts that are no part of a Host.
using MoreKeys = std::function<void(Json&)>;

std::string WriteSnapshot(Host host, const MoreKeys& more = {});

// `name` says where the text came from, for errors.
Result<Host> ReadSnapshot(std::string_view text, std::string_view name, const MoreKeys& more = {});

}  // namespace portcap
