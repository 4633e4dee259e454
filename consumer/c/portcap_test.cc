// Runs under `portcap sim`, on host a of the built-in fabric.

#include "portcap/consumer/c/portcap.h"

#include <net/if_arp.h>
#include <rdma/rdma_cma.h>

#include <future>

#include "portcap/addr/address.h"
#include "portcap/base/blocking_io.h"
#include "portcap/base/environment.h"
#include "portcap/base/testing.h"
#include "portcap/consumer/c/port_of.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr int kTimeoutMs = 30'000;
constexpr const char* kIb = "192.0.2.2";
constexpr const char* kRoce = "198.51.100.2";
constexpr const char* kIwarp = "203.0.113.2";

struct Peer {
  explicit Peer(const char* ip)
      : storage(Endpoint{IpAddress::Parse(ip).value(), 7471}.ToSockaddr()) {}
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage;
};

void Control(const std::string& verb, const std::string& target) {
  const std::string command = "\"$PORTCAP\" sim ctl " + verb + " " + target;
  ASSERT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor): all is ours.
}

class CApiTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(GetEnv("PORTCAP_SIM"), ""); }

  void TearDown() override {
    for (rdma_cm_id* id : ids_) rdma_destroy_id(id);
  }

  // A synchronous id, which keeps its last event.
  rdma_cm_id* NewId() {
    if (rdma_create_id(nullptr, &ids_.emplace_back(), nullptr, RDMA_PS_TCP) != 0)
      throw std::runtime_error("no id");
    return ids_.back();
  }

  rdma_cm_id* IdTo(const char* ip) {
    rdma_cm_id* id = NewId();
    if (rdma_resolve_addr(id, nullptr, Peer(ip).get(), kTimeoutMs) != 0)
      throw std::runtime_error(ip);
    return id;
  }

 private:
  std::vector<rdma_cm_id*> ids_;
};

TEST_F(CApiTest, TellsThePortsOfOneContextApart) {
  ibv_context* context = IdTo(kIb)->verbs;
  portcap_port port{};
  int answer = -1;
  ASSERT_EQ(portcap_query_port(context, 1, &port, sizeof port), PORTCAP_OK);
  EXPECT_STREQ(port.name, "mixed0/1");
  EXPECT_STREQ(port.netdev, "ib0");
  EXPECT_EQ(port.up, 1);
  EXPECT_EQ(port.arp_type, ARPHRD_INFINIBAND);
  EXPECT_EQ(port.max_connect_data, 56);
  EXPECT_EQ(portcap_has(context, 1, "tech_ib", &answer), PORTCAP_OK);
  EXPECT_EQ(answer, 1);

  ASSERT_EQ(portcap_query_port(context, 2, &port, sizeof port), PORTCAP_OK);
  EXPECT_STREQ(port.protocol, "roce");
  EXPECT_EQ(port.gid_type, IBV_GID_TYPE_ROCE_V2);
  EXPECT_EQ(portcap_has(context, 2, "tech_ib", &answer), PORTCAP_OK);
  EXPECT_EQ(answer, 0);

  std::uint16_t pkey = 0x0001;
  EXPECT_EQ(portcap_find_pkey(context, 1, &pkey, &answer), PORTCAP_OK);
  EXPECT_EQ(pkey, 0x8001);
  EXPECT_EQ(answer, 1);
  EXPECT_EQ(portcap_find_pkey(context, 2, &pkey, &answer), PORTCAP_NO_PKEY);
}

TEST_F(CApiTest, FillsOlderAndNewerStructs) {
  ibv_context* context = IdTo(kIb)->verbs;
  struct {
    portcap_port port{.up = 7};
    int later = 7;
  } caller;
  ASSERT_EQ(portcap_query_port(context, 1, &caller.port, offsetof(portcap_port, up)), PORTCAP_OK);
  EXPECT_STREQ(caller.port.name, "mixed0/1");
  EXPECT_EQ(caller.port.up, 7);
  ASSERT_EQ(portcap_query_port(context, 1, &caller.port, sizeof caller), PORTCAP_OK);
  EXPECT_EQ(caller.later, 0);
}

