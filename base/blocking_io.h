#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>

#include "portcap/base/clock.h"
#include "portcap/base/fd.h"
#include "portcap/base/result.h"

namespace portcap {

// Two connected Unix stream sockets, which close on exec.
Result<std::pair<Fd, Fd>> MakeSocketPair();

struct Pipe {
  Fd reader;
  Fd writer;
};

// Both ends close on exec.
Result<Pipe> MakePipe();

// The first of `fds` that is readable or has hung up; empty once the deadline passes.
// Negative descriptors are ignored.
Result<std::optional<int>> WaitReadable(std::initializer_list<int> fds, const Deadline& deadline);

// The same for one. False too if it cannot be waited for.
bool IsReadable(int fd, Duration within = {});

// False once the deadline passes.
bool WaitWritable(int fd, const Deadline& deadline);

// `name` says what is being written, for the error.
Result<void> WriteAll(int fd, std::string_view bytes, std::string_view name);

}  // namespace portcap
