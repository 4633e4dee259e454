#include <fmt/core.h>

#include <bit>

#include "portcap/base/printable.h"
#include "portcap/consumer/c/boundary.h"
#include "portcap/consumer/c/handles.h"

using namespace portcap;
using namespace portcap::c;

namespace {

static_assert(static_cast<int>(Access::kAtomic) == PORTCAP_ACCESS_ATOMIC);

// C may pass any number, which C++ must not read as the enum.
template <typename Enum>
Result<unsigned> NumberOf(const Enum& value, Enum last, std::string_view what) {
  const auto number = Load<unsigned>(BytesOf(value));
  if (number <= last) return number;
  return Error{ErrorCode::kInvalidArgument, fmt::format("{} is no {}", number, what),
               "pass one of the constants in messenger.h"};
}

Result<Access> AccessOf(const portcap_access& access) {
  return static_cast<Access>(
      PORTCAP_TRY(NumberOf(access, PORTCAP_ACCESS_ATOMIC, "portcap_access")));
}

Result<Slice> SliceOf(const portcap_slice& slice) {
  if (slice.buffer != nullptr) return slice.buffer->buffer.slice(slice.offset, slice.size);
  if (slice.size == 0) return Slice();
  return Error{ErrorCode::kInvalidArgument, "a slice has a size, but no buffer",
               "make one with portcap_buffer_borrow"};
}

Region RegionOf(const portcap_region& region) { return *Region::Decode(BytesOf(region)); }

Result<std::vector<Operation>> BatchOf(const portcap_operation* batch, std::size_t count) {
  constexpr std::array kOpcodes{Opcode::kWrite, Opcode::kRead, Opcode::kFetchAdd,
                                Opcode::kCompareSwap};
  std::vector<Operation> operations;
  for (const portcap_operation& each : std::span(batch, count)) {
    const unsigned opcode =
        PORTCAP_TRY(NumberOf(each.opcode, PORTCAP_COMPARE_SWAP, "portcap_opcode"));
    const Slice local = PORTCAP_TRY(SliceOf(each.local));
    operations.push_back({kOpcodes.at(opcode), local, RegionOf(each.region), each.offset,
                          each.operand, each.expected});
  }
  return operations;
}

std::optional<ByteView> ViewOf(const void* data, std::size_t size) {
  if (data == nullptr) return std::nullopt;
  return ByteView(static_cast<const std::byte*>(data), size);
}

// For Guard: a pointer to nothing may be null.
const void* UnlessEmpty(const void* data, std::size_t size) { return size == 0 ? "" : data; }

}  // namespace

portcap_status portcap_buffer_borrow(void* memory, size_t size, portcap_access access,
                                     portcap_buffer** out) {
  return Guard({UnlessEmpty(memory, size), static_cast<const void*>(out)}, [&]() -> Result<void> {
    *out = nullptr;
    const Access most = PORTCAP_TRY(AccessOf(access));
    *out = new portcap_buffer{Buffer::Borrow({static_cast<std::byte*>(memory), size}, most)};
    return {};
  });
}

portcap_status portcap_buffer_borrow_dmabuf(int fd, uint64_t offset, size_t size,
                                            portcap_access access, portcap_buffer** out) {
  return Guard({static_cast<const void*>(out)}, [&]() -> Result<void> {
    *out = nullptr;
    const Access most = PORTCAP_TRY(AccessOf(access));
    *out = new portcap_buffer{Buffer::BorrowDmabuf(fd, offset, size, most)};
    return {};
  });
}

void portcap_buffer_destroy(portcap_buffer* buffer) { delete buffer; }

portcap_status portcap_session_retain(const portcap_session* session, portcap_session** out) {
  return Guard({session, static_cast<const void*>(out)}, [&]() -> Result<void> {
    *out = new portcap_session{session->session};
    return {};
  });
}

void portcap_session_release(portcap_session* session) {
  if (session != nullptr && !session->is_of_event) delete session;
}

uint64_t portcap_session_id(const portcap_session* session) {
  return session != nullptr ? session->session.id() : 0;
}

portcap_status portcap_session_send(portcap_session* session, const void* message, size_t size,
                                    int timeout_ms) {
  return Guard({session, UnlessEmpty(message, size)}, [&] {
    return session->session.Send(ViewOf(message, size).value_or(ByteView()), TimeoutOf(timeout_ms));
  });
}

