#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "portcap/fabric/verbs/test_end.h"

namespace portcap::fabric::verbs {
namespace {

using Request = End::Request;

TEST(MemoryTest, RefusesWhatIsUnmappedBeforeOrAfterRegistration) {
  constexpr std::size_t kPages = 1 << 16;
  Pair p(kIb);
  p.Connect();
  auto* pages = static_cast<char*>(
      mmap(nullptr, 3 * kPages, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT_EQ(ErrnoIfNull(RegMr(p.b.pd, pages, 8, IBV_ACCESS_REMOTE_WRITE)), EINVAL);
  EXPECT_EQ(ErrnoIfNull(RegMr(p.b.pd, nullptr, 8, kAllAccess)), EFAULT);
  Request write = p.a.To(p.b, IBV_WR_RDMA_WRITE);
  write.wr.wr.rdma = {0, Made(RegMrIova(p.b.pd, pages + kPages, kPages, 0, kAllAccess))->rkey};
  p.a.memory[0] = 'x';
  EXPECT_EQ(p.a.Run(write), IBV_WC_SUCCESS);
  EXPECT_EQ(pages[kPages], 'x');

  munmap(pages + kPages, kPages);
  EXPECT_EQ(ErrnoIfNull(RegMr(p.b.pd, pages, 3 * kPages, kAllAccess)), EFAULT);
  EXPECT_EQ(p.a.Run(write), IBV_WC_REM_ACCESS_ERR);
  munmap(pages, 3 * kPages);
}

TEST(MemoryTest, IsRegisteredAgainWithOtherPagesAccessOrDomain) {
  Pair p(kIb);
  p.Connect();
  p.a.Fill(1);
  ibv_mr* mr = p.b.mr = Made(RegMr(p.b.pd, &p, 8, 0));
  ASSERT_EQ(ReregMr(mr, IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS, nullptr,
                    p.b.memory.data(), 64, kAllAccess),
            0);
  EXPECT_EQ(ReregMr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, nullptr, 8, 0),
            IBV_REREG_MR_ERR_INPUT);
  EXPECT_EQ(ReregMr(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, IBV_ACCESS_REMOTE_WRITE),
            IBV_REREG_MR_ERR_CMD);
  EXPECT_EQ(ReregMr(mr, IBV_REREG_MR_CHANGE_PD, p.a.pd, nullptr, 0, 0), IBV_REREG_MR_ERR_CMD);
  EXPECT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_RDMA_WRITE, 64)), IBV_WC_SUCCESS);
  EXPECT_TRUE(Agree(p.a, p.b, 64));

  ibv_pd* other = Made(AllocPd(p.b.context));
  ASSERT_EQ(ReregMr(mr, IBV_REREG_MR_CHANGE_PD, other, nullptr, 0, 0), 0);
  EXPECT_EQ(DeallocPd(other), EBUSY);
  EXPECT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_RDMA_WRITE)), IBV_WC_REM_ACCESS_ERR);
}

