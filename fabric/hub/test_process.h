#pragma once

#include <condition_variable>
#include <mutex>

#include "portcap/base/testing.h"
#include "portcap/fabric/hub/attachment.h"
#include "portcap/fabric/hub/hub.h"
#include "portcap/ucma/cm_id.h"
#include "portcap/wire/ib/transport.h"

namespace portcap::fabric {

inline constexpr Duration kTimeout = std::chrono::seconds(20);

inline sockaddr_storage SocketAddress(std::string_view ip, std::uint16_t port = 7471) {
  return Endpoint{IpAddress::Parse(ip).value(), port}.ToSockaddr();
}

// The text that a Sender put in it.
inline std::string TextIn(const Packet& packet) {
  const bool stream = packet.path == ib::PathRecord{};
  return std::string(TextOf(stream ? packet.content : ib::Burst::Decode(packet.content)->payload));
}

// An attachment with one channel, which keeps all that its uplink hears. A wait that is not met
// ends the test.
class Process final : public Uplink::Listener {
 public:
  Process(Fd socket, std::string_view host)
      : attachment(Must(Attachment::Open(std::move(socket), host))) {
    uplink->SetListener(this);
  }
  Process(Hub& hub, std::string_view host) : Process(Must(hub.Connect()), host) {}

  ~Process() override {
    Resume();
    uplink->SetListener(nullptr);
  }

  Port PortNamed(std::string_view name) const { return *FindPort(uplink->host()->table, name); }

  QpName CreateQp(std::string_view port_name) const {
    const Port port = PortNamed(port_name);
    return Must(uplink->CreateQp(*port.device.index, port.Has(Cap::kIwCm)));
  }

  // The hub has done all that was asked of it, and all that it has sent here has been heard.
  void Sync() const {
    const auto spare = Must(attachment->channels()->Open());  // This one may not need the hub.
    Must(attachment->channels()->Open());
  }

  CmEvent Expect(CmEventType type) const {
    const CmEvent event = Must(AwaitEvent(*channel, Deadline(kTimeout))).value();
    EXPECT_EQ(NameOf(event.type), NameOf(type));
    return event;
  }

  CmId Listen(std::string_view ip) const {
    CmId id = Must(CmId::Create(channel));
    Must(id.Bind(SocketAddress(ip)));
    Must(id.Listen(1));
    return id;
  }

  // Waits until there are that many.
  std::vector<Packet> TakePackets(std::size_t least = 0) {
    std::unique_lock lock(mutex_);
    if (!heard_.wait_for(lock, kTimeout, [&] { return packets_.size() >= least; })) {
      throw std::runtime_error("too few packets came");
    }
    return std::exchange(packets_, {});
  }

  // A line for each call: a packet's text, a QP's state, or the count of ports.
  std::vector<std::string> TakeLog() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(log_, {});
  }

  // From the next call on, the socket is not read, as if the process had been stopped.
  void Pause() { SetPaused(true); }
  void Resume() { SetPaused(false); }

  const std::shared_ptr<Attachment> attachment;
  const std::shared_ptr<Uplink> uplink = attachment->uplink();
  const std::shared_ptr<Channel> channel = Must(attachment->channels()->Open());
  std::atomic<std::size_t> returned = 0;  // Credit.

 private:
  void OnPacket(Packet packet) override {
    const std::unique_lock lock = Note(TextIn(packet));
    if (const auto credit = consumed_[packet.local].Add(packet.content.size())) {
      uplink->Report(packet.local, *credit);
    }
    packets_.push_back(std::move(packet));
  }

  void OnQpEvent(QpName, const QpEvent& event) override {
    if (const auto* credit = std::get_if<Credit>(&event)) returned += credit->amount;
    if (const auto* moved = std::get_if<QpMoved>(&event)) {
      Note(std::string(NameOf(moved->state)) + " " + std::to_string(moved->depths.outgoing));
    }
  }

  void OnHostChanged(const Host& before, const Host& now) override {
    Note("ports " + std::to_string(before.table.ports.size()) + " to " +
         std::to_string(now.table.ports.size()));
  }

  std::unique_lock<std::mutex> Note(std::string line) {
    std::unique_lock lock(mutex_);
    heard_.wait(lock, [this] { return !paused_; });
    log_.push_back(std::move(line));
    heard_.notify_all();
    return lock;
  }

  void SetPaused(bool paused) {
    const std::scoped_lock lock(mutex_);
    paused_ = paused;
    heard_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable heard_;
  bool paused_ = false;
  std::map<QpName, CreditDue> consumed_;
  std::vector<Packet> packets_;
  std::vector<std::string> log_;
};

// A QP, and how its packets reach another.
struct Sender {
  // Zeros follow the text, up to `size`.
  void Send(std::string_view text, std::size_t size = 0) const {
    Packet copy = packet;
    size = std::max(text.size(), size);
    copy.content = process->uplink->Allocate(headers ? ib::SizeOf(*headers, size) : size);
    const std::span<std::byte> payload =
        headers ? ib::Encode(*headers, size, copy.content) : std::span(copy.content);
    std::memset(payload.data(), 0, size);
    std::ranges::copy(ToBytes(text), payload.begin());
    process->uplink->Send(std::move(copy));
  }

  Process* process = nullptr;
  Packet packet;
  std::optional<ib::Headers> headers;  // Empty on iWARP.
};

// Two new QPs on ports of one name, each with the last GID of its port.
inline std::pair<Sender, Sender> WireByHand(Process& near, Process& far, std::string_view name) {
  const Port here = near.PortNamed(name);
  const Port there = far.PortNamed(name);
  ib::PathRecord path{.local_lid = static_cast<std::uint16_t>(here.lid.value_or(0)),
                      .remote_lid = static_cast<std::uint16_t>(there.lid.value_or(0))};
  if (!here.Has(Cap::kIwCm)) {
    path.local_gid = here.gids.back().gid;
    path.remote_gid = there.gids.back().gid;
    path.gid_type = *here.gids.back().type;
  }
  const QpName ours = near.CreateQp(name);
  const QpName theirs = far.CreateQp(name);
  const auto to = [&](QpName qp) {
    return here.Has(Cap::kIwCm) ? std::nullopt
                                : std::optional(ib::Headers{.destination_qp = qp.number});
  };
  return {{&near, {ours, here.number, path, 1024}, to(theirs)},
          {&far, {theirs, there.number, path.Reversed(), 1024}, to(ours)}};
}

}  // namespace portcap::fabric
