#include <endian.h>
#include <pthread.h>
#include <sys/mman.h>

#include <csignal>
#include <future>

#include "portcap/base/blocking_io.h"
#include "portcap/base/fd.h"
#include "portcap/fabric/verbs/test_end.h"
#include "portcap/provider/interfaces.h"

namespace portcap::fabric::verbs {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Request = End::Request;

int TakeCqEvent(const End& end) {
  ibv_cq* cq = nullptr;
  void* user = nullptr;
  if (GetCqEvent(end.channel, &cq, &user) != 0) return errno;
  return cq == end.cq && user == &end ? 0 : -1;
}

// Posts work that completes before the call returns.
void CompleteSomething(End& end) {
  end.Move(IBV_QPS_ERR);
  end.Receive({});
}

TEST(DeviceTest, DescribesEachPortFromTheTable) {
  Pair p(kIb);
  ibv_device_attr_ex device{};
  ASSERT_EQ(
      verbs_get_ctx(p.a.context)->query_device_ex(p.a.context, nullptr, &device, sizeof device), 0);
  EXPECT_EQ(device.orig_attr.phys_port_cnt, 2);
  EXPECT_EQ(device.orig_attr.vendor_id, 0xffffffU);
  EXPECT_EQ(device.orig_attr.node_guid, GetDeviceGuid(p.a.context->device));

  ibv_port_attr port{};
  ASSERT_EQ(QueryPort(p.a.context, 1, &port), 0);
  EXPECT_EQ(std::tuple(port.state, port.link_layer, port.active_mtu, port.pkey_tbl_len),
            std::tuple(IBV_PORT_ACTIVE, IBV_LINK_LAYER_INFINIBAND, IBV_MTU_4096, 2));
  ASSERT_EQ(QueryPort(p.a.context, 2, &port), 0);
  EXPECT_EQ(std::tuple(port.link_layer, port.active_mtu, port.flags),
            std::tuple(IBV_LINK_LAYER_ETHERNET, IBV_MTU_1024, IBV_QPF_GRH_REQUIRED));
  EXPECT_EQ(QueryPort(p.a.context, 3, &port), EINVAL);

  EXPECT_EQ(GetPkeyIndex(p.a.context, 1, htobe16(0x8001)), 1);
  EXPECT_EQ(GetPkeyIndex(p.a.context, 2, htobe16(0x8001)), -1);
  ibv_gid_entry entry{};
  EXPECT_EQ(QueryGidEx(p.a.context, 2, 15, &entry), ENODATA);
  EXPECT_EQ(QueryGid(p.a.context, 2, 15, &entry.gid), 0);
  EXPECT_EQ(QueryGid(p.a.context, 2, port.gid_tbl_len, &entry.gid), -1);
}

TEST(DeviceTest, RefusesWhatItLacks) {
  Pair p(kIb);
  p.Connect();
  EXPECT_EQ(ErrnoIfNull(ibv_alloc_null_mr(p.a.pd)), EOPNOTSUPP);
  EXPECT_EQ(ErrnoIfNull(p.a.TryQp(p.a.QpOptions(IBV_QPT_RAW_PACKET))), EOPNOTSUPP);
  EXPECT_EQ(ErrnoIfNull(RegMr(p.a.pd, &p, 1, IBV_ACCESS_ON_DEMAND)), EOPNOTSUPP);
  EXPECT_EQ(p.a.Post(p.a.To(p.b, IBV_WR_TSO)), EOPNOTSUPP);
}

TEST(DeviceTest, AnnouncesItsPortsComingAndGoing) {
  Pair p(kIb);
  p.wire.Change(0, [](std::vector<Port>& ports) {
    for (Port& port : ports) port.state = port.number == 2 ? PortState::kDown : port.state;
  });
  ibv_async_event event{};
  ASSERT_EQ(GetAsyncEvent(p.a.context, &event), 0);
  EXPECT_EQ(std::pair(event.event_type, event.element.port_num), std::pair(IBV_EVENT_PORT_ERR, 2));
  p.wire.Change(0, [](std::vector<Port>&) {});
  EXPECT_THAT(p.a.Events(), ElementsAre(IBV_EVENT_PORT_ACTIVE));
}

TEST(DeviceTest, RemovalFlushesAllWorkAndWakesAllWaiters) {
  Pair p(kIb);
  p.Connect();
  p.a.Post(p.a.To(p.b, IBV_WR_SEND));
  p.a.Receive({});
  auto waiter = std::async(std::launch::async, [&] { return TakeCqEvent(p.a); });
  p.wire.Change(0, [](std::vector<Port>& ports) { ports.clear(); });

  EXPECT_EQ(waiter.get(), EIO);
  EXPECT_THAT(p.a.Events(), ElementsAre(IBV_EVENT_DEVICE_FATAL));
  EXPECT_EQ(p.a.Next().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(p.a.Next().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_THAT(p.wire.driver(0).Devices(), IsEmpty());
  EXPECT_EQ(ErrnoIfNull(OpenDevice(p.a.context->device)), ENODEV);
  EXPECT_EQ(ErrnoIfNull(AllocPd(p.a.context)), EIO);
  EXPECT_EQ(p.a.Move(IBV_QPS_RESET), EIO);
  EXPECT_EQ(DestroyQp(p.a.qp), 0);
  EXPECT_EQ(DestroyCq(p.a.cq), 0);
}

TEST(DeviceTest, ARemovedOneLastsOnlyWhileAListOrAContextHoldsIt) {
  TestWire wire;
  std::vector<std::shared_ptr<ibv_device>> list = wire.driver(0).Devices();
  const std::weak_ptr<ibv_device> opened = list.at(0);
  const std::weak_ptr<ibv_device> listed = list.at(1);
  ibv_context* context = Made(OpenDevice(list[0].get()));
  wire.Change(0, [](std::vector<Port>& ports) { ports.clear(); });
  EXPECT_EQ(ErrnoIfNull(OpenDevice(list[1].get())), ENODEV);

  list.clear();
  EXPECT_TRUE(listed.expired());
  EXPECT_EQ(opened.lock().get(), context->device);
  EXPECT_EQ(CloseDevice(context), 0);
  EXPECT_TRUE(opened.expired());
}

TEST(DeviceTest, KeepsWhatIsInUse) {
  Pair p(kIb);
  EXPECT_EQ(DestroyCq(p.a.cq), EBUSY);
  EXPECT_EQ(DestroyCompChannel(p.a.channel), EBUSY);
  EXPECT_EQ(DestroyQp(p.a.qp), 0);
  EXPECT_EQ(DeallocPd(p.a.pd), EBUSY);
  EXPECT_EQ(DeregMr(p.a.mr), 0);
  EXPECT_EQ(DeallocPd(p.a.pd), 0);
  EXPECT_EQ(DestroyCq(p.a.cq), 0);
  EXPECT_EQ(DestroyCompChannel(p.a.channel), 0);
}

TEST(DeviceTest, KeepsToTheLimitThatItReportsAcrossContexts) {
  Pair p(kIb);
  End other(p.wire, 0, kIb);
  ibv_device_attr device{};
  QueryDevice(p.a.context, &device);
  int made = 2;
  while (AllocPd(p.a.context) != nullptr) ++made;
  EXPECT_EQ(std::pair(made, errno), std::pair(device.max_pd, ENOMEM));
  EXPECT_EQ(ErrnoIfNull(AllocPd(other.context)), ENOMEM);
  EXPECT_NE(AllocPd(p.b.context), nullptr);
}

TEST(DeviceTest, RefusesAnObjectWithAWrongHandleOrOfAnotherContext) {
  Pair p(kIb, IBV_QPT_UD);
  const End other(p.wire, 0, kIb);
  ibv_ah_attr address = p.a.AddressOf(p.b);
  ibv_srq_init_attr size{.attr = {.max_wr = 1}};
  ibv_ah* ah = Made(CreateAh(p.a.pd, &address));
  ibv_srq* srq = Made(CreateSrq(p.a.pd, &size));
  ibv_mw* mw = Made(ibv_alloc_mw(p.a.pd, IBV_MW_TYPE_1));
  const auto each = [&](const auto& change) {
    std::apply([&](auto*... objects) { (change(*objects), ...); },
               std::tuple(p.a.pd, p.a.mr, p.a.cq, p.a.qp, ah, srq, mw));
  };
  const auto expect_refusals = [&] {
    EXPECT_THAT((std::array{DestroyQp(p.a.qp), DestroySrq(srq), DestroyAh(ah), ibv_dealloc_mw(mw),
                            DestroyCq(p.a.cq), DeregMr(p.a.mr), DeallocPd(p.a.pd)}),
                testing::Each(ENOENT));
    EXPECT_THAT(
        (std::array{p.a.Move(IBV_QPS_RESET), ResizeCq(p.a.cq, 9), QuerySrq(srq, &size.attr),
                    ModifySrq(srq, &size.attr, 0), AttachMcast(p.a.qp, &address.grh.dgid, 0),
                    ErrnoIfNull(RegMr(p.a.pd, &p, 1, 0)), ErrnoIfNull(CreateAh(p.a.pd, &address)),
                    ErrnoIfNull(ibv_alloc_mw(p.a.pd, IBV_MW_TYPE_1))}),
        testing::Each(ENOENT));
    EXPECT_EQ(ErrnoIfNull(CreateSrq(p.a.pd, &size)), EINVAL);
    EXPECT_EQ(ErrnoIfNull(p.b.TryQp(p.a.QpOptions(IBV_QPT_RC))), EINVAL);
  };
  each([](auto& object) { object.handle ^= 0x8000; });
  expect_refusals();
  EXPECT_EQ(ErrnoIfNull(p.a.TryQp(p.a.QpOptions(IBV_QPT_RC))), EINVAL);
  each([&](auto& object) {
    object.handle ^= 0x8000;
    object.context = other.context;
  });
  expect_refusals();
  each([&](auto& object) { object.context = p.a.context; });
  EXPECT_EQ(DestroyQp(p.a.qp), 0);
}

TEST(QpTest, ChecksEachMove) {
  struct Case {
    std::string_view rule;
    Place place;
    std::function<void(ibv_qp_attr&)> spoil;
    int error;
  };
  using A = ibv_qp_attr;
  const Case cases[] = {
      {"no such port", kIb, [](A& a) { a.port_num = 3; }, EINVAL},
      {"no such pkey", kIb, [](A& a) { a.pkey_index = 2; }, EINVAL},
      {"no such MTU", kIb, [](A& a) { a.path_mtu = static_cast<ibv_mtu>(6); }, EINVAL},
      {"too deep", kIb, [](A& a) { a.max_rd_atomic = 129; }, EINVAL},
      {"RoCE needs a GRH", kRoce, [](A& a) { a.ah_attr.is_global = 0; }, EINVAL},
      {"an empty GID slot", kRoce, [](A& a) { a.ah_attr.grh.sgid_index = 15; }, ENODATA},
      {"IPv4 to IPv6", kRoce, [](A& a) { a.ah_attr.grh.dgid.raw[0] = 0x20; }, EINVAL},
  };
  for (const Case& c : cases) {
    Pair p(c.place);
    ibv_qp_attr wiring = p.a.WiringTo(p.b);
    c.spoil(wiring);
    EXPECT_EQ(p.a.Start(wiring), c.error) << c.rule;
  }

  Pair p(kIb);
  const ibv_qp_attr wiring = p.a.WiringTo(p.b);
  EXPECT_EQ(p.a.Move(IBV_QPS_ERR), EINVAL);
  EXPECT_EQ(p.a.Receive({}), EINVAL);
  EXPECT_EQ(p.a.Move(IBV_QPS_INIT, IBV_QP_PORT, wiring), EINVAL) << "attributes are missing";
  ASSERT_EQ(p.a.Start(wiring, IBV_QPS_INIT), 0);
  EXPECT_EQ(p.a.Move(IBV_QPS_INIT, IBV_QP_QKEY, wiring), EINVAL) << "one is too many";
  EXPECT_EQ(p.a.Move(IBV_QPS_RTS), EINVAL);
  EXPECT_EQ(p.a.Post(p.a.To(p.b, IBV_WR_SEND)), EINVAL);
  EXPECT_EQ(p.a.qp->state, IBV_QPS_INIT);
}

TEST(QpTest, StartsAfreshAfterAReset) {
  Pair p(kIb);
  for (int round = 0; round < 2; ++round) {
    p.Connect();
    EXPECT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_RDMA_WRITE, 300000)), IBV_WC_SUCCESS);
    p.a.Receive({});
    p.wire.Settle();
    for (const End* end : {&p.a, &p.b}) ASSERT_EQ(end->Move(IBV_QPS_RESET), 0);
    EXPECT_FALSE(p.a.HasCompletion());
  }
}

