// Calls the function of later_libibverbs.c that the macro FUNCTION names.

#include <infiniband/verbs.h>
#include <stdio.h>

int FUNCTION(struct ibv_context* context);

int main(void) {
  struct ibv_context* context = ibv_open_device(*ibv_get_device_list(NULL));
  puts(ibv_wc_status_str(IBV_WC_SUCCESS));  // An import that sim must not blame.
  return FUNCTION(context);
}
