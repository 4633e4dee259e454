// The cases that move data, or fail to.

#include <endian.h>
#include <netinet/ip.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "portcap/tests/conformance/bench.h"

namespace portcap::conformance {
namespace {

using enum Scope;

constexpr unsigned kSignalledInline = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
constexpr std::uint32_t kWord = sizeof(std::uint64_t);
constexpr std::uint32_t kKeyIndexBit = 1U << 20;  // Flipping it gives a key that nothing has.

struct Operation {
  std::string_view name;
  ibv_wr_opcode opcode;
  int remote_access = 0;
  Scope scope = kAll;
};

constexpr Operation kSend{"send", IBV_WR_SEND};
constexpr Operation kWrite{"write", IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE};
constexpr Operation kRead{"read", IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ};
constexpr Operation kIbRead{"read", IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ, kIbTransport};
constexpr Operation kAdd{"atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC,
                         kIbTransport};

// Adds a case for each operation: a sound request, as `change` leaves it.
void AddVariant(Cases& cases, std::initializer_list<Operation> operations, std::string_view variant,
                void (*change)(Bench&, Work&, const Operation&)) {
  for (const Operation& operation : operations) {
    cases.Add(fmt::format("{}/{}", operation.name, variant), operation.scope, [=](Bench& t) {
      t.Connect();
      const std::uint32_t length = operation.opcode == kAdd.opcode ? kWord : kLength;
      Work work{operation.opcode, {t.a.At(16, length)}, t.b.At(32, length)};
      change(t, work, operation);
      if (operation.opcode == IBV_WR_SEND) t.Receive(t.b, {{t.b.At(32, 8000)}});
      t.Run({work});
    });
  }
}

void AddSoundRequests(Cases& cases) {
  const auto all = {kSend, kWrite, kRead};
  AddVariant(cases, all, "plain", [](Bench&, Work&, auto&) {});
  AddVariant(cases, all, "empty", [](Bench&, Work& work, auto&) { work.local = {}; });
  AddVariant(cases, all, "unsignalled", [](Bench&, Work& work, auto&) { work.flags = 0; });
  AddVariant(cases, all, "several-sges", [](Bench& t, Work& work, auto&) {
    work.local = {t.a.At(5000, 10), t.a.At(100, 3000), t.a.At(4000, 7)};
  });
  AddVariant(cases, {kWrite, kRead}, "empty-with-bad-rkey", [](Bench&, Work& work, auto&) {
    work.local = {};
    work.remote = {};
  });
  AddVariant(cases, {kSend, kWrite, kIbRead}, "inline", [](Bench&, Work& work, auto&) {
    work.flags = kSignalledInline;
    work.local[0].lkey = 0;
  });
  AddVariant(cases, {kSend}, "inline-too-long", [](Bench& t, Work& work, auto&) {
    work = {IBV_WR_SEND, {t.a.At(0, 4000)}, {}, kSignalledInline};
  });
  AddVariant(cases, {kSend}, "immediate",
             [](Bench&, Work& work, auto&) { work.opcode = IBV_WR_SEND_WITH_IMM; });
  AddVariant(cases, {kWrite}, "immediate", [](Bench& t, Work& work, auto&) {
    work.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    t.Receive();
  });
  for (const Operation& operation : all) {
    cases.Add(fmt::format("{}/large", operation.name), kAll, [=](Bench& t) {
      constexpr std::uint32_t kLarge = 600011;
      t.a.memory_size = t.b.memory_size = kLarge + 1;
      t.Connect();
      t.Receive(t.b, {{t.b.At(1, kLarge)}});
      t.Run({{operation.opcode, {t.a.At(0, kLarge)}, t.b.At(1, kLarge)}});
    });
  }
}

void AddBadRequests(Cases& cases) {
  const auto local = {kSend, kRead};
  AddVariant(cases, local, "bad-lkey",
             [](Bench&, Work& work, auto&) { work.local[0].lkey ^= kKeyIndexBit; });
  AddVariant(cases, local, "local-overrun",
             [](Bench& t, Work& work, auto&) { work.local = {t.a.At(t.a.memory_size - 1)}; });
  AddVariant(cases, local, "lkey-of-another-pd",
             [](Bench& t, Work& work, auto&) { work.local = {t.b.At(1000)}; });
  AddVariant(cases, local, "read-only-local",
             [](Bench& t, Work& work, auto&) { work.local = {t.a.WithAccess(0)}; });
  AddVariant(cases, {kRead}, "sink-without-remote-write", [](Bench& t, Work& work, auto&) {
    work.local = {t.a.WithAccess(IBV_ACCESS_LOCAL_WRITE)};
  });

  const auto remote = {kWrite, kRead, kAdd};
  AddVariant(cases, remote, "bad-rkey",
             [](Bench&, Work& work, auto&) { work.remote.rkey ^= kKeyIndexBit; });
  AddVariant(cases, remote, "region-forbids", [](Bench& t, Work& work, auto& operation) {
    work.remote = t.b.WithAccess(kAllAccess & ~operation.remote_access);
  });
  AddVariant(cases, {kWrite, kRead}, "remote-overrun", [](Bench& t, Work& work, auto&) {
    work.remote = t.b.At(t.b.memory_size - kLength + 1);
  });
  AddVariant(cases, {kWrite}, "rkey-of-another-pd",
             [](Bench& t, Work& work, auto&) { work.remote = t.a.At(1000); });
  AddVariant(cases, {kWrite}, "deregistered", [](Bench& t, Work& work, auto&) {
    work.remote = t.b.WithAccess(kAllAccess);
    t.b.regions.pop_back();
  });
  AddVariant(cases, {kAdd}, "misaligned",
             [](Bench&, Work& work, auto&) { work.remote.address += 4; });
  cases.Add("write/qp-forbids", kIbTransport, [](Bench& t) {
    t.b.attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ;
    t.Connect();
    t.Run({{IBV_WR_RDMA_WRITE, {t.a.At()}, t.b.At()}});
  });
}

void AddReceives(Cases& cases) {
  const auto add = [&](std::string_view name, Ranges (*ranges)(Side&)) {
    cases.Add(fmt::format("receive/{}", name), kAll, [=](Bench& t) {
      t.Connect();
      t.Receive(t.b, {ranges(t.b), {t.b.At()}});
      t.Run({{IBV_WR_SEND, {t.a.At()}}});
    });
  };
  add("scatter", [](Side& b) { return Ranges{b.At(500, 10), b.At(100, 30), b.At(900, 100)}; });
  add("too-small", [](Side& b) { return Ranges{b.At(0, kLength - 1)}; });
  add("read-only", [](Side& b) { return Ranges{b.WithAccess(0)}; });
  add("bad-lkey", [](Side& b) {
    Range range = b.At();
    range.lkey ^= kKeyIndexBit;
    return Ranges{range};
  });
  cases.Add("receive/none", kAll, [](Bench& t) {
    t.Connect();
    t.Run({{IBV_WR_SEND, {t.a.At()}}});
  });
  cases.Add("receive/late", kIbTransport, [](Bench& t) {
    t.a.attributes.rnr_retry = 7;  // For ever.
    t.b.attributes.min_rnr_timer = 20;
    t.Connect();
    t.Post(t.a, {{IBV_WR_SEND, {t.a.At()}}});
    t.Await(t.a, 1, kGlance);
    t.Receive();
    t.Run({});
  });
}

void TryAtomic(Bench& t, ibv_wr_opcode opcode, std::uint64_t operand) {
  t.Connect();
  std::uint64_t word = 40;
  std::uint64_t fetched = 0;
  std::memcpy(t.b.memory.data(), &word, kWord);
  t.Run({{.opcode = opcode,
          .local = {t.a.At(0, kWord)},
          .remote = t.b.At(),
          .operand = operand,
          .swap = 7}});
  std::memcpy(&word, t.b.memory.data(), kWord);
  std::memcpy(&fetched, t.a.memory.data(), kWord);
  if (t.a.memory != t.a.original) t.Note("fetched {}", fetched);
  t.Note("left {}", word);
  t.aftermath_matters = false;
}

void AddAtomicsAndReadDepths(Cases& cases) {
  cases.Add("atomic/add", kAll, [](Bench& t) { TryAtomic(t, IBV_WR_ATOMIC_FETCH_AND_ADD, 2); });
  cases.Add("atomic/swap", kAll, [](Bench& t) { TryAtomic(t, IBV_WR_ATOMIC_CMP_AND_SWP, 40); });
  cases.Add("atomic/no-swap", kIbTransport,
            [](Bench& t) { TryAtomic(t, IBV_WR_ATOMIC_CMP_AND_SWP, 41); });

  const auto add = [&](std::string name, Scope scope, std::uint8_t outgoing,
                       std::uint8_t incoming) {
    cases.Add(std::move(name), scope, [=](Bench& t) {
      t.a.attributes.max_rd_atomic = outgoing;
      t.b.attributes.max_dest_rd_atomic = incoming;
      t.Connect();
      t.Run({{IBV_WR_RDMA_READ, {t.a.At()}, t.b.At()},
             {IBV_WR_RDMA_READ, {t.a.At(100)}, t.b.At(200)}});
    });
  };
  add("depth/reads-wait-their-turn", kAll, 1, 1);
  add("depth/more-than-the-target-takes", kIbTransport, 4, 1);
  add("depth/target-takes-none", kIbTransport, 1, 0);
  cases.Add("depth/none-allowed", kAll, [](Bench& t) {
    t.a.attributes.max_rd_atomic = t.b.attributes.max_dest_rd_atomic = 0;
    t.Connect();
    t.Post(t.a, {{IBV_WR_RDMA_READ, {t.a.At()}, t.b.At()}});
    t.Await(t.a, 1, kGlance);
    t.aftermath_matters = false;
  });
}

void AddOrdering(Cases& cases) {
  cases.Add("order/fence", kAll, [](Bench& t) {
    t.Connect();
    t.Run({{IBV_WR_RDMA_READ, {t.a.At()}, t.b.At()},
           {IBV_WR_RDMA_WRITE, {t.a.At(100)}, t.b.At(), IBV_SEND_SIGNALED | IBV_SEND_FENCE}});
  });
  cases.Add("order/signal-all", kAll, [](Bench& t) {
    t.a.signals_all = true;
    t.Connect();
    t.Run({{IBV_WR_RDMA_WRITE, {t.a.At()}, t.b.At(), 0}});
  });
  cases.Add("order/no-calls-needed", kAll, [](Bench& t) {
    t.Connect();
    t.Post(t.a, {{IBV_WR_RDMA_WRITE, {t.a.At()}, t.b.At()}});
    const std::atomic_ref last_byte(t.b.memory[kLength - 1]);
    t.Note("arrived {}",
           Eventually(kTimeout, [&] { return last_byte == t.a.memory[kLength - 1]; }));
    t.Await(t.a);
  });
  cases.Add("flush/on-error", kAll, [](Bench& t) {
    t.Connect();
    t.Receive(2);
    t.NoteCall("ERR", t.b.Move(IBV_QPS_ERR));
    t.Await(t.b, 2);
    if (t.site.iwarp) t.AwaitFailure(t.a);
  });
  cases.Add("flush/on-disconnect", kAll, [](Bench& t) {
    t.ConnectThroughCm();
    t.Receive(2);
    t.Run({{IBV_WR_SEND, {t.a.At()}}});
    t.Receive(t.a, {{t.a.At()}});
    rdma_disconnect(t.a.id.get());
    t.AwaitCm(RDMA_CM_EVENT_DISCONNECTED);
    rdma_disconnect(t.b.id.get());
    t.AwaitCm(RDMA_CM_EVENT_DISCONNECTED);
    t.Await(t.a);
    t.Await(t.b, 2);
    t.aftermath_matters = !t.site.iwarp;  // There the states depend on which side closed first.
  });
}

void AddBuilders(Cases& cases) {
  const auto add = [&](std::string name, void (*finish)(Bench&, ibv_qp_ex*)) {
    cases.Add(std::move(name), kAll, [=](Bench& t) {
      t.a.send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
      t.Connect();
      t.Receive();
      ibv_qp_ex* qp = ibv_qp_to_qp_ex(t.a.qp.get());
      ibv_wr_start(qp);
      qp->wr_flags = IBV_SEND_SIGNALED;
      qp->wr_id = ++t.a.last_id;
      ibv_wr_rdma_write(qp, t.b.At().rkey, t.b.At(1000).address);
      ibv_wr_set_sge(qp, t.a.At().lkey, t.a.At().address, kLength);
      qp->wr_id = ++t.a.last_id;
      ibv_wr_send(qp);
      ibv_wr_set_sge(qp, t.a.At().lkey, t.a.At(200).address, kLength);
      finish(t, qp);
      t.Run({});
    });
  };
  add("wr/complete", [](Bench& t, ibv_qp_ex* qp) { t.NoteCall("complete", ibv_wr_complete(qp)); });
  add("wr/abort", [](Bench&, ibv_qp_ex* qp) { ibv_wr_abort(qp); });
  add("wr/one-bad-request", [](Bench& t, ibv_qp_ex* qp) {
    ibv_wr_send(qp);
    ibv_wr_set_inline_data(qp, t.a.memory.data(), t.a.memory.size());
    t.NoteCall("complete", ibv_wr_complete(qp));
  });
}

void AddMiswiring(Cases& cases) {
  const auto add = [&](std::string_view name, void (*spoil)(Bench&)) {
    cases.Add(fmt::format("wiring/{}", name), kIbTransport, [=](Bench& t) {
      constexpr std::uint32_t kSeveralPackets = 3000;
      t.Introduce();
      spoil(t);
      t.Raise();
      t.Receive(t.b, {{t.b.At(0, kSeveralPackets)}});
      t.Run({{IBV_WR_SEND, {t.a.At(0, kSeveralPackets)}}});
    });
  };
  // Only where no answer is to come: a busy machine would not give one in time.
  static constexpr auto kGiveUpSoon = [](Bench& t) {
    t.a.attributes.timeout = 14;
    t.a.attributes.retry_cnt = 1;
  };
  add("wrong-qpn", [](Bench& t) {
    kGiveUpSoon(t);
    t.a.attributes.dest_qp_num += 1000;
  });
  add("psn-ahead", [](Bench& t) {
    kGiveUpSoon(t);
    t.a.attributes.sq_psn = 100;
  });
  add("wrong-lid", [](Bench& t) {
    if (t.site.self.dlid != 0) kGiveUpSoon(t);
    t.a.attributes.ah_attr.dlid += 1000;
  });
  add("peer-uses-another-gid", [](Bench& t) {
    if (t.site.self.dlid == 0) kGiveUpSoon(t);
    t.b.attributes.ah_attr = t.site.link_local;
  });
  add("gids-of-two-families",
      [](Bench& t) { t.a.attributes.ah_attr.grh.sgid_index = t.site.link_local.grh.sgid_index; });
  add("sender-mtu-larger", [](Bench& t) { t.b.attributes.path_mtu = IBV_MTU_512; });
  add("sender-mtu-smaller", [](Bench& t) { t.a.attributes.path_mtu = IBV_MTU_512; });
  cases.Add("wiring/peer-in-ERR", kIbTransport, [](Bench& t) {
    kGiveUpSoon(t);
    t.Connect();
    Need(t.b.Move(IBV_QPS_ERR), "ERR");
    t.Run({{IBV_WR_RDMA_WRITE, {t.a.At()}, t.b.At(), 0}});
  });
}

void NoteGrh(Bench& t) {
  if ((t.last.wc_flags & IBV_WC_GRH) == 0) return t.Note("no GRH");
  ibv_grh grh{};
  iphdr ip{};
  std::memcpy(&grh, t.b.scratch.data(), sizeof grh);
  std::memcpy(&ip, t.b.scratch.data() + sizeof grh - sizeof ip, sizeof ip);
  if (std::ranges::equal(grh.dgid.raw, t.site.self.grh.dgid.raw)) {
    return t.Note("GRH, next header {}, payload {}", grh.next_hdr, be16toh(grh.paylen));
  }
  t.Note("IPv{}, protocol {}, length {}", unsigned{ip.version}, ip.protocol, be16toh(ip.tot_len));
}

// Sends on a, and waits for the first datagram that b gets.
void SendDatagrams(Bench& t, const std::vector<Work>& works, std::uint32_t room = kLength) {
  t.Receive(t.b, {{t.b.Scratch(sizeof(ibv_grh)), t.b.At(0, room)}});
  t.Await(t.a, t.Post(t.a, works));
  t.Await(t.b);
}

void TryMulticast(Bench& t, const Work& work) {
  constexpr std::uint32_t kMulticastQp = 0xffffff;
  constexpr ibv_gid kIbGroup{
      .raw = {0xff, 0x12, 0xa0, 0x1b, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 239, 1, 2, 3}};
  constexpr ibv_gid kIpv4Group{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 1, 2, 3}};
  ibv_ah_attr group = t.site.self;
  group.grh.dgid = group.dlid != 0 ? kIbGroup : kIpv4Group;
  group.dlid = 0xc001;
  ibv_qp* member = t.b.qp.get();
  t.NoteCall("attach to a unicast GID",
             ibv_attach_mcast(member, &t.site.self.grh.dgid, group.dlid));
  t.NoteCall("attach", ibv_attach_mcast(member, &group.grh.dgid, group.dlid));