TEST(QpTest, AResetDropsItsOwnCompletionsOnly) {
  Pair p(kIb);
  std::vector<ibv_qp*> qps;
  for (const std::uint64_t id : {1U, 2U}) {
    p.a.MakeQp(IBV_QPT_RC);
    qps.push_back(p.a.qp);
    ASSERT_EQ(p.a.Start(p.a.WiringTo(p.a), IBV_QPS_INIT), 0);
    ASSERT_EQ(p.a.Receive({}, id), 0);
    ASSERT_EQ(p.a.Move(IBV_QPS_ERR), 0);
  }
  p.a.qp = qps.front();
  ASSERT_EQ(p.a.Move(IBV_QPS_RESET), 0);
  EXPECT_EQ(p.a.Next().wr_id, 2U);
  EXPECT_FALSE(p.a.HasCompletion());
}

TEST(QpTest, StopsAtTheFirstBadRequest) {
  Pair p(kIb);
  p.Connect();
  Request too_long = p.a.To(p.b, IBV_WR_SEND, 65);
  too_long.wr.send_flags |= IBV_SEND_INLINE;
  EXPECT_EQ(p.a.Post({p.a.To(p.b, IBV_WR_RDMA_WRITE), too_long, p.a.To(p.b, IBV_WR_RDMA_READ)}),
            EINVAL);
  EXPECT_EQ(p.a.bad_id, IBV_WR_SEND);
  EXPECT_EQ(p.a.Next().opcode, IBV_WC_RDMA_WRITE);
  p.wire.Settle();
  EXPECT_FALSE(p.a.HasCompletion());
}

