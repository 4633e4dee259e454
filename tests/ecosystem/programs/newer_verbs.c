// Uses the functions that rdma-core 65 has and Debian lacks, by that release's own header.

#include <assert.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>

int main(void) {
  struct ibv_context* context = ibv_open_device(*ibv_get_device_list(NULL));
  struct ibv_pd* pd = ibv_alloc_pd(context);

  uint64_t speed = 0;
  assert(ibv_query_port_speed(context, 1, &speed) == 0);
  printf("%llu Mb/s\n", 100ULL * speed);
  assert(ibv_query_port_speed(context, 9, &speed) == EINVAL);

  struct ibv_buf* buffer = NULL;
  char* start = ibv_alloc_buf(pd, 5000, &buffer);
  assert(start != NULL && (uintptr_t)start % 4096 == 0);
  start[4999] = 1;
  struct ibv_mr* mr = ibv_reg_buf_mr(pd, buffer, start + 1000, 4000, IBV_ACCESS_LOCAL_WRITE);
  assert(mr != NULL && mr->addr == start + 1000 && ibv_dereg_mr(mr) == 0);
  assert(ibv_reg_buf_mr(pd, buffer, start + 1001, 4000, 0) == NULL && errno == EINVAL);

  struct ibv_mr_init_attr wanted = {.length = 5000, .addr = start, .buf = buffer};
  assert(ibv_reg_mr_ex(pd, &wanted) == NULL && errno == EINVAL);
  wanted.comp_mask = IBV_REG_MR_MASK_FD;
  assert(ibv_reg_mr_ex(pd, &wanted) == NULL && errno == EOPNOTSUPP);
  wanted.comp_mask = IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_IOVA | IBV_REG_MR_MASK_BUF;
  mr = ibv_reg_mr_ex(pd, &wanted);
  assert(mr != NULL && mr->length == 5000 && ibv_dereg_mr(mr) == 0);

  assert(ibv_export_buf_dmabuf_fd(buffer) == -1 && errno == EOPNOTSUPP);
  ibv_free_buf(buffer);

  struct ibv_comp_cntr_caps counters;
  assert(ibv_query_comp_cntr_caps(context, &counters) == EOPNOTSUPP);
  struct ibv_dmah_init_attr handle = {0};
  assert(ibv_alloc_dmah(context, &handle) == NULL && errno == EOPNOTSUPP);
}
