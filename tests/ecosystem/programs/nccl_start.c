// Makes the calls, and reads the files, by which NCCL 2.30 finds its host and its ports. Like NCCL,
// it loads libibverbs at run time and asks for each function by version.

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) \
  ((condition) ? (void)0 : (puts("failed: " #condition), exit(EXIT_FAILURE)))
#define VERB(name, version) ((__typeof__(&name))Find(#name, version))

static void* Find(const char* name, const char* version) {
  void* function = dlvsym(dlopen("libibverbs.so.1", RTLD_NOW), name, version);
  REQUIRE(function != NULL);
  return function;
}

static const char* FirstLine(const char* path) {
  static char line[64];
  FILE* file = fopen(path, "r");
  REQUIRE(file != NULL && fgets(line, sizeof line, file) != NULL);
  fclose(file);
  return strtok(line, "\n");
}

// Its name and boot id tell one node from another. The first interface carries the bootstrap.
static void PrintHost(void) {
  char name[HOST_NAME_MAX + 1];
  struct ifaddrs* entry = NULL;
  REQUIRE(gethostname(name, sizeof name) == 0 && getifaddrs(&entry) == 0);
  REQUIRE(strlen(FirstLine("/proc/sys/kernel/random/boot_id")) == 36);
  while (entry->ifa_addr->sa_family != AF_INET || (entry->ifa_flags & IFF_LOOPBACK) != 0)
    entry = entry->ifa_next;
  REQUIRE((entry->ifa_flags & IFF_RUNNING) != 0);
  printf("%s at %s\n", name, inet_ntoa(((struct sockaddr_in*)entry->ifa_addr)->sin_addr));
}

// It looks for DMA-BUF and for ECE with calls that may be refused, and asks for relaxed ordering.
static void TryMemoryAndQp(struct ibv_context* context) {
  static char buffer[4096];
  struct ibv_pd* pd = VERB(ibv_alloc_pd, "IBVERBS_1.1")(context);
  REQUIRE(VERB(ibv_reg_dmabuf_mr, "IBVERBS_1.12")(pd, 0, 0, 0, -1, 0) == NULL &&
          errno == EOPNOTSUPP);
  REQUIRE(VERB(ibv_reg_mr_iova2, "IBVERBS_1.8")(
              pd, buffer, sizeof buffer, (uintptr_t)buffer,
              IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING) != NULL);
  struct ibv_cq* cq = VERB(ibv_create_cq, "IBVERBS_1.1")(context, 512, NULL, NULL, 0);
  struct ibv_qp_init_attr wanted = {
      .send_cq = cq, .recv_cq = cq, .cap = {512, 256, 1, 1, 64}, .qp_type = IBV_QPT_RC};
  struct ibv_qp* qp = VERB(ibv_create_qp, "IBVERBS_1.1")(pd, &wanted);
  REQUIRE(qp != NULL);
  struct ibv_ece ece;
  const int refusal = VERB(ibv_query_ece, "IBVERBS_1.10")(qp, &ece);
  REQUIRE(refusal == 0 || refusal == EOPNOTSUPP);
}

// The type of the last GID, which is IPv4's on RoCE, comes from sysfs.
static void PrintDevice(struct ibv_device* device) {
  struct ibv_context* context = VERB(ibv_open_device, "IBVERBS_1.1")(device);
  struct ibv_device_attr attributes;
  struct ibv_port_attr port = {0};
  REQUIRE(VERB(ibv_query_device, "IBVERBS_1.1")(context, &attributes) == 0 &&
          attributes.sys_image_guid != 0);
  REQUIRE(VERB(ibv_query_port, "IBVERBS_1.1")(context, 1, (struct _compat_ibv_port_attr*)&port) ==
          0);
  REQUIRE(port.state == IBV_PORT_ACTIVE && port.active_speed != 0 && port.active_width != 0);
  TryMemoryAndQp(context);

  int last = 0;
  for (int index = 0; index < port.gid_tbl_len; ++index) {
    union ibv_gid gid;
    REQUIRE(VERB(ibv_query_gid, "IBVERBS_1.1")(context, 1, index, &gid) == 0);
    if (gid.global.interface_id != 0) last = index;
  }
  char path[PATH_MAX];
  snprintf(path, sizeof path, "/sys/class/infiniband/%s/device", device->name);
  const char* parent = realpath(path, NULL);
  REQUIRE(parent != NULL);
  snprintf(path, sizeof path, "/sys/class/infiniband/%s/ports/1/gid_attrs/types/%d", device->name,
           last);
  printf("%s at %s: GID %d is %s\n", device->name, parent, last, FirstLine(path));
}

int main(void) {
  REQUIRE(VERB(ibv_fork_init, "IBVERBS_1.1")() == 0);
  PrintHost();
  for (struct ibv_device** each = VERB(ibv_get_device_list, "IBVERBS_1.1")(NULL); *each != NULL;
       ++each) {
    PrintDevice(*each);
  }
}