TEST(QpTest, GetsSlotsBackOnlyWhenACompletionIsPolled) {
  Pair p(kIb);
  p.Connect();
  std::vector writes(End::kDepth, p.a.To(p.b, IBV_WR_RDMA_WRITE));
  for (Request& write : std::span(writes).first(End::kDepth - 1)) write.wr.send_flags = 0;
  ASSERT_EQ(p.a.Post(writes), 0);
  p.wire.Settle();
  EXPECT_EQ(p.a.Post(writes.back()), ENOMEM);
  p.a.Next();
  EXPECT_FALSE(p.a.HasCompletion());
  EXPECT_EQ(p.a.Post(writes), 0);
}

TEST(QpTest, PostsABatchWholeOrNotAtAll) {
  Pair p(kIb);
  EXPECT_EQ(QpToQpEx(p.a.qp), nullptr);
  ibv_qp_init_attr_ex options = p.a.QpOptions(IBV_QPT_RC);
  options.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  options.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
  p.a.qp = Made(p.a.TryQp(options));
  p.Connect();
  ibv_qp_ex* qp = Made(QpToQpEx(p.a.qp));
  const auto build = [&](std::uint64_t value) {
    ibv_wr_start(qp);
    qp->wr_flags = 0;
    ibv_wr_rdma_write(qp, p.b.mr->rkey, p.b.Sge(0).addr);
    ibv_wr_set_inline_data(qp, &value, sizeof value);
    qp->wr_id = value;
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_atomic_fetch_add(qp, p.b.mr->rkey, p.b.Sge(0).addr, 100);
    ibv_wr_set_sge(qp, p.a.mr->lkey, p.a.Sge(0).addr, 8);
  };
  build(1);
  ibv_wr_abort(qp);
  build(2);
  ibv_wr_local_inv(qp, 0);
  EXPECT_EQ(ibv_wr_complete(qp), EOPNOTSUPP);
  build(3);
  EXPECT_EQ(ibv_wr_complete(qp), 0);
  EXPECT_EQ(p.a.Next().wr_id, 3);
  EXPECT_EQ(p.b.word(), 103);
}