TEST_F(CApiTest, RefusesBadArgumentsWithACauseForThatThread) {
  ibv_context* context = IdTo(kIb)->verbs;
  portcap_port port{};
  portcap_path path{};
  rdma_conn_param param{};
  portcap_events* events = nullptr;
  const sockaddr local{.sa_family = AF_UNIX};
  EXPECT_EQ(portcap_query_port(nullptr, 1, &port, sizeof port), PORTCAP_INVALID_ARGUMENT);
  EXPECT_EQ(portcap_fit_connect(NewId(), &param), PORTCAP_INVALID_ARGUMENT);
  EXPECT_EQ(portcap_explain_event(nullptr), PORTCAP_INVALID_ARGUMENT);
  EXPECT_EQ(portcap_route(&local, nullptr, &path, sizeof path), PORTCAP_INVALID_ARGUMENT);
  EXPECT_EQ(portcap_events_open(nullptr, 1U << 30, &events), PORTCAP_INVALID_ARGUMENT);
  EXPECT_EQ(portcap_query_port(context, 3, &port, sizeof port), PORTCAP_INVALID_ARGUMENT);
  EXPECT_STREQ(portcap_cause(), "mixed0 has no port 3");
  EXPECT_EQ(portcap_has(context, 1, "\x1b", &port.up), PORTCAP_INVALID_ARGUMENT);
  EXPECT_THAT(portcap_cause(), HasSubstr("\\x1b"));
  EXPECT_THAT(portcap_remedy(), HasSubstr("tech_ib"));
  EXPECT_EQ(std::async(std::launch::async, [] { return std::string(portcap_cause()); }).get(), "");
  EXPECT_STREQ(portcap_status_name(PORTCAP_NO_LISTENER), "no_listener");
}

TEST_F(CApiTest, FindsThePathThatLibrdmacmTakes) {
  for (const char* ip : {kIb, "192.0.2.130", kRoce, "2001:db8::2", kIwarp}) {
    SCOPED_TRACE(ip);
    const rdma_cm_id* id = IdTo(ip);
    portcap_path path{};
    ASSERT_EQ(portcap_route(Peer(ip).get(), nullptr, &path, sizeof path), PORTCAP_OK);
    EXPECT_STREQ(path.device, id->verbs->device->name);
    EXPECT_EQ(path.port, id->port_num);
    EXPECT_EQ(Endpoint::FromSockaddr(path.source)->address,
              Endpoint::FromSockaddr(id->route.addr.src_storage)->address);
    ibv_gid gid{};
    ASSERT_EQ(ibv_query_gid(id->verbs, id->port_num, path.gid_index, &gid), 0);
    EXPECT_THAT(path.gid, testing::ElementsAreArray(gid.raw));
  }
  portcap_path path{};
  EXPECT_EQ(portcap_route(Peer("2001:db8:1::1").get(), nullptr, &path, sizeof path),
            PORTCAP_NO_ROUTE);
  Control("port-down", "mixed0/2");
  EXPECT_EQ(portcap_route(Peer(kRoce).get(), nullptr, &path, sizeof path), PORTCAP_PORT_DOWN);
  EXPECT_EQ(path.port, 2);
  Control("port-up", "mixed0/2");
}

TEST_F(CApiTest, FitsParametersAndAccessToThePort) {
  for (const char* ip : {kIb, kIwarp}) {
    SCOPED_TRACE(ip);
    const rdma_cm_id* id = IdTo(ip);
    ibv_device_attr limits{};
    ASSERT_EQ(ibv_query_device(id->verbs, &limits), 0);
    rdma_conn_param param{.private_data_len = 57, .responder_resources = 1, .initiator_depth = 254};
    EXPECT_EQ(portcap_fit_connect(id, &param), ip == kIb ? PORTCAP_INVALID_ARGUMENT : PORTCAP_OK);
    EXPECT_EQ(portcap_fit_accept(id, &param), PORTCAP_OK);
    EXPECT_EQ(param.initiator_depth, limits.max_qp_init_rd_atom);
    EXPECT_EQ(param.responder_resources, 1);

    param.responder_resources = RDMA_MAX_RESP_RES;
    EXPECT_EQ(portcap_fit_accept(id, &param), PORTCAP_OK);
    EXPECT_EQ(param.responder_resources, RDMA_MAX_RESP_RES);

    int access = IBV_ACCESS_REMOTE_READ;
    EXPECT_EQ(portcap_fit_read_sink(id->verbs, id->port_num, &access), PORTCAP_OK);
    EXPECT_EQ(access, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_LOCAL_WRITE |
                          (ip == kIwarp ? IBV_ACCESS_REMOTE_WRITE : 0));
  }
}

