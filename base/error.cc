#include "portcap/base/error.h"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>

namespace portcap {
namespace {

std::string_view RemedyFor(int os_error) {
  switch (os_error) {
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case ENAMETOOLONG:
    case ELOOP:
      return "check the path";
    case EACCES:
    case EPERM:
      return "check the permissions, or run as a user who has them";
    case EROFS:
      return "choose a place that can be written";
    case EMFILE:
    case ENFILE:
      return "raise the limit on open files (ulimit -n)";
    case ENOMEM:
      return "free some memory, or raise the locked-memory limit (ulimit -l)";
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return "free some disk space, or write elsewhere";
    case EPIPE:
      return "check why the program that reads it has ended";
    case EBADF:
      return "check the redirections that the program was started with";
    default:
      return "look in the kernel log (dmesg) for the reason";
  }
}

}  // namespace

std::string ErrnoText(int os_error) { return std::generic_category().message(os_error); }

Error SystemError(std::string_view action, int os_error) {
  return {.code = ErrorCode::kSystem,
          .cause = fmt::format("cannot {}: {}", action, ErrnoText(os_error)),
          .remedy = std::string(RemedyFor(os_error)),
          .os_error = os_error};
}

}  // namespace portcap
