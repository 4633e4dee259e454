// The calls of librdmacm that need Linux 6.18's commands. It prints the event that each brings.

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>

static void Require(int result, const char* call) {
  if (result == 0) return;
  perror(call);
  exit(EXIT_FAILURE);
}

static struct rdma_cm_event* PrintNext(struct rdma_cm_id* id) {
  struct rdma_cm_event* event = NULL;
  Require(rdma_get_cm_event(id->channel, &event), "rdma_get_cm_event");
  printf("%d %d", event->event, event->status);
  return event;
}

static struct rdma_cm_id* NewId(void) {
  struct rdma_cm_id* id = NULL;
  Require(rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP), "rdma_create_id");
  return id;
}

int main(void) {
  struct rdma_cm_id* id = NewId();
  Require(rdma_write_cm_event(id, RDMA_CM_EVENT_USER, 7, 0x123456789), "rdma_write_cm_event");
  printf(" %#llx\n", (unsigned long long)PrintNext(id)->param.arg);

  struct rdma_addrinfo hints = {
      .ai_flags = RAI_DNS, .ai_family = AF_INET, .ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* found = NULL;
  id = NewId();
  Require(rdma_resolve_addrinfo(id, "b", "7471", &hints), "rdma_resolve_addrinfo");
  PrintNext(id);
  Require(rdma_query_addrinfo(id, &found), "rdma_query_addrinfo");
  printf(" %s\n", inet_ntoa(((struct sockaddr_in*)found->ai_dst_addr)->sin_addr));

  struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {inet_addr("192.0.2.1")}};
  hints = (struct rdma_addrinfo){.ai_flags = RAI_SA};
  id = NewId();
  Require(rdma_bind_addr(id, (struct sockaddr*)&own), "rdma_bind_addr");
  Require(rdma_resolve_addrinfo(id, NULL, "no-such-service", &hints), "rdma_resolve_addrinfo");
  PrintNext(id);
  putchar('\n');
}
