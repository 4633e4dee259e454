// The verbs conformance suite: `suite ADDRESS [PREFIX]` prints one line for each case, with what it
// saw on the port that has that address. It judges nothing. The cases here are those about objects,
// states and queues.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <utility>

#include "portcap/base/blocking_io.h"
#include "portcap/base/text.h"
#include "portcap/tests/conformance/bench.h"

namespace portcap::conformance {
namespace {

using enum Scope;

constexpr int kTooMany = 1 << 30;
constexpr std::array kStates{IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR,
                             IBV_QPS_RTS,   IBV_QPS_SQD,  IBV_QPS_ERR};

// Named by their bits in a mask. Empty for those that are not tried.
constexpr auto kAttributes = std::to_array<std::string_view>(
    {"",   "cur_state", "sqd_notify", "access",         "pkey",      "port",   "qkey",
     "av", "mtu",       "timeout",    "retry",          "rnr_retry", "rq_psn", "rd_atomic",
     "",   "rnr_timer", "sq_psn",     "dest_rd_atomic", "",          "cap",    "dest_qpn"});

Work Send(Bench& t, unsigned flags = IBV_SEND_SIGNALED) {
  return {IBV_WR_SEND, {t.a.At()}, {}, flags};
}

void TryQp(Bench& t, std::string_view what,
           const std::function<void(ibv_qp_init_attr_ex&)>& change) {
  ibv_qp_init_attr_ex wanted = t.a.QpRequest();
  change(wanted);
  t.NoteMade(what, ibv_create_qp_ex(t.site.context, &wanted), ibv_destroy_qp);
}

template <typename T>
void TryDestroy(Bench& t, std::string_view what, Owned<T>& object, int (*destroy)(T*)) {
  const int error = destroy(object.get());
  if (error == 0) std::ignore = object.release();
  t.NoteCall(what, error);
}

void AddObjects(Cases& cases) {
  cases.Add("create/qp-too-large", kAll, [](Bench& t) {
    t.a.Create();
    TryQp(t, "sends", [](auto& qp) { qp.cap.max_send_wr = kTooMany; });
    TryQp(t, "receives", [](auto& qp) { qp.cap.max_recv_wr = kTooMany; });
    TryQp(t, "SGEs", [](auto& qp) { qp.cap.max_send_sge = kTooMany; });
    TryQp(t, "inline", [](auto& qp) { qp.cap.max_inline_data = kTooMany; });
  });
  cases.Add("create/qp-types", kAll, [](Bench& t) {
    t.a.Create();
    TryQp(t, "UD", [](auto& qp) { qp.qp_type = IBV_QPT_UD; });
    TryQp(t, "UC", [](auto& qp) { qp.qp_type = IBV_QPT_UC; });
    TryQp(t, "raw", [](auto& qp) { qp.qp_type = IBV_QPT_RAW_PACKET; });
  });
  cases.Add("create/cq", kAll, [](Bench& t) {
    ibv_context* context = t.site.context;
    for (const int entries : {0, 1, kTooMany}) {
      t.NoteMade(fmt::format("{} entries", entries),
                 ibv_create_cq(context, entries, nullptr, nullptr, 0), ibv_destroy_cq);
    }
    t.NoteMade("bad vector", ibv_create_cq(context, 1, nullptr, nullptr, context->num_comp_vectors),
               ibv_destroy_cq);
  });
  cases.Add("create/srq", kAll, [](Bench& t) {
    for (const std::uint32_t entries : {0, 1, kTooMany}) {
      ibv_srq_init_attr wanted{.attr = {.max_wr = entries, .max_sge = 1}};
      t.NoteMade(fmt::format("{} entries", entries), ibv_create_srq(t.a.pd.get(), &wanted),
                 ibv_destroy_srq);
    }
  });
  cases.Add("create/mr", kAll, [](Bench& t) {
    const auto attempt = [&](std::string_view what, void* memory, int access) {
      t.NoteMade(what, ibv_reg_mr(t.a.pd.get(), memory, 1, access), ibv_dereg_mr);
    };
    attempt("remote write alone", t.a.scratch.data(), IBV_ACCESS_REMOTE_WRITE);
    attempt("atomic alone", t.a.scratch.data(), IBV_ACCESS_REMOTE_ATOMIC);
    attempt("remote read alone", t.a.scratch.data(), IBV_ACCESS_REMOTE_READ);
    void* page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    attempt("read-only page", page, 0);
    attempt("read-only page to write", page, IBV_ACCESS_LOCAL_WRITE);
    munmap(page, 1);
    attempt("unmapped", nullptr, 0);
  });
  cases.Add("create/memory-window", kAll, [](Bench& t) {
    t.NoteMade("type 1", ibv_alloc_mw(t.a.pd.get(), IBV_MW_TYPE_1), ibv_dealloc_mw);
  });
  cases.Add("create/ah", kIbTransport, [](Bench& t) {
    const auto attempt = [&](std::string_view what, auto change) {
      ibv_ah_attr path = t.site.self;
      change(path);
      t.NoteMade(what, ibv_create_ah(t.a.pd.get(), &path), ibv_destroy_ah);
    };
    attempt("no GRH", [](ibv_ah_attr& path) { path.is_global = 0; });
    attempt("bad port", [](ibv_ah_attr& path) { path.port_num = 9; });
  });
  cases.Add("destroy/in-use", kAll, [](Bench& t) {
    t.a.shares_receives = true;
    t.a.Create();
    TryDestroy(t, "PD", t.a.pd, ibv_dealloc_pd);
    TryDestroy(t, "channel", t.a.channel, ibv_destroy_comp_channel);
    TryDestroy(t, "CQ", t.a.cq, ibv_destroy_cq);
    TryDestroy(t, "SRQ", t.a.srq, ibv_destroy_srq);
    TryDestroy(t, "QP", t.a.qp, ibv_destroy_qp);
    TryDestroy(t, "then SRQ", t.a.srq, ibv_destroy_srq);
    TryDestroy(t, "then CQ", t.a.cq, ibv_destroy_cq);
  });
}

void TryMoves(Bench& t, ibv_qp_type type) {
  t.a.type = type;
  t.a.Create();
  for (const ibv_qp_state from : kStates) {
    std::string reached;
    for (const ibv_qp_state to : kStates) {
      t.a.ResetAndRaise(from);
      if (t.a.Move(to) == 0) reached += fmt::format(" {}", StateName(to));
    }
    t.Note("{} to{}", StateName(from), reached);
  }
  t.aftermath_matters = false;
}

// Notes the attributes that a move can do without, and those that it takes besides.
void TryMasks(Bench& t, ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
  t.a.type = type;
  t.a.attributes.cur_qp_state = from;
  t.a.Create();
  for (std::size_t bit = 0; bit < kAttributes.size(); ++bit) {
    if (kAttributes.at(bit).empty()) continue;
    t.a.ResetAndRaise(from);
    const int usual = t.a.MaskFor(to);
    const int mask = usual ^ (1 << bit);
    const int error = t.a.Move(to, mask);
    if (error != EINVAL)
      t.Note("{}{} {}", mask > usual ? '+' : '-', kAttributes.at(bit), ErrnoName(error));
  }
  t.Note("others EINVAL");
  t.aftermath_matters = false;
}

void TryBadValues(Bench& t) {
  t.a.Create();
  const auto attempt = [&](std::string_view what, ibv_qp_state to, auto& field, int value) {
    t.a.ResetAndRaise(static_cast<ibv_qp_state>(to - 1));
    const auto good =
        std::exchange(field, static_cast<std::remove_reference_t<decltype(field)>>(value));
    t.NoteCall(what, t.a.Move(to));
    field = good;
  };
  ibv_qp_attr& attributes = t.a.attributes;
  attempt("port", IBV_QPS_INIT, attributes.port_num, 9);
  attempt("pkey index", IBV_QPS_INIT, attributes.pkey_index, 999);
  attempt("GID index", IBV_QPS_RTR, attributes.ah_attr.grh.sgid_index, 15);
  attempt("MTU", IBV_QPS_RTR, attributes.path_mtu, IBV_MTU_4096 + 1);
  attempt("incoming reads", IBV_QPS_RTR, attributes.max_dest_rd_atomic, 255);
  attempt("outgoing reads", IBV_QPS_RTS, attributes.max_rd_atomic, 255);
  attempt("timeout", IBV_QPS_RTS, attributes.timeout, 32);
}

void AddStateMachine(Cases& cases) {
  for (const auto& [name, type] : {std::pair("rc", IBV_QPT_RC), std::pair("ud", IBV_QPT_UD)}) {
    cases.Add(fmt::format("state/{}-moves", name), kIbTransport,
              std::bind(TryMoves, std::placeholders::_1, type));
    for (const auto& [from, to] :
         {std::pair(IBV_QPS_RESET, IBV_QPS_INIT), std::pair(IBV_QPS_INIT, IBV_QPS_RTR),
          std::pair(IBV_QPS_RTR, IBV_QPS_RTS), std::pair(IBV_QPS_RTS, IBV_QPS_RTS)}) {
      cases.Add(fmt::format("state/{}-mask-{}-{}", name, StateName(from), StateName(to)),
                kIbTransport, std::bind(TryMasks, std::placeholders::_1, type, from, to));
    }
  }
  cases.Add("state/bad-values", kIbTransport, TryBadValues);
  cases.Add("state/query", kIbTransport, [](Bench& t) {
    t.Connect();
    const ibv_qp_attr now = t.a.Query();
    t.Note(
        "MTU {}, PSNs {:#x} {:#x}, reads {} {}, timeout {}, retries {} {}, RNR timer {}, peer {}",
        int{now.path_mtu}, now.sq_psn, now.rq_psn, now.max_rd_atomic, now.max_dest_rd_atomic,
        now.timeout, now.retry_cnt, now.rnr_retry, now.min_rnr_timer,
        now.dest_qp_num == t.b.qp->qp_num);
  });
  cases.Add("state/reset-and-reuse", kIbTransport, [](Bench& t) {
    t.Connect();
    t.Receive(2);
    t.Run({Send(t)});
    t.Await(t.b);
    t.Raise();
    t.Receive(t.b, {{t.b.At(1000)}});
    t.Run({Send(t)});
  });
  cases.Add("state/drain", kIbTransport, [](Bench& t) {
    t.Connect();
    t.Receive();
    t.a.attributes.en_sqd_async_notify = 1;
    t.NoteCall("SQD", t.a.Move(IBV_QPS_SQD, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
    t.Post(t.a, {Send(t)});
    t.Await(t.a, 1, kGlance);
    t.NoteCall("RTS", t.a.Move(IBV_QPS_RTS));
    t.Run({});
  });
  cases.Add("state/first-message-in-RTR", kIbTransport, [](Bench& t) {
    t.Connect();
    t.b.ResetAndRaise(IBV_QPS_RTR);
    t.Receive();
    t.Run({Send(t)});
  });
}

void AddPosting(Cases& cases) {
  const auto post_both = [](Bench& t) {
    t.Receive(t.a, {{t.a.At()}});
    t.Post(t.a, {Send(t)});
  };
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR}) {
    cases.Add(fmt::format("post/in-{}", StateName(state)), kIbTransport, [=](Bench& t) {
      t.a.Create();
      t.a.ResetAndRaise(state);
      post_both(t);
    });
  }
  cases.Add("post/unconnected", kIwarp, [=](Bench& t) {
    t.a.Create();
    post_both(t);
  });
  cases.Add("post/send-in-ERR", kAll, [](Bench& t) {
    t.Connect();
    Need(t.a.Move(IBV_QPS_ERR), "ERR");
    t.Await(t.a, t.Post(t.a, {Send(t), Send(t, 0)}), kGlance);
    t.aftermath_matters = false;
  });
  cases.Add("post/receive-in-ERR", kAll, [](Bench& t) {
    t.a.Create();
    if (!t.site.iwarp) t.a.ResetAndRaise(IBV_QPS_RTS);
    Need(t.a.Move(IBV_QPS_ERR), "ERR");
    t.Await(t.a, 1, kGlance);
    t.Receive(t.a, {{t.a.At()}});
    t.Await(t.a, 1, kGlance);
  });
  cases.Add("post/too-many-sges", kAll, [](Bench& t) {
    t.Connect();
    const Ranges many(40, t.b.At(0, 1));
    t.Receive(t.b, {{t.b.At()}, many, {t.b.At()}});
    t.Run({Send(t), {IBV_WR_SEND, Ranges(many.size(), t.a.At(0, 1))}, Send(t)});
  });
  // How much a queue holds is the device's choice, so #1 is the first request beyond what it
  // granted.
  for (const bool shared : {false, true}) {
    cases.Add(shared ? "post/full-srq" : "post/full-receive-queue", kAll, [=](Bench& t) {
      t.b.shares_receives = shared;
      t.Connect();
      t.Receive(t.b.capacity.max_recv_wr);
      t.b.last_id = 0;
      t.Receive();
    });
  }
  cases.Add("post/full-send-queue", kAll, [](Bench& t) {
    t.Connect();
    t.a.last_id = 0 - std::uint64_t{t.a.capacity.max_send_wr};
    t.Post(t.a, std::vector(t.a.capacity.max_send_wr + 2,
                            Work{IBV_WR_RDMA_WRITE, {t.a.At()}, t.b.At()}));
    t.aftermath_matters = false;
  });
  cases.Add("post/only-unsignalled", kAll, [](Bench& t) {
    t.Connect();
    const Work write{IBV_WR_RDMA_WRITE, {t.a.At()}, t.b.At(), 0};
    t.Post(t.a, std::vector(t.a.capacity.max_send_wr, write));
    t.Await(t.a, 1, kGlance);
    t.a.last_id = 0;
    t.Note("{} more taken", t.Post(t.a, {write}));
    t.aftermath_matters = false;
  });
}

void NoteCqEvent(Bench& t) {
  if (!IsReadable(t.b.channel->fd)) return t.Note("no CQ event");
  ibv_cq* cq = nullptr;
  void* user = nullptr;
  Need(ibv_get_cq_event(t.b.channel.get(), &cq, &user) == 0 ? 0 : errno, "get CQ event");
  ibv_ack_cq_events(cq, 1);
  t.Note("CQ event{}", cq == t.b.cq.get() && user == &t.b ? "" : " for another CQ");
}

void AddCompletionQueues(Cases& cases) {
  cases.Add("cq/one-event-for-each-arming", kAll, [](Bench& t) {
    t.Connect();
    t.Receive(3);
    t.Run({Send(t, 0)});
    t.NoteCall("arm", ibv_req_notify_cq(t.b.cq.get(), 0));
    NoteCqEvent(t);
    t.Run({Send(t, 0), Send(t, 0)});
    NoteCqEvent(t);
    NoteCqEvent(t);
  });
  cases.Add("cq/solicited", kAll, [](Bench& t) {
    t.Connect();
    t.Receive(2);
    t.NoteCall("arm", ibv_req_notify_cq(t.b.cq.get(), 1));
    t.Run({Send(t, 0)});
    NoteCqEvent(t);
    t.Run({Send(t, IBV_SEND_SOLICITED)});
    NoteCqEvent(t);
  });
  cases.Add("cq/error-counts-as-solicited", kAll, [](Bench& t) {
    t.Connect();
    t.Receive(t.b, {{t.b.At(0, 1)}});
    t.NoteCall("arm", ibv_req_notify_cq(t.b.cq.get(), 1));
    t.Run({Send(t)});
    NoteCqEvent(t);
    t.aftermath_matters = false;
  });
  cases.Add("cq/overrun", kAll, [](Bench& t) {
    t.b.cq_entries = 3;
    t.Connect();
    const auto count = static_cast<std::size_t>(t.b.cq->cqe) + 1;
    t.Receive(count);
    t.Post(t.a, std::vector(count, Send(t, 0)));
    t.AwaitEvent();
    t.aftermath_matters = false;
  });
  cases.Add("cq/resize", kAll, [](Bench& t) {
    t.Connect();
    t.Receive(2);
    t.Run({Send(t, 0), Send(t, 0)});
    t.NoteCall("shrink below its entries", ibv_resize_cq(t.b.cq.get(), 1));
    t.NoteCall("grow", ibv_resize_cq(t.b.cq.get(), 2 * t.b.cq_entries));
  });
  cases.Add("cq/extended", kAll, [](Bench& t) {
    t.b.send_ops = IBV_QP_EX_WITH_SEND;
    t.Connect();
    t.Receive(2);
    t.Run({Send(t), {IBV_WR_SEND, {t.a.At(100, 8)}}});
    ibv_cq_ex* cq = t.b.extended_cq;
    ibv_poll_cq_attr none{};
    Need(ibv_start_poll(cq, &none), "start poll");
    const auto note = [&] {
      t.Note("#{} {}, opcode {}, {} bytes", cq->wr_id, ibv_wc_status_str(cq->status),
             int{ibv_wc_read_opcode(cq)}, ibv_wc_read_byte_len(cq));
    };
    note();
    t.NoteCall("next", ibv_next_poll(cq));
    note();
    ibv_end_poll(cq);
    t.NoteCall("start again", ibv_start_poll(cq, &none));
  });
}

void AddSharedQueues(Cases& cases) {
  const auto add = [&](std::string name, void (*run)(Bench&)) {
    cases.Add(std::move(name), kAll, [run](Bench& t) {
      t.b.shares_receives = true;
      t.Connect();
      t.Receive(3);
      run(t);
    });
  };
  add("srq/receives-in-order", [](Bench& t) { t.Run({Send(t), Send(t)}); });
  add("srq/limit", [](Bench& t) {
    ibv_srq_attr attributes{.srq_limit = 2};
    t.NoteCall("arm", ibv_modify_srq(t.b.srq.get(), &attributes, IBV_SRQ_LIMIT));
    for (int i = 0; i < 3; ++i) {
      t.Run({Send(t, 0)});
      t.AwaitEvent({});
    }
    const int error = ibv_query_srq(t.b.srq.get(), &attributes);
    t.Note("limit {}", error == 0 ? std::to_string(attributes.srq_limit) : ErrnoName(error));
  });
  add("srq/limit-too-high", [](Bench& t) {
    ibv_srq_attr attributes{.srq_limit = 1000};
    t.NoteCall("arm", ibv_modify_srq(t.b.srq.get(), &attributes, IBV_SRQ_LIMIT));
  });
  add("srq/is-not-flushed", [](Bench& t) {
    Need(t.b.Move(IBV_QPS_ERR), "ERR");
    if (t.site.iwarp) t.AwaitFailure(t.a);
    t.Await(t.b, 1, kGlance);
  });
  // siw's library crashes at this.
  cases.Add("srq/post-to-the-qp", kIbTransport, [](Bench& t) {
    t.b.shares_receives = true;
    t.Connect();
    ibv_recv_wr request{};
    ibv_recv_wr* bad = nullptr;
    t.NoteCall("post", ibv_post_recv(t.b.qp.get(), &request, &bad));
  });
}

std::string Observe(const Site& site, const Case& one) {
  constexpr unsigned kHungSeconds = 30;
  alarm(kHungSeconds);  // For a verb that never returns.
  Bench bench(site);
  try {
    one.run(bench);
    if (bench.aftermath_matters) bench.NoteAftermath();
  } catch (const std::exception& failure) {
    bench.Note("stopped at {}", failure.what());
  }
  return bench.notes().empty() ? "nothing" : Join(bench.notes(), "; ");
}

void RunAll(const Site& site, std::string_view prefix) {
  Cases cases;
  for (const auto add : {AddObjects, AddStateMachine, AddPosting, AddCompletionQueues,
                         AddSharedQueues, AddTransferCases, AddKeyCases}) {
    add(cases);
  }
  for (const Case& one : cases.all()) {
    if (one.scope == (site.iwarp ? kIbTransport : kIwarp) || !one.name.starts_with(prefix))
      continue;
    fmt::print("{}: {}\n", one.name, Observe(site, one));
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace portcap::conformance

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::fputs("usage: suite LOCAL_ADDRESS [CASE_PREFIX]\n", stderr);
    return 2;
  }
  portcap::conformance::RunAll(portcap::conformance::Site(argv[1]), argc == 3 ? argv[2] : "");
} catch (const std::exception& failure) {
  std::fprintf(stderr, "cannot test %s: %s. `portcap ports` lists the ports.\n", argv[1],
               failure.what());
  return 1;
}