// b has a window, and a region that only a window can open to a.
struct WindowPair : Pair {
  WindowPair(const Place& place, ibv_mw_type type) : Pair(place) {
    Connect();
    b.Fill(1);
    info.mr = b.Register(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    window = Made(ibv_alloc_mw(b.pd, type));
  }

  ibv_wc_status Bind() {
    if (window->type == IBV_MW_TYPE_1) {
      ibv_mw_bind bind{.send_flags = IBV_SEND_SIGNALED, .bind_info = info};
      EXPECT_EQ(ibv_bind_mw(b.qp, window, &bind), 0);
      return b.Next().status;
    }
    const ibv_wc_status status = b.Run(b.Binding(window, info));
    window->rkey = ibv_inc_rkey(window->rkey);
    return status;
  }

  ibv_wc_status Read(std::uint32_t rkey, std::uint64_t address, std::uint32_t length = 64) {
    Request read = a.To(b, IBV_WR_RDMA_READ, length);
    read.wr.wr.rdma = {address, rkey};
    return a.Run(read);
  }

  ibv_mw_bind_info info{nullptr, b.Sge(0, 100).addr, 64, IBV_ACCESS_REMOTE_READ};
  ibv_mw* window = nullptr;
};

TEST(WindowTest, OpensOnlyItsPartAndOnlyToItsLatestKey) {
  for (const Place& place : {kIb, kIwarp}) {
    for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
      for (const int mistake : {0, 1, 2}) {
        WindowPair p(place, type);
        const std::uint32_t old_key = p.window->rkey;
        ASSERT_EQ(p.Bind(), IBV_WC_SUCCESS);
        ASSERT_EQ(p.Read(p.window->rkey, p.info.addr), IBV_WC_SUCCESS);
        EXPECT_TRUE(Agree(p.a, p.b, 64, 100));
        EXPECT_EQ(DeregMr(p.info.mr), EBUSY);
        const std::array keys{old_key, p.info.mr->rkey, p.window->rkey};
        EXPECT_EQ(p.Read(keys.at(mistake), p.info.addr + (mistake == 2 ? 1 : 0)),
                  IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(ibv_dealloc_mw(p.window), 0);
        EXPECT_EQ(DeregMr(p.info.mr), 0);
      }
    }
  }
}

TEST(WindowTest, ChecksEachBind) {
  using P = WindowPair;
  const std::pair<std::string_view, std::function<void(P&)>> cases[] = {
      {"the region allows no windows", [](P& p) { p.info.mr = p.b.mr; }},
      {"it reaches past the region", [](P& p) { p.info.length = End::kSize; }},
      {"it is empty", [](P& p) { p.info.length = 0; }},
      {"it is bound already", [](P& p) { p.Bind(); }},
      {"it is of another PD",
       [](P& p) { p.window = ibv_alloc_mw(AllocPd(p.b.context), IBV_MW_TYPE_2); }},
      {"it would write a read-only region", [](P& p) {
         p.info.mr = p.b.Register(IBV_ACCESS_MW_BIND);
         p.info.mw_access_flags = IBV_ACCESS_REMOTE_WRITE;
       }}};
  for (const auto& [mistake, spoil] : cases) {
    WindowPair p(kIb, IBV_MW_TYPE_2);
    spoil(p);
    EXPECT_EQ(p.Bind(), IBV_WC_MW_BIND_ERR) << mistake;
  }
  WindowPair p(kIb, IBV_MW_TYPE_1);
  EXPECT_EQ(p.b.Post(p.b.Binding(p.window, p.info)), EINVAL) << "only ibv_bind_mw binds type 1";
}

TEST(WindowTest, OfType2CanStartAtZeroAndServesOnlyItsQp) {
  WindowPair p(kIb, IBV_MW_TYPE_2);
  p.info.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
  p.Bind();
  EXPECT_EQ(p.Read(p.window->rkey, 0), IBV_WC_SUCCESS);
  p.a.MakeQp(IBV_QPT_RC);
  p.b.MakeQp(IBV_QPT_RC);
  p.Connect();
  EXPECT_EQ(p.Read(p.window->rkey, 0), IBV_WC_REM_ACCESS_ERR);
}

TEST(WindowTest, OfType2IsInvalidatedByEitherSide) {
  for (const Place& place : {kIb, kIwarp}) {
    for (const ibv_wr_opcode opcode : {IBV_WR_LOCAL_INV, IBV_WR_SEND_WITH_INV}) {
      WindowPair p(place, IBV_MW_TYPE_2);
      p.Bind();
      End& by = opcode == IBV_WR_LOCAL_INV ? p.b : p.a;
      Request request = by.To(p.b, opcode, 3000);
      request.wr.invalidate_rkey = p.window->rkey;
      if (&by == &p.a) p.b.Receive({p.b.Sge(3000)});
      ASSERT_EQ(by.Run(request), IBV_WC_SUCCESS);
      if (&by == &p.a) {
        const ibv_wc wc = p.b.Next();
        EXPECT_EQ(std::tuple(wc.wc_flags, wc.invalidated_rkey),
                  std::tuple(IBV_WC_WITH_INV, p.window->rkey));
      }
      EXPECT_EQ(DeregMr(p.info.mr), 0);
      EXPECT_EQ(p.Read(p.window->rkey, p.info.addr), IBV_WC_REM_ACCESS_ERR);
    }
  }
}

TEST(WindowTest, NothingElseCanBeInvalidated) {
  WindowPair p(kIb, IBV_MW_TYPE_1);
  p.Bind();
  Request send = p.a.To(p.b, IBV_WR_SEND_WITH_INV);
  send.wr.invalidate_rkey = p.window->rkey;
  p.b.Receive({p.b.Sge(8)});
  EXPECT_EQ(p.a.Run(send), IBV_WC_REM_INV_REQ_ERR);

  Pair q(kIb);
  q.Connect();
  Request local = q.a.To(q.b, IBV_WR_LOCAL_INV);
  local.wr.invalidate_rkey = q.a.mr->rkey;
  EXPECT_EQ(q.a.Run(local), IBV_WC_LOC_QP_OP_ERR);
}

}  // namespace
}  // namespace portcap::fabric::verbs
