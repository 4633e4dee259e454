#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "portcap/base/json.h"
#include "portcap/base/process/process.h"
#include "portcap/base/testing.h"
#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"
#include "portcap/ucma/cm_id.h"

// A helper that cannot do its job throws, which fails the test.
namespace portcap::lab {

using Words = std::vector<std::string>;

// For what should happen at once. Only a failing test waits this long.
inline constexpr Duration kTimeout = std::chrono::seconds(30);

// Outside a lab guest the first throws, and neither touches anything.
void PrepareGuest();
void ResetGuest();  // To no links or devices.

// Starts with no links or devices, and leaves none.
class LabTest : public testing::Test {
 protected:
  void SetUp() override { PrepareGuest(); }
  void TearDown() override { ResetGuest(); }
};

// Under `portcap sim`, in place of a guest.
bool Simulated();

// One test body for rxe and for siw, or for their likenesses in fabric.toml. The device is on d0,
// which is 192.0.2.1/24 and 2001:db8::1/64.
class DeviceTest : public LabTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override;

  // Every id, and every verbs object that a process holds. Empty where there is no kernel to ask.
  static std::optional<std::string> KernelObjects();

  static std::string port() { return GetParam() + "0/1"; }
  static bool OnIwarp() { return GetParam() == "siw"; }
};

std::string Shell(const std::string& script);  // Returns its output.
void Ip(const std::string& batch);

// Each "rxeN" or "siwN" goes on a new dummy link "dN", on which any neighbour resolves.
void AddDevices(const Words& names);

// rxe0 or siw0 on d0, with the addresses that DeviceTest gives.
void AddAddressedDevice(const std::string& driver);

// mixed0/1 is InfiniBand with ib0, and mixed0/2 RoCE on e0. Its pkeys are 0xffff, 0x8001, a hole
// and 0x0002.
void AddMixedCard();

// The host, once `address` has a GID and no address is tentative. The kernel changes GIDs in
// order, so it is enough to name the last one added.
Host AwaitGid(const std::string& address);
Host ReadHost();

Words PortcapCommand(Words arguments);
Words PeerCommand(Words arguments);
ProcessResult Finish(const Words& command);

template <typename T>
T FieldOf(const std::string& document, std::string_view key) {
  T value{};
  Must(ReadJson(document, document, "", [&](Json& json) { json.Field(key, value); }));
  return value;
}

Address AddressOf(const std::string& text, const Host& host = {});

// An id on which the kernel has resolved the address. A failure has the errno in `os_error`.
Result<CmId> AskKernel(const Address& destination, const std::optional<Address>& source);
std::string PortOf(const Host& host, const CmBinding& binding);

struct Ends {
  Connection client;
  Connection server;
};

// Connects to one of the host's own addresses.
Ends ConnectToSelf(const Address& address, const ConnectionOptions& server = {},
                   const ConnectionOptions& client = {});

}  // namespace portcap::lab
