#include "portcap/tools/lab/agent_channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/json.h"
#include "portcap/base/process/interrupt.h"

namespace portcap::lab {

static void Describe(Json& json, Request& request) {
  Duration::rep timeout = request.timeout.count();
  json.Field("task", request.task);
  json.Field("argv", request.argv);
  json.Field("environment", request.environment);
  json.Field("timeout_ns", timeout);
  request.timeout = Duration(timeout);
}

static void Describe(Json& json, Response& response) {
  json.Field("status", response.status);
  json.Field("output", response.output);
}

template <typename Message>
Result<void> AgentChannel::Write(Message& message) {
  const std::string line =
      WriteJson([&](Json& json) { Describe(json, message); }, JsonLayout::kOneLine);
  // Writing to a guest that has died must be an error, and not a SIGPIPE.
  const ssize_t sent = send(stream_.get(), line.data(), line.size(), MSG_NOSIGNAL);
  if (sent < 0 && errno != ENOTSOCK) return Error{.code = ErrorCode::kDisconnected};
  const std::size_t done = sent < 0 ? 0 : static_cast<std::size_t>(sent);
  return WriteAll(stream_.get(), std::string_view(line).substr(done), "to the other side");
}

template <typename Message>
Result<Message> AgentChannel::Read(const Deadline& deadline) {
  while (pending_.find('\n') == std::string::npos) {
    if (!PORTCAP_TRY(WaitReadable({stream_.get(), InterruptFd()}, deadline))) {
      return Error{.code = ErrorCode::kTimedOut};
    }
    if (Interrupted()) return InterruptedError();
    std::array<char, 65536> chunk;
    const ssize_t count = TEMP_FAILURE_RETRY(read(stream_.get(), chunk.data(), chunk.size()));
    if (count <= 0) return Error{.code = ErrorCode::kDisconnected};
    pending_.append(chunk.data(), static_cast<std::size_t>(count));
  }
  const std::string line = pending_.substr(0, pending_.find('\n'));
  pending_.erase(0, line.size() + 1);
  Message message;
  PORTCAP_TRY(ReadJson(line, "the guest's channel", "keep programs off /dev/vport*",
                       [&](Json& json) { Describe(json, message); }));
  return message;
}

Result<void> AgentChannel::Send(Request request) { return Write(request); }
Result<void> AgentChannel::Send(Response response) { return Write(response); }
Result<Request> AgentChannel::ReceiveRequest(const Deadline& deadline) {
  return Read<Request>(deadline);
}
Result<Response> AgentChannel::ReceiveResponse(const Deadline& deadline) {
  return Read<Response>(deadline);
}

}  // namespace portcap::lab
