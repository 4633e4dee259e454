// Stands for a release of libibverbs that is newer than portcap. Like the real functions, these
// call the driver through the context's private table. Build it with -O2.

#include <infiniband/verbs.h>

static int CallDriver(struct ibv_context* context) {
  int (**table)(struct ibv_context*) = (void*)verbs_get_ctx(context)->priv;
  return table[100](context);
}

int ibv_later_call(struct ibv_context* context) { return CallDriver(context) + 1; }

int ibv_later_tail_call(struct ibv_context* context) { return CallDriver(context); }
