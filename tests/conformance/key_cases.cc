// The cases about memory windows, invalidation, registering again, and objects' handles.

#include "portcap/tests/conformance/bench.h"

namespace portcap::conformance {
namespace {

using enum Scope;

// A window of b's, on 64 bytes of a region that has no remote access of its own.
class Window {
 public:
  Window(Bench& t, ibv_mw_type type,
         int region_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)
      : t_(t), window_(Own(ibv_alloc_mw(t.b.pd.get(), type), ibv_dealloc_mw, "allocate window")) {
    t.Connect();
    t.b.WithAccess(region_access);
    range = t.b.At(100);
    range.rkey = ibv_inc_rkey(window_->rkey);
    ibv_mw_bind bind{
        ++t.b.last_id,
        IBV_SEND_SIGNALED,
        {t.b.regions.back().get(), range.address, range.length, IBV_ACCESS_REMOTE_WRITE}};
    if (type == IBV_MW_TYPE_1) {
      Need(ibv_bind_mw(t.b.qp.get(), window_.get(), &bind), "bind");
    } else {
      t.Post(t.b, {{.opcode = IBV_WR_BIND_MW,
                    .key = range.rkey,
                    .window = window_.get(),
                    .binding = bind.bind_info}});
    }
    t.Await(t.b);
  }

  Work Write() const { return {IBV_WR_RDMA_WRITE, {t_.a.At()}, range}; }

  Range range{};

 private:
  Bench& t_;
  Owned<ibv_mw> window_;
};

void AddWindows(Cases& cases) {
  for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
    const auto name = [&](std::string_view rest) {
      return fmt::format("window{}/{}", +type, rest);
    };
    cases.Add(name("write"), kIbTransport, [=](Bench& t) {
      const Window window(t, type);
      t.Run({window.Write()});
    });
    cases.Add(name("overrun"), kIbTransport, [=](Bench& t) {
      Window window(t, type);
      ++window.range.address;
      t.Run({window.Write()});
    });
    cases.Add(name("region-forbids"), kIbTransport, [=](Bench& t) {
      const Window window(t, type, IBV_ACCESS_LOCAL_WRITE);
      t.AwaitFailure(t.b);
    });
  }
  cases.Add("window2/local-invalidate", kIbTransport, [](Bench& t) {
    const Window window(t, IBV_MW_TYPE_2);
    t.Await(t.b, t.Post(t.b, {{.opcode = IBV_WR_LOCAL_INV, .key = window.range.rkey}}));
    t.Run({window.Write()});
  });
  cases.Add("window2/remote-invalidate", kIbTransport, [](Bench& t) {
    const Window window(t, IBV_MW_TYPE_2);
    t.Receive();
    t.Run({{.opcode = IBV_WR_SEND_WITH_INV, .local = {t.a.At(200, 8)}, .key = window.range.rkey}});
    t.Run({window.Write()});
  });
}

void AddRegisteringAgain(Cases& cases) {
  cases.Add("rereg/access", kIbTransport, [](Bench& t) {
    t.Connect();
    Range target = t.b.WithAccess(IBV_ACCESS_LOCAL_WRITE);
    ibv_mr* region = t.b.regions.back().get();
    t.Note("gives {}",
           ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, kAllAccess));
    target.rkey = region->rkey;
    t.Run({{IBV_WR_RDMA_WRITE, {t.a.At()}, target}});
  });
  cases.Add("rereg/bad-flags", kIbTransport, [](Bench& t) {
    t.a.Create();
    t.aftermath_matters = false;
    t.Note("gives {}", ibv_rereg_mr(t.a.regions.back().get(), 1 << 20, nullptr, nullptr, 0, 0));
  });
}

void AddHandles(Cases& cases) {
  cases.Add("handle/invalid", kAll, [](Bench& t) {
    constexpr std::uint32_t kSpoiler = 1 << 24;
    t.a.Create();
    t.aftermath_matters = false;
    const auto spoilt = [&](auto* object, std::string_view call, const auto& make_call) {
      object->handle ^= kSpoiler;
      t.NoteCall(call, make_call(object));
      object->handle ^= kSpoiler;
    };
    spoilt(t.a.pd.get(), "deallocate PD", ibv_dealloc_pd);
    spoilt(t.a.regions.back().get(), "deregister", ibv_dereg_mr);
    spoilt(t.a.cq.get(), "destroy CQ", ibv_destroy_cq);
    spoilt(t.a.qp.get(), "modify QP",
           [&](ibv_qp*) { return t.a.Move(IBV_QPS_RESET, IBV_QP_STATE); });
    spoilt(t.a.pd.get(), "register", [&](ibv_pd* pd) {
      return ibv_reg_mr(pd, t.a.scratch.data(), 1, 0) == nullptr ? errno : 0;
    });
  });
}

}  // namespace

void AddKeyCases(Cases& cases) {
  for (const auto add : {AddWindows, AddRegisteringAgain, AddHandles}) add(cases);
}

}  // namespace portcap::conformance