TEST(CqTest, IsPolledTheExtendedWay) {
  Pair p(kIb);
  ibv_cq_init_attr_ex options{.cqe = 4, .wc_flags = IBV_WC_STANDARD_FLAGS};
  ibv_cq_ex* cq = Made(ibv_create_cq_ex(p.b.context, &options));
  p.b.cq = ibv_cq_ex_to_cq(cq);
  p.b.MakeQp(IBV_QPT_RC);
  p.Connect();
  ibv_poll_cq_attr attributes{};
  EXPECT_EQ(ibv_start_poll(cq, &attributes), ENOENT);
  for (const std::uint32_t id : {1U, 2U}) {
    p.b.Receive({}, id);
    p.a.Run(p.a.To(p.b, IBV_WR_RDMA_WRITE_WITH_IMM, id));
  }
  ASSERT_EQ(ibv_start_poll(cq, &attributes), 0);
  EXPECT_EQ(std::tuple(cq->wr_id, ibv_wc_read_opcode(cq), ibv_wc_read_imm_data(cq)),
            std::tuple(1, IBV_WC_RECV_RDMA_WITH_IMM, 0xfeed));
  EXPECT_EQ(ibv_next_poll(cq), 0);
  EXPECT_EQ(ibv_wc_read_byte_len(cq), 2);
  EXPECT_EQ(ibv_next_poll(cq), ENOENT);
  ibv_end_poll(cq);
}

