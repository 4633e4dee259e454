// Preloaded into rping. Older versions free their event channel without waiting for the thread that
// reads it, which on any device fails the program if it runs before the process has gone. This
// leaves the channel for the end of the process to close.

#include <rdma/rdma_cma.h>

void rdma_destroy_event_channel(struct rdma_event_channel* channel) { (void)channel; }
