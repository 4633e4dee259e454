#pragma once

#include <rdma/rdma_user_cm.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "portcap/base/blocking_io.h"
#include "portcap/fabric/file/file.h"
#include "portcap/fabric/hub/hub_client.h"
#include "portcap/fabric/hub/test_process.h"

// A hub on the built-in fabric, and the kinds of process that it meets.
namespace portcap::fabric {

using Lines = std::vector<std::string>;

struct Transport {
  std::string_view wire;
  std::string_view port;
  std::string_view address;  // Host b's.
};

inline constexpr Transport kIb{"ib", "mixed0/1", "192.0.2.2"};
inline constexpr Transport kRoce{"roce", "mixed0/2", "198.51.100.2"};
inline constexpr Transport kIwarp{"iwarp", "iwarp0/1", "203.0.113.2"};
inline constexpr std::size_t kLarge = 256 << 10;

inline Fabric StartFabric(Description description = BuiltinFabric()) {
  return Must(Fabric::Start(std::move(description), Fabric::Pace::kRealTime));
}

template <Plain Command>
Bytes Request(std::uint32_t number, const Command& command, std::uint16_t room) {
  const rdma_ucm_cmd_hdr header{number, sizeof command, room};
  Bytes request(BytesOf(header).begin(), BytesOf(header).end());
  std::ranges::copy(BytesOf(command), std::back_inserter(request));
  return request;
}

// For the commands that CmId lacks. Gives the reply's first word.
template <Plain Command>
Result<std::uint32_t> Execute(Channel& channel, std::uint32_t number, const Command& command) {
  std::uint32_t reply = 0;
  const int os_error =
      channel.Execute(Request(number, command, sizeof reply), WritableBytesOf(reply));
  if (os_error != 0) return SystemError("run a command", os_error);
  return reply;
}

inline CmId StartConnecting(Process& from, std::string_view address, QpName qp) {
  CmId id = Must(CmId::Create(from.channel));
  Must(id.ResolveAddress({}, SocketAddress(address), Deadline(kTimeout)));
  from.Expect(CmEventType::kAddrResolved);
  Must(id.ResolveRoute(Deadline(kTimeout)));
  from.Expect(CmEventType::kRouteResolved);
  Must(id.Connect({qp.number, 3, 3}));
  return id;
}

struct Connection {
  Sender out;   // From the client.
  Sender back;  // From the server, which says "first" as soon as it has accepted.
  CmId client;
  CmId server;
};

inline Connection Connect(Process& from, Process& to, const Transport& transport) {
  const auto [out, back] = WireByHand(from, to, transport.port);
  const CmId listener = to.Listen(transport.address);
  CmId client = StartConnecting(from, transport.address, out.packet.local);
  CmId server = CmId::Adopt(to.channel, to.Expect(CmEventType::kConnectRequest));
  Must(server.Accept({back.packet.local.number, 3, 3}));
  back.Send("first");
  const bool iwarp = transport.wire == kIwarp.wire;
  from.Expect(iwarp ? CmEventType::kEstablished : CmEventType::kConnectResponse);
  if (!iwarp) Must(client.Confirm());
  to.Expect(CmEventType::kEstablished);
  from.TakePackets(1);
  return {out, back, std::move(client), std::move(server)};
}

class HubTest : public testing::Test {
 protected:
  // The texts that have reached a process. With no delay on the wires, that is all that will.
  Lines Arrived(Process& at) {
    a.Sync();
    b.Sync();
    at.Sync();
    Lines texts;
    for (const Packet& packet : at.TakePackets()) texts.push_back(TextIn(packet));
    return texts;
  }

  void Apply(const Change& change) { Must(ApplyThroughHub(Must(hub->Connect()), change)); }
  void SetFaults(std::string_view wire, const Faults& faults) {
    Must(SetFaultsThroughHub(Must(hub->Connect()), wire, faults));
  }

  Fabric fabric = StartFabric();
  std::unique_ptr<Hub> hub = Must(Hub::Start(fabric));
  Process a{*hub, ""};
  Process b{*hub, "b"};
};

// Speaks the protocol by hand, and reads only when asked to.
class RawClient {
 public:
  explicit RawClient(Fd socket) : socket_(std::move(socket)) {}
  explicit RawClient(Hub& hub) : RawClient(Must(hub.Connect())) {}

  static Bytes Framed(hub::ToHub message) { return Framed(hub::Encode(std::move(message)).fields); }
  static Bytes Framed(Bytes fields) {
    const std::array<std::uint32_t, 2> sizes{static_cast<std::uint32_t>(fields.size())};
    fields.insert(fields.begin(), BytesOf(sizes).begin(), BytesOf(sizes).end());
    return fields;
  }

  bool Write(ByteView bytes) const {
    return send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
  }

  void Attach() const {
    Write(Framed(hub::Hello{}));
    Write(Framed(hub::Attach{}));
  }

  // Returns only if the hub ends the socket.
  std::string ReadAll() const {
    std::string all;
    std::array<char, 4096> buffer{};
    for (ssize_t got = 0; (got = read(socket_.get(), buffer.data(), buffer.size())) > 0;) {
      all.append(buffer.data(), static_cast<std::size_t>(got));
    }
    return all;
  }

 private:
  Fd socket_;
};

// A process that does its work and then waits to be killed. Forked before any thread is started.
class Child {
 public:
  explicit Child(const std::function<void(Fd&)>& work) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    signal_ = Fd(ends[0]);
    Fd theirs(ends[1]);
    pid_ = fork();
    if (pid_ != 0) return;
    signal_ = {};
    [&]() noexcept { work(theirs); }();  // A failure must not go on to run the other tests.
    _exit(1);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { Signal(SIGKILL); }

  // Both sides call it, and go on together.
  static void Meet(const Fd& fd) {
    char token = 0;
    if (write(fd.get(), &token, 1) != 1 || read(fd.get(), &token, 1) != 1) _exit(1);
  }
  void Meet() const { Meet(signal_); }

  // Whether it comes to use no CPU at all.
  bool Rests() const {
    clockid_t clock = 0;
    if (clock_getcpuclockid(pid_, &clock) != 0) return false;
    const auto used = [clock] {
      timespec time{};
      clock_gettime(clock, &time);
      return std::pair(time.tv_sec, time.tv_nsec);
    };
    for (const Deadline deadline(kTimeout); !deadline.Passed();) {
      const auto before = used();
      Must(WaitReadable({}, Deadline(std::chrono::milliseconds(200))));
      if (used() == before) return true;
    }
    return false;
  }

  // Waits until it has died or stopped.
  void Signal(int number) {
    if (pid_ <= 0) return;
    kill(pid_, number);
    waitpid(pid_, nullptr, WUNTRACED);
    if (number == SIGKILL) pid_ = 0;
  }

 private:
  pid_t pid_ = 0;
  Fd signal_;
};

}  // namespace portcap::fabric