TEST(CqTest, AnOverrunBreaksItAndItsQps) {
  Pair p(kIb);
  ASSERT_EQ(ResizeCq(p.b.cq, 2), 0);
  ASSERT_EQ(p.b.cq->cqe, 3);
  p.Connect();
  for (int i = 0; i < 4; ++i) p.b.Receive({p.b.Sge(8)});
  p.a.Post(std::vector(4, p.a.To(p.b, IBV_WR_SEND)));
  p.wire.Settle();
  for (const ibv_event_type type : {IBV_EVENT_CQ_ERR, IBV_EVENT_QP_FATAL}) {
    ibv_async_event event{};
    ASSERT_TRUE(IsReadable(p.b.context->async_fd, kTimeout));
    GetAsyncEvent(p.b.context, &event);
    EXPECT_EQ(event.event_type, type);
  }
  EXPECT_EQ(p.b.state(), IBV_QPS_ERR);
  std::array<ibv_wc, 4> completions{};
  EXPECT_EQ(ibv_poll_cq(p.b.cq, 4, completions.data()), 3);
  EXPECT_EQ(ibv_poll_cq(p.b.cq, 4, completions.data()), -EOVERFLOW);
}

TEST(ChannelTest, IsReadableExactlyWhileAnArmedCqsEventWaits) {
  Pair p(kIb);
  p.Connect();
  fcntl(p.b.channel->fd, F_SETFL, O_NONBLOCK);
  const auto notifies = [&](unsigned flags) {
    p.b.Receive({p.b.Sge(8)});
    Request send = p.a.To(p.b, IBV_WR_SEND);
    send.wr.send_flags |= flags;
    p.a.Run(send);
    return IsReadable(p.b.channel->fd);
  };
  EXPECT_FALSE(notifies(IBV_SEND_SOLICITED));
  ibv_req_notify_cq(p.b.cq, 1);
  EXPECT_FALSE(notifies(0));
  EXPECT_TRUE(notifies(IBV_SEND_SOLICITED));
  EXPECT_EQ(TakeCqEvent(p.b), 0);
  EXPECT_EQ(TakeCqEvent(p.b), EAGAIN);
  EXPECT_FALSE(notifies(IBV_SEND_SOLICITED)) << "arming is good for one";
  ibv_req_notify_cq(p.b.cq, 0);
  EXPECT_TRUE(notifies(0));

  DestroyQp(p.b.qp);
  auto destroyed = std::async(std::launch::async, DestroyCq, p.b.cq);
  while (IsReadable(p.b.channel->fd)) std::this_thread::yield();  // The unread event is dropped.
  EXPECT_EQ(destroyed.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  AckCqEvents(p.b.cq, 1);
  EXPECT_EQ(destroyed.get(), 0);
}

TEST(ChannelTest, AWaiterCanBeCancelled) {
  Pair p(kIb);
  p.Connect();
  const auto wait = [](void* end) -> void* {
    while (TakeCqEvent(*static_cast<End*>(end)) == 0) continue;
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, nullptr, wait, &p.a), 0);
  ibv_req_notify_cq(p.a.cq, 0);
  CompleteSomething(p.a);
  while (IsReadable(p.a.channel->fd)) std::this_thread::yield();
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);

  ibv_req_notify_cq(p.a.cq, 0);
  CompleteSomething(p.a);
  EXPECT_EQ(TakeCqEvent(p.a), 0);
}

