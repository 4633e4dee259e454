#include "portcap/base/io/line_stream.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "portcap/base/blocking_io.h"

namespace portcap {

Result<void> LineStream::Write(std::string_view text, const Deadline& deadline) {
  while (!text.empty()) {
    if (deadline.Passed() || !WaitWritable(stream_.get(), deadline)) {
      return Error{.code = ErrorCode::kTimedOut};
    }
    // Writing to a peer that has died must be an error, and not a SIGPIPE.
    ssize_t sent = send(stream_.get(), text.data(), text.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == ENOTSOCK) sent = write(stream_.get(), text.data(), text.size());
    if (sent >= 0) {
      text.remove_prefix(static_cast<std::size_t>(sent));
    } else if (errno != EAGAIN && errno != EINTR) {
      return Error{.code = ErrorCode::kDisconnected, .os_error = errno};
    }
  }
  return {};
}

Result<std::string> LineStream::ReadLine(const Deadline& deadline, std::size_t longest) {
  std::size_t end = unread_.find('\n');
  while (end == std::string::npos && unread_.size() <= longest) {
    const std::size_t searched = unread_.size();
    PORTCAP_TRY(Fill(deadline));
    end = unread_.find('\n', searched);
    if (end == std::string::npos && deadline.Passed()) return Error{.code = ErrorCode::kTimedOut};
  }
  if (end > longest) return Error{.code = ErrorCode::kWrongResult};
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

Result<void> LineStream::Fill(const Deadline& deadline) {
  const std::optional<int> ready = PORTCAP_TRY(WaitReadable({cancel_, stream_.get()}, deadline));
  if (ready != stream_.get()) {
    return Error{.code = ready ? ErrorCode::kCancelled : ErrorCode::kTimedOut};
  }
  std::array<char, 65536> chunk;
  const ssize_t size = TEMP_FAILURE_RETRY(read(stream_.get(), chunk.data(), chunk.size()));
  if (size > 0) unread_.append(chunk.data(), static_cast<std::size_t>(size));
  if (size > 0 || (size < 0 && errno == EAGAIN)) return {};
  return Error{.code = ErrorCode::kDisconnected, .os_error = size < 0 ? errno : 0};
}

}  // namespace portcap
