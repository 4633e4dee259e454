#pragma once

#include "portcap/base/io/line_stream.h"
#include "portcap/tools/lab/machine.h"

namespace portcap::lab {

// Carries requests one way and responses the other over a byte stream, as a line of JSON each.
class AgentChannel {
 public:
  explicit AgentChannel(Fd stream);

  Result<void> Send(Request request);
  Result<void> Send(Response response);

  // kTimedOut at the deadline, and kDisconnected at the end of the stream.
  Result<Request> ReceiveRequest(const Deadline& deadline);
  Result<Response> ReceiveResponse(const Deadline& deadline);

 private:
  template <typename Message>
  Result<void> Write(Message& message);
  template <typename Message>
  Result<Message> Read(const Deadline& deadline);

  LineStream lines_;
};

}  // namespace portcap::lab