TEST(ChannelTest, AWaiterCanBeInterrupted) {
  Pair p(kIb);
  struct sigaction action{};
  action.sa_handler = [](int) {};
  sigaction(SIGUSR1, &action, nullptr);
  std::atomic<int> error = 0;
  std::thread waiter([&] { error = TakeCqEvent(p.a); });
  while (error == 0) {
    pthread_kill(waiter.native_handle(), SIGUSR1);
    std::this_thread::yield();
  }
  waiter.join();
  EXPECT_EQ(error, EINTR);
}

TEST(SrqTest, WarnsAtItsLimitAndOutlastsItsQps) {
  Pair p(kIb);
  ibv_srq_init_attr size{.attr = {.max_wr = 3, .max_sge = 1}};
  ibv_srq* srq = Made(CreateSrq(p.b.pd, &size));
  ibv_qp_init_attr_ex options = p.b.QpOptions(IBV_QPT_RC);
  options.srq = srq;
  p.b.qp = Made(p.b.TryQp(options));
  p.Connect();
  EXPECT_EQ(p.b.Receive({}), EINVAL);
  for (const unsigned id : {0U, 1U, 2U, 3U}) {
    EXPECT_EQ(p.b.Receive({p.b.Sge(8)}, id, srq), id < 3 ? 0 : ENOMEM);
  }
  ibv_srq_attr limit{.srq_limit = 2};
  ASSERT_EQ(ModifySrq(srq, &limit, IBV_SRQ_LIMIT), 0);

  p.a.Run(p.a.To(p.b, IBV_WR_SEND));
  EXPECT_THAT(p.b.Events(), IsEmpty());
  p.a.Run(p.a.To(p.b, IBV_WR_SEND));
  p.b.Move(IBV_QPS_ERR);
  EXPECT_THAT(p.b.Events(),
              ElementsAre(IBV_EVENT_SRQ_LIMIT_REACHED, IBV_EVENT_QP_LAST_WQE_REACHED));
  EXPECT_EQ(p.b.Next().wr_id, 0);
  EXPECT_EQ(p.b.Next().wr_id, 1);
  EXPECT_FALSE(p.b.HasCompletion());
  EXPECT_EQ(DestroySrq(srq), EBUSY);
  DestroyQp(p.b.qp);
  EXPECT_EQ(DestroySrq(srq), 0);
}

