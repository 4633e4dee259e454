#ifndef PORTCAP_CONSUMER_C_PORTCAP_H_
#define PORTCAP_CONSUMER_C_PORTCAP_H_

/*
 * portcap for programs that use libibverbs and librdmacm themselves. C99.
 *
 * Any thread may call these. A function that fills a struct takes its size, so pass sizeof: later
 * versions only add fields at the end, and zero what they do not know. Text is cut to fit, always
 * ends in a zero, and is empty where it does not apply.
 */

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming): C's conventions. */

struct ibv_context;
struct rdma_cm_event;
struct rdma_cm_id;
struct rdma_conn_param;

/* Errors */

/* The same on every transport. Later versions may add more. */
enum portcap_status {
  PORTCAP_OK,
  PORTCAP_INVALID_ARGUMENT,
  PORTCAP_INVALID_FILE,
  PORTCAP_NO_ROUTE,
  PORTCAP_NO_RDMA_PORT,
  PORTCAP_NO_GID,
  PORTCAP_NO_PKEY,
  PORTCAP_PORT_DOWN,
  PORTCAP_ADDRESS_NOT_LOCAL,
  PORTCAP_ADDRESS_IN_USE,
  PORTCAP_UNSUPPORTED,
  PORTCAP_UNAVAILABLE,
  PORTCAP_NO_LISTENER,
  PORTCAP_REJECTED,
  PORTCAP_UNREACHABLE,
  PORTCAP_TIMED_OUT,
  PORTCAP_DISCONNECTED,
  PORTCAP_DEVICE_REMOVED,
  PORTCAP_TRANSFER_FAILED,
  PORTCAP_WRONG_RESULT,
  PORTCAP_CANCELLED,
  PORTCAP_SYSTEM,
  PORTCAP_UNCONFIRMED
};

/* "no_listener" and so on. Never null. */
const char* portcap_status_name(enum portcap_status status);

/* Of this thread's last failure, and good until its next. Safe to print. Never null. */
const char* portcap_cause(void);
const char* portcap_remedy(void);

/* The failure that an event stands for, or PORTCAP_OK. Call it before acknowledging the event. */
enum portcap_status portcap_explain_event(const struct rdma_cm_event* event);

/* The same for the errno of a failed call on an id. siw reports this way that nobody listens. */
enum portcap_status portcap_explain_errno(const struct rdma_cm_id* id, int error);

/* Ports */

enum { PORTCAP_NAME_SIZE = 80, PORTCAP_WORD_SIZE = 16 };

struct portcap_port {
  char name[PORTCAP_NAME_SIZE];     /* "mlx5_0/1" */
  char protocol[PORTCAP_WORD_SIZE]; /* For people. Code asks portcap_has. */
  char netdev[PORTCAP_WORD_SIZE];
  int up;                 /* Active, and not without a carrier. */
  int arp_type;           /* ARPHRD_INFINIBAND, ARPHRD_ETHER, or 0 for none. */
  int gid_type;           /* The ibv_gid_type that rdma_cm uses, or -1. */
  int max_reads_outgoing; /* For one QP: the initiator depth. -1 if unknown. */
  int max_reads_incoming; /* Likewise, the responder resources. */
  int max_connect_data;   /* Bytes of private data between IP addresses. */
  int max_accept_data;
  int max_reject_data;
};

enum portcap_status portcap_query_port(struct ibv_context* context, int port,
                                       struct portcap_port* out, size_t size);

/*
 * Sets *answer to 1 or 0 for a flag of the table: "tech_ib", "af_ib", "iw_cm" and so on. A flag
 * that could not be read gives PORTCAP_UNAVAILABLE.
 *
 * Flags and limits last as long as a device does. So after the first call about a port, this and
 * the portcap_fit functions take no lock, system call or memory, and need not notice its removal.
 */
enum portcap_status portcap_has(struct ibv_context* context, int port, const char* flag,
                                int* answer);