  t.a.ah = Own(ibv_create_ah(t.a.pd.get(), &group), ibv_destroy_ah, "create AH");
  t.a.attributes.dest_qp_num = kMulticastQp;
  t.Receive(t.b, {{t.b.Scratch(sizeof(ibv_grh)), t.b.At()}});
  t.Await(t.a, t.Post(t.a, {work}));
  t.Await(t.b, 1, 4 * kGlance);
  t.NoteCall("detach", ibv_detach_mcast(member, &group.grh.dgid, group.dlid));
  t.NoteCall("detach again", ibv_detach_mcast(member, &group.grh.dgid, group.dlid));
}

void AddDatagrams(Cases& cases) {
  const auto add = [&](std::string_view name, void (*run)(Bench&, const Work&)) {
    cases.Add(fmt::format("ud/{}", name), kIbTransport, [=](Bench& t) {
      t.a.type = t.b.type = IBV_QPT_UD;
      t.Connect();
      run(t, {IBV_WR_SEND, {t.a.At()}});
    });
  };
  add("send-and-reply", [](Bench& t, const Work& work) {
    SendDatagrams(t, {work});
    NoteGrh(t);
    t.b.attributes.dest_qp_num = t.last.src_qp;
    auto* grh = reinterpret_cast<ibv_grh*>(t.b.scratch.data());
    t.b.ah = Own(ibv_create_ah_from_wc(t.b.pd.get(), &t.last, grh, t.site.self.port_num),
                 ibv_destroy_ah, "create AH");
    t.Receive(t.a, {{t.a.Scratch(sizeof(ibv_grh)), t.a.At(1000)}});
    t.Post(t.b, {{IBV_WR_SEND, {t.b.At(500, 8)}}});
    t.Await(t.b);
    t.Await(t.a);
  });
  add("immediate",
      [](Bench& t, const Work& work) { SendDatagrams(t, {{IBV_WR_SEND_WITH_IMM, work.local}}); });
  add("wrong-qkey", [](Bench& t, const Work& work) {
    SendDatagrams(t, {{.opcode = IBV_WR_SEND, .local = {t.a.At(100, 8)}, .qkey = kQkey + 1}, work});
  });
  add("own-qkey", [](Bench& t, const Work& work) {
    SendDatagrams(t, {{.opcode = IBV_WR_SEND, .local = {t.a.At(100, 8)}, .qkey = 1U << 31}, work});
  });
  add("receive-too-small", [](Bench& t, const Work& work) {
    SendDatagrams(t, {work, {IBV_WR_SEND, {t.a.At(100, 8)}}}, kLength - 1);
  });
  add("too-long",
      [](Bench& t, const Work&) { t.Await(t.a, t.Post(t.a, {{IBV_WR_SEND, {t.a.At(0, 5000)}}})); });
  add("write", [](Bench& t, const Work& work) {
    t.Await(t.a, t.Post(t.a, {{IBV_WR_RDMA_WRITE, work.local}}));
  });
  add("multicast", TryMulticast);
}

// Each case ends with a SEND that does arrive, so nothing else can still be on its way.
void AddUnreliableConnections(Cases& cases) {
  const auto add = [&](std::string_view name, std::vector<Work> (*works_of)(Bench&)) {
    cases.Add(fmt::format("uc/{}", name), kIbTransport, [=](Bench& t) {
      t.a.type = t.b.type = IBV_QPT_UC;
      t.Connect();
      std::vector<Work> works = works_of(t);
      works.push_back({IBV_WR_SEND, {t.a.At(9000, 8)}});
      t.Receive(t.b, {{t.b.At(9000, 8)}});
      t.Await(t.a, t.Post(t.a, works));
      t.Await(t.b, t.b.last_id);
    });
  };
  add("send", [](Bench& t) -> std::vector<Work> {
    t.Receive(t.b, {{t.b.At(0, 3000)}});
    return {{IBV_WR_SEND_WITH_IMM, {t.a.At(0, 3000)}}};
  });
  add("write", [](Bench& t) -> std::vector<Work> {
    return {{IBV_WR_RDMA_WRITE, {t.a.At(0, 3000)}, t.b.At(100)}};
  });
  add("write-is-denied", [](Bench& t) -> std::vector<Work> {
    return {{IBV_WR_RDMA_WRITE, {t.a.At()}, t.b.WithAccess(IBV_ACCESS_LOCAL_WRITE)}};
  });
}

}  // namespace

void AddTransferCases(Cases& cases) {
  for (const auto add :
       {AddSoundRequests, AddBadRequests, AddReceives, AddAtomicsAndReadDepths, AddOrdering,
        AddBuilders, AddMiswiring, AddDatagrams, AddUnreliableConnections}) {
    add(cases);
  }
}

}  // namespace portcap::conformance