TEST_F(CApiTest, ExplainsEventsAndErrnos) {
  rdma_cm_id* id = IdTo(kIb);
  EXPECT_EQ(portcap_explain_event(id->event), PORTCAP_OK);
  const rdma_cm_event rejected{.id = id, .event = RDMA_CM_EVENT_REJECTED, .status = 28};
  EXPECT_EQ(portcap_explain_event(&rejected), PORTCAP_REJECTED);
  EXPECT_THAT(portcap_cause(), HasSubstr("192.0.2.2:7471"));
  const rdma_cm_event unbound{.id = NewId(), .event = RDMA_CM_EVENT_ADDR_ERROR, .status = -ENODEV};
  EXPECT_EQ(portcap_explain_event(&unbound), PORTCAP_NO_RDMA_PORT);
  EXPECT_EQ(portcap_explain_errno(IdTo(kIwarp), ECONNREFUSED), PORTCAP_NO_LISTENER);
  EXPECT_EQ(portcap_explain_errno(nullptr, ENOMEM), PORTCAP_SYSTEM);
}

TEST_F(CApiTest, GivesEventsByBlockingByDescriptorAndByCallback) {
  portcap_events* events = nullptr;
  portcap_event event{};
  ASSERT_EQ(portcap_events_open("ib0", PORTCAP_EVENT_PORT_DOWN | PORTCAP_EVENT_PORT_UP, &events),
            PORTCAP_OK);
  EXPECT_EQ(portcap_events_next(events, 0, &event, sizeof event), PORTCAP_TIMED_OUT);
  Control("port-down", "mixed0/1");
  EXPECT_TRUE(Must(WaitReadable({portcap_events_fd(events)}, Deadline(30s))));
  ASSERT_EQ(portcap_events_next(events, -1, &event, sizeof event), PORTCAP_OK);
  EXPECT_EQ(event.type, PORTCAP_EVENT_PORT_DOWN);
  EXPECT_STREQ(event.device, "mixed0");
  EXPECT_EQ(event.port, 1);

  std::promise<portcap_event> called;
  const auto callback = [](const portcap_event* next, void* context) {
    static_cast<std::promise<portcap_event>*>(context)->set_value(*next);
  };
  ASSERT_EQ(portcap_events_notify(events, callback, &called), PORTCAP_OK);
  EXPECT_EQ(portcap_events_next(events, 0, &event, sizeof event), PORTCAP_INVALID_ARGUMENT);
  Control("port-up", "mixed0/1");
  EXPECT_EQ(called.get_future().get().type, PORTCAP_EVENT_PORT_UP);
  portcap_events_close(events);
}

// Last, since librdmacm keeps the context of the device that has gone.
TEST_F(CApiTest, AContextDoesNotStandForTheDeviceThatTakesItsName) {
  ibv_context* context = IdTo(kIwarp)->verbs;
  Control("remove", "iwarp0");
  Control("restore", "iwarp0");
  portcap_port port{};
  EXPECT_EQ(portcap_query_port(context, 1, &port, sizeof port), PORTCAP_DEVICE_REMOVED);
}

TEST_F(CApiTest, ADeviceThatComesBackTakesNoFurtherRow) {
  const auto kept_row = [] {
    Must(c::CurrentHost());  // The device list then shows the latest change.
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(nullptr),
                                                                    ibv_free_device_list);
    ibv_device** device = list.get();
    while (std::string_view((*device)->name) != "iwarp0") ++device;
    const std::unique_ptr<ibv_context, int (*)(ibv_context*)> context(ibv_open_device(*device),
                                                                      ibv_close_device);
    Must(c::FixedPort(context.get(), 1));
    return Must(c::FixedPort(context.get(), 1));
  };
  const std::shared_ptr<const Port> first = kept_row();
  Control("remove", "iwarp0");
  Control("restore", "iwarp0");
  EXPECT_EQ(kept_row(), first);
}

}  // namespace
}  // namespace portcap
