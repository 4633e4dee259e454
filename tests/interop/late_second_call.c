// Preloaded into perftest's client. With -R, it connects a second time without waiting for its
// server to listen again, and on any device is refused if it is the faster. This gives the server a
// second.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

int rdma_connect(struct rdma_cm_id* id, struct rdma_conn_param* conn_param) {
  static int calls = 0;
  if (++calls == 2) sleep(1);
  return ((__typeof__(&rdma_connect))dlsym(RTLD_NEXT, "rdma_connect"))(id, conn_param);
}
