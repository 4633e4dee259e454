#ifndef PORTCAP_CONSUMER_C_MESSENGER_H_
#define PORTCAP_CONSUMER_C_MESSENGER_H_

/*
 * Messages and transfers between two programs, over every fabric that joins them. C99.
 *
 * Each function does what the C++ member of its name does, as docs/messaging.md describes. Only one
 * thread at a time may use a messenger and its sessions. A negative time has no end. A struct that
 * is passed with a size may gain fields at its end, so pass sizeof.
 */

#include "portcap/consumer/c/portcap.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming): C's conventions. */

struct portcap_buffer;
struct portcap_messenger;
struct portcap_session;

/* Buffers */

enum portcap_access {
  PORTCAP_ACCESS_NONE,
  PORTCAP_ACCESS_READ,
  PORTCAP_ACCESS_WRITE,
  PORTCAP_ACCESS_READ_WRITE,
  PORTCAP_ACCESS_ATOMIC /* Reads, writes and atomics. */
};

/*
 * Over the caller's memory, which must outlive the buffer. `access` is the most that a peer may be
 * given. The second is for part of a dma-buf, whose descriptor must stay open.
 */
enum portcap_status portcap_buffer_borrow(void* memory, size_t size, enum portcap_access access,
                                          struct portcap_buffer** out);
enum portcap_status portcap_buffer_borrow_dmabuf(int fd, uint64_t offset, size_t size,
                                                 enum portcap_access access,
                                                 struct portcap_buffer** out);
void portcap_buffer_destroy(struct portcap_buffer* buffer); /* Null is ignored, as below. */

struct portcap_slice {
  const struct portcap_buffer* buffer;
  size_t offset;
  size_t size;
};

/* Messengers */

/* A field that is zero has its default. */
struct portcap_messenger_options {
  uint64_t max_message_size;
  int max_sessions;
  int max_rails;
  int rail_timeout_ms;
  int keepalive_ms;
  int outage_timeout_ms;
  int close_timeout_ms;
  int spin_us; /* Negative for none. */
};

/* It listens unless `local` is null. `options` may be null. */
enum portcap_status portcap_messenger_create(const char* local,
                                             const struct portcap_messenger_options* options,
                                             size_t size, struct portcap_messenger** out);
void portcap_messenger_destroy(struct portcap_messenger* messenger);

/* The port number that it listens on, or 0. */
int portcap_messenger_port(const struct portcap_messenger* messenger);

/* Each gives a session that the caller has to release. */
enum portcap_status portcap_messenger_connect(struct portcap_messenger* messenger, const char* peer,
                                              int timeout_ms, struct portcap_session** out);
enum portcap_status portcap_messenger_start_connect(struct portcap_messenger* messenger,
                                                    const char* peer, int timeout_ms,
                                                    struct portcap_session** out);
enum portcap_status portcap_messenger_accept(struct portcap_messenger* messenger, int timeout_ms,
                                             struct portcap_session** out);

enum portcap_session_event_kind {
  PORTCAP_SESSION_OPENED,
  PORTCAP_SESSION_MESSAGE,
  PORTCAP_SESSION_COMPLETED,
  PORTCAP_SESSION_WRITABLE,
  PORTCAP_SESSION_PEER_CLOSED,
  PORTCAP_SESSION_ENDED
};

/* The session and the message are the messenger's, and last until its next event is asked for. */
struct portcap_session_event {
  enum portcap_session_event_kind kind;
  enum portcap_status result; /* If it is a failure, portcap_cause says why. */
  struct portcap_session* session;
  const void* message; /* Null unless the event is a message. */
  size_t message_size;
  uint64_t tag;
};

/* Fails with PORTCAP_TIMED_OUT if there is none. */
enum portcap_status portcap_messenger_next(struct portcap_messenger* messenger, int timeout_ms,
                                           struct portcap_session_event* out, size_t size);

/* When it is readable, call portcap_messenger_next with a time of 0 until that fails. -1 on
 * failure. */
int portcap_messenger_fd(struct portcap_messenger* messenger);

/* Sessions */

/* Another handle to the same session, such as that of an event, which the caller has to release. */
enum portcap_status portcap_session_retain(const struct portcap_session* session,
                                           struct portcap_session** out);
void portcap_session_release(struct portcap_session* session);
uint64_t portcap_session_id(const struct portcap_session* session);

enum portcap_status portcap_session_send(struct portcap_session* session, const void* message,
                                         size_t size, int timeout_ms);

/*
 * The message lasts until the next receive with this handle, or its release. *message is null once
 * the peer has closed, and never for a message, even an empty one.
 */
enum portcap_status portcap_session_receive(struct portcap_session* session, int timeout_ms,
                                            const void** message, size_t* size);

/* As it is sent to the peer, in a message. C++'s Region::Encode gives the same bytes. */
struct portcap_region {
  uint8_t bytes[16];
};

uint64_t portcap_region_size(struct portcap_region region);

enum portcap_status portcap_session_expose(struct portcap_session* session,
                                           struct portcap_slice memory, enum portcap_access access,
                                           struct portcap_region* out);
enum portcap_status portcap_session_revoke(struct portcap_session* session,
                                           struct portcap_region region);

enum portcap_opcode { PORTCAP_WRITE, PORTCAP_READ, PORTCAP_FETCH_ADD, PORTCAP_COMPARE_SWAP };

struct portcap_operation {
  enum portcap_opcode opcode;
  struct portcap_slice local; /* For an atomic, 8 bytes that get what the number was. */
  struct portcap_region region;
  uint64_t offset;
  uint64_t operand;  /* What an atomic adds, or swaps in. */
  uint64_t expected; /* What PORTCAP_COMPARE_SWAP has to find. */
};

/* There is no notice if `notice` is null. */
enum portcap_status portcap_session_transfer(struct portcap_session* session,
                                             const struct portcap_operation* batch, size_t count,
                                             const void* notice, size_t notice_size);
enum portcap_status portcap_session_start_transfer(struct portcap_session* session, uint64_t tag,
                                                   const struct portcap_operation* batch,
                                                   size_t count, const void* notice,
                                                   size_t notice_size);
enum portcap_status portcap_session_start_send(struct portcap_session* session, uint64_t tag,
                                               struct portcap_slice message);

enum portcap_status portcap_session_shutdown(struct portcap_session* session);
enum portcap_status portcap_session_close(struct portcap_session* session, int timeout_ms);
enum portcap_status portcap_session_abort(struct portcap_session* session);

struct portcap_session_status {
  char peer[256];
  uint64_t messages_sent;
  uint64_t messages_departed;
  uint64_t messages_arrived;
  uint64_t messages_received;
  size_t rail_count;
};

struct portcap_rail_status {
  char port[PORTCAP_NAME_SIZE];
  char peer[PORTCAP_NAME_SIZE];
  int up;
  uint64_t bytes_sent;
  uint64_t bytes_received;
  uint64_t bytes_moved_elsewhere;
  uint64_t bytes_copied;
  double bytes_per_second;
  uint64_t failures;
  char last_failure[256];
};

enum portcap_status portcap_session_query(const struct portcap_session* session,
                                          struct portcap_session_status* out, size_t size);
enum portcap_status portcap_session_query_rail(const struct portcap_session* session, size_t index,
                                               struct portcap_rail_status* out, size_t size);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif /* PORTCAP_CONSUMER_C_MESSENGER_H_ */