portcap_status portcap_session_receive(portcap_session* session, int timeout_ms,
                                       const void** message, size_t* size) {
  return Guard({session, static_cast<const void*>(message), size}, [&]() -> Result<void> {
    *message = nullptr;
    *size = 0;
    session->received = {};
    const std::optional<Message> next =
        PORTCAP_TRY(session->session.Receive(TimeoutOf(timeout_ms)));
    if (!next) return {};
    session->received = *next;
    *message = DataOf(*next);
    *size = next->bytes().size();
    return {};
  });
}

uint64_t portcap_region_size(portcap_region region) { return RegionOf(region).size; }

portcap_status portcap_session_expose(portcap_session* session, portcap_slice memory,
                                      portcap_access access, portcap_region* out) {
  return Guard({session, out}, [&]() -> Result<void> {
    const Slice slice = PORTCAP_TRY(SliceOf(memory));
    const Region region =
        PORTCAP_TRY(session->session.Expose(slice, PORTCAP_TRY(AccessOf(access))));
    *out = std::bit_cast<portcap_region>(region.Encode());
    return {};
  });
}

portcap_status portcap_session_revoke(portcap_session* session, portcap_region region) {
  return Guard({session}, [&]() -> Result<void> {
    session->session.Revoke(RegionOf(region));
    return {};
  });
}

portcap_status portcap_session_transfer(portcap_session* session, const portcap_operation* batch,
                                        size_t count, const void* notice, size_t notice_size) {
  return Guard({session, UnlessEmpty(batch, count)}, [&]() -> Result<void> {
    return session->session.Transfer(PORTCAP_TRY(BatchOf(batch, count)),
                                     ViewOf(notice, notice_size));
  });
}

portcap_status portcap_session_start_transfer(portcap_session* session, uint64_t tag,
                                              const portcap_operation* batch, size_t count,
                                              const void* notice, size_t notice_size) {
  return Guard({session, UnlessEmpty(batch, count)}, [&]() -> Result<void> {
    return session->session.StartTransfer(tag, PORTCAP_TRY(BatchOf(batch, count)),
                                          ViewOf(notice, notice_size));
  });
}

portcap_status portcap_session_start_send(portcap_session* session, uint64_t tag,
                                          portcap_slice message) {
  return Guard({session}, [&]() -> Result<void> {
    return session->session.StartSend(tag, PORTCAP_TRY(SliceOf(message)));
  });
}

portcap_status portcap_session_shutdown(portcap_session* session) {
  return Guard({session}, [&]() -> Result<void> {
    session->session.Shutdown();
    return {};
  });
}

portcap_status portcap_session_close(portcap_session* session, int timeout_ms) {
  return Guard({session}, [&] { return session->session.Close(TimeoutOf(timeout_ms)); });
}

portcap_status portcap_session_abort(portcap_session* session) {
  return Guard({session}, [&]() -> Result<void> {
    session->session.Abort();
    return {};
  });
}

portcap_status portcap_session_query(const portcap_session* session, portcap_session_status* out,
                                     size_t size) {
  return Guard({session, out}, [&]() -> Result<void> {
    const SessionStatus status = session->session.status();
    portcap_session_status counts{.messages_sent = status.messages_sent,
                                  .messages_departed = status.messages_departed,
                                  .messages_arrived = status.messages_arrived,
                                  .messages_received = status.messages_received,
                                  .rail_count = status.rails.size()};
    SetText(counts.peer, status.peer);
    Deliver(counts, out, size);
    return {};
  });
}

portcap_status portcap_session_query_rail(const portcap_session* session, size_t index,
                                          portcap_rail_status* out, size_t size) {
  return Guard({session, out}, [&]() -> Result<void> {
    const std::vector<RailStatus> rails = session->session.status().rails;
    if (index >= rails.size()) {
      return Error{ErrorCode::kInvalidArgument,
                   fmt::format("there is no rail {}: the session has {}", index, rails.size()),
                   "count from 0, up to the rail_count of portcap_session_query"};
    }
    const RailStatus& rail = rails[index];
    portcap_rail_status status{.up = rail.up ? 1 : 0,
                               .bytes_sent = rail.bytes_sent,
                               .bytes_received = rail.bytes_received,
                               .bytes_moved_elsewhere = rail.bytes_moved_elsewhere,
                               .bytes_copied = rail.bytes_copied,
                               .bytes_per_second = rail.bytes_per_second,
                               .failures = rail.failures};
    SetText(status.port, rail.port);
    SetText(status.peer, ToString(rail.peer));
    if (rail.last_failure) SetText(status.last_failure, Printable(rail.last_failure->cause));
    Deliver(status, out, size);
    return {};
  });
}
