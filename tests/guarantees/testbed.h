#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "portcap/consumer/environment.h"
#include "portcap/tests/consumer/meeting.h"

// What the library promises on every device, as one suite. A test program instantiates it for the
// software fabric or for the kernel's drivers.
namespace portcap::guarantees {

// Two hosts that one kind of port joins. They may be the same host.
class Testbed {
 public:
  virtual ~Testbed() = default;

  // From now on, nothing passes between that end and its peer.
  virtual void Cut(Connection& end) = 0;

  // The hosts reach each other again. What TCP has held back arrives.
  virtual void Heal() = 0;

  // Makes the path lose, repeat and reorder packets, or not. Only the software fabric can.
  virtual void SetLossy(bool /*lossy*/) {}

  Environment client;
  Environment server;
  std::string address;  // The server's.
  bool iwarp = false;
  bool shows_first_frame = true;
  bool emulated = false;  // Everything takes many times longer.
};

struct TestbedMaker {
  std::string name;
  std::function<std::unique_ptr<Testbed>()> make;
};

inline void PrintTo(const TestbedMaker& maker, std::ostream* out) { *out << maker.name; }

struct Ends {
  Connection client;
  Connection server;
};

class GuaranteeTest : public testing::TestWithParam<TestbedMaker> {
 protected:
  Ends Join(const ConnectionOptions& client = {}, const ConnectionOptions& server = {});

  // The same with blocking calls, which leave the connections no descriptors of their own.
  Ends JoinBlocking(const ConnectionOptions& options);

  bool OnIwarp() const { return testbed->iwarp; }

  const std::unique_ptr<Testbed> testbed = GetParam().make();
  Listener listener = Must(Listener::Open(testbed->address + ":0", testbed->server));
};

Buffer BufferOf(std::string_view text, Access access = Access::kNone);
std::string TextIn(const Buffer& buffer);

// Bytes that differ from their neighbours, and from those of another seed.
void FillWithPattern(const Buffer& buffer, unsigned seed);

// A `prepare` that posts one receive.
std::function<Result<void>(Connection&)> Receiving(const Buffer& inbox);

// Whether the peer took a write, as shown by a READ behind it. A refusal ends the connection.
bool Writes(Connection& connection, Slice from, RemoteAddress to);
bool Reads(Connection& connection, Slice into, RemoteAddress from);

}  // namespace portcap::guarantees
