#pragma once

#include <optional>

#include "portcap/consumer/c/messenger.h"
#include "portcap/consumer/messenger.h"

// What the handles of messenger.h point to.

// NOLINTBEGIN(readability-identifier-naming): C's names.
struct portcap_buffer {
  portcap::Buffer buffer;
};

struct portcap_session {
  portcap::Session session;
  portcap::Message received;  // The last.
  bool is_of_event = false;   // Then it is the messenger's.
};

struct portcap_messenger {
  portcap::Messenger messenger;
  std::optional<portcap_session> of_event;  // Those of the last event.
  portcap::Message message;
};
// NOLINTEND(readability-identifier-naming)

namespace portcap::c {

// Never null, so that C can tell an empty message from none.
inline const void* DataOf(const Message& message) {
  return message.bytes().empty() ? static_cast<const void*>("") : message.bytes().data();
}

}  // namespace portcap::c
