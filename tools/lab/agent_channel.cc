#include "portcap/tools/lab/agent_channel.h"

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

AgentChannel::AgentChannel(Fd stream) : lines_(std::move(stream), InterruptFd()) {}

template <typename Message>
Result<void> AgentChannel::Write(Message& message) {
  return lines_.Write(WriteJson([&](Json& json) { Describe(json, message); }, JsonLayout::kOneLine),
                      Deadline(kForever));
}

template <typename Message>
Result<Message> AgentChannel::Read(const Deadline& deadline) {
  const Result<std::string> line = lines_.ReadLine(deadline);
  if (!line) return Interrupted() ? InterruptedError() : line.error();
  Message message;
  PORTCAP_TRY(ReadJson(*line, "the guest's channel", "keep programs off /dev/vport*",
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
