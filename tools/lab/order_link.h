#pragma once

#include <string>

#include "portcap/base/clock.h"
#include "portcap/base/fd.h"
#include "portcap/base/result.h"
#include "portcap/tools/lab/machine.h"

namespace portcap::lab {

// Carries orders one way and answers the other over a byte stream, as a line of JSON each.
class OrderLink {
 public:
  explicit OrderLink(Fd stream) : stream_(std::move(stream)) {}

  Result<void> Send(Order order);
  Result<void> Send(Answer answer);

  // kTimedOut at the deadline, and kDisconnected at the end of the stream.
  Result<Order> ReceiveOrder(const Deadline& deadline);
  Result<Answer> ReceiveAnswer(const Deadline& deadline);

 private:
  template <typename Message>
  Result<void> Write(Message& message);
  template <typename Message>
  Result<Message> Read(const Deadline& deadline);

  Fd stream_;
  std::string pending_;
};

}  // namespace portcap::lab