ibv_xrcd* OpenDomain(const End& end, int fd, int flags) {
  ibv_xrcd_init_attr options{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
  return ibv_open_xrcd(end.context, &options);
}

ibv_srq* MakeXrcSrq(const End& end, ibv_xrcd* xrcd, ibv_cq* cq) {
  ibv_srq_init_attr_ex options{.attr = {.max_wr = 4, .max_sge = 1},
                               .comp_mask = IBV_SRQ_INIT_ATTR_TM - 1,
                               .srq_type = IBV_SRQT_XRC,
                               .pd = end.pd,
                               .xrcd = xrcd,
                               .cq = cq};
  return Made(verbs_get_ctx(end.context)->create_srq_ex(end.context, &options));
}

TEST(XrcTest, ReachesEverySrqOfTheDomainAndNoOther) {
  const Fd file(memfd_create("domain", 0));
  Pair p(kIb, IBV_QPT_XRC_SEND);
  End other(p.wire, 1, kIb);
  EXPECT_EQ(ErrnoIfNull(OpenDomain(p.b, file.get(), 0)), EAGAIN);
  ibv_xrcd* xrcd = Made(OpenDomain(p.b, file.get(), O_CREAT));
  EXPECT_EQ(ErrnoIfNull(OpenDomain(other, file.get(), O_CREAT | O_EXCL)), EINVAL);
  ibv_xrcd* shared = Made(OpenDomain(other, file.get(), 0));
  p.b.qp = Made(
      p.b.TryQp({.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd}));
  p.Connect();

  const auto send_to = [&](const End& end, ibv_srq* srq, ibv_wr_opcode opcode) {
    Request request = p.a.To(end, opcode);
    ibv_get_srq_num(srq, &request.wr.qp_type.xrc.remote_srqn);
    return p.a.Run(request);
  };
  for (const auto& [end, domain] : {std::pair(&p.b, xrcd), std::pair(&other, shared)}) {
    ibv_srq* srq = MakeXrcSrq(*end, domain, end->cq);
    end->Receive({end->Sge(8, 8)}, 5, srq);
    EXPECT_EQ(send_to(*end, srq, IBV_WR_SEND), IBV_WC_SUCCESS);
    EXPECT_EQ(end->Next().qp_num, p.b.qp->qp_num);
    EXPECT_EQ(send_to(*end, srq, IBV_WR_ATOMIC_FETCH_AND_ADD), IBV_WC_SUCCESS);
    EXPECT_EQ(end->word(), 1);
    EXPECT_EQ(ibv_close_xrcd(domain), EBUSY);
  }

  // The receiving QP lasts as long as any handle.
  ibv_qp_open_attr open{IBV_QP_OPEN_ATTR_RESERVED - 1, p.b.qp->qp_num, shared, nullptr,
                        IBV_QPT_XRC_RECV};
  other.qp = Made(ibv_open_qp(other.context, &open));
  ASSERT_EQ(DestroyQp(p.b.qp), 0);
  ibv_srq* foreign = MakeXrcSrq(other, Made(OpenDomain(other, -1, O_CREAT)), other.cq);
  EXPECT_EQ(send_to(other, foreign, IBV_WR_SEND), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_EQ(other.state(), IBV_QPS_ERR);
  EXPECT_THAT(other.Events(), ElementsAre(IBV_EVENT_QP_REQ_ERR));
}

TEST(XrcTest, IsOfferedOnlyWhereThePortHasIt) {
  for (const bool option : {true, false}) {
    Pair p(kIb, IBV_QPT_RC, {{.xrc = option}});
    const Provider provider = p.wire.driver(0).provider();
    EXPECT_EQ(provider.Query<XrcVerbs>({"mixed0", 2}).has_value(), option);
    EXPECT_FALSE(provider.Query<XrcVerbs>({"iwarp0", 1}));
    EXPECT_EQ(ErrnoIfNull(OpenDomain(p.a, -1, O_CREAT)), option ? 0 : EOPNOTSUPP);
    EXPECT_EQ(
        ErrnoIfNull(provider.Query<BaseVerbs>({"none", 1})->open_device(provider.self, "none")),
        ENODEV);
  }
}

}  // namespace
}  // namespace portcap::fabric::verbs