/* Finds the slot that the kernel uses for the partition of *pkey, and stores the port's own key. */
enum portcap_status portcap_find_pkey(struct ibv_context* context, int port, uint16_t* pkey,
                                      int* index);

/* Paths */

struct portcap_path {
  char device[PORTCAP_NAME_SIZE];
  char netdev[PORTCAP_WORD_SIZE];
  int port;
  int gid_index;  /* -1 if there is none. It moves when addresses change, so do not keep it. */
  int pkey_index; /* -1 if there is none. */
  uint16_t pkey;  /* In host byte order, as everywhere here. */
  uint8_t gid[16];
  struct sockaddr_storage source;
};

/*
 * What rdma_cm would use to reach `destination`. It sends nothing. `source` may be null. Where
 * there is a path but it cannot be used, as over a port that is down, it fails and fills *out too.
 */
enum portcap_status portcap_route(const struct sockaddr* destination, const struct sockaddr* source,
                                  struct portcap_path* out, size_t size);

/* Fitting */

/*
 * Just before rdma_connect or rdma_accept: lowers the read depths to what the id's port allows, and
 * refuses private data that would not arrive.
 */
enum portcap_status portcap_fit_connect(const struct rdma_cm_id* id, struct rdma_conn_param* param);
enum portcap_status portcap_fit_accept(const struct rdma_cm_id* id, struct rdma_conn_param* param);

/*
 * Adds to *access the ibv_access_flags of memory that RDMA READs on this port write into. On iWARP
 * they let the peer write all of the region, so register only the sink, and only for the READ.
 */
enum portcap_status portcap_fit_read_sink(struct ibv_context* context, int port, int* access);

/* Port events */

enum portcap_event_type {
  PORTCAP_EVENT_PORT_UP = 1 << 0,
  PORTCAP_EVENT_PORT_DOWN = 1 << 1,
  PORTCAP_EVENT_DEVICE_ADDED = 1 << 2,
  PORTCAP_EVENT_DEVICE_REMOVED = 1 << 3,
  PORTCAP_EVENT_GID_ADDED = 1 << 4,
  PORTCAP_EVENT_GID_REMOVED = 1 << 5,
  PORTCAP_EVENT_PKEY_ADDED = 1 << 6,
  PORTCAP_EVENT_PKEY_REMOVED = 1 << 7,
  PORTCAP_EVENT_LID_CHANGED = 1 << 8
};

struct portcap_event {
  enum portcap_event_type type;
  char device[PORTCAP_NAME_SIZE];
  int port;  /* -1 for an event of the whole device. */
  int index; /* Of the GID or pkey; otherwise -1. */
  uint8_t gid[16];
  uint16_t pkey;
  int lid;
  int sm_lid;
};

/* For one thread at a time. A forked child must not use or close its parent's. */
struct portcap_events;

/*
 * `name` is a device, a port ("mlx5_0/1") or a netdev, present or not; null means all. `types` are
 * portcap_event_types, or-ed together; 0 means all.
 */
enum portcap_status portcap_events_open(const char* name, unsigned types,
                                        struct portcap_events** out);

/* Blocks until an event, or fails with PORTCAP_TIMED_OUT. A negative time has no end. */
enum portcap_status portcap_events_next(struct portcap_events* events, int timeout_ms,
                                        struct portcap_event* out, size_t size);

/* When it is readable, call portcap_events_next with no time until that fails. */
int portcap_events_fd(const struct portcap_events* events);

/*
 * Hands all further events to `callback`, on a thread of the library's. Only closing is left to do.
 * A null event means that watching has failed, and portcap_cause says why.
 */
enum portcap_status portcap_events_notify(struct portcap_events* events,
                                          void (*callback)(const struct portcap_event* event,
                                                           void* context),
                                          void* context);

/* Waits for a callback that is under way, unless called from it. Null is ignored. */
void portcap_events_close(struct portcap_events* events);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif /* PORTCAP_CONSUMER_C_PORTCAP_H_ */
