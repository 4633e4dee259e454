#pragma once

#include <string>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/tools/commands/ping/choices.h"
#include "portcap/tools/commands/ping/failure.h"

// From two hosts' tables to the settings of a queue pair, or to why there can be none. Pure.
namespace portcap::ping {

inline constexpr std::uint32_t kUsualSize = 4096;

// One host, as far as its user lets it be used.
struct Side {
  PortTable table;
  Choices choices;
};

// What the client plans from.
struct Sides {
  Host host;  // Its own, for the routes.
  Side client;
  Side server;
  std::optional<Gid> addressed;  // The server's address on the TCP socket.
};

// How one end is set up.
struct End {
  std::string port;
  std::uint16_t lid = 0;  // Zero on Ethernet.
  GidEntry gid;
  PkeyEntry pkey;
  std::uint8_t tos = 0;
  std::uint8_t service_level = 0;
  int mtu = 0;
  std::uint32_t size = 0;  // Of what it sends.
};

enum class Addressing {
  kLid,
  kGid,  // With a global route header.
  kRdmaCm,
};

constexpr auto NamesOf(Addressing) {
  using enum Addressing;
  return std::to_array<Named<Addressing>>({{kLid, "lid"}, {kGid, "gid"}, {kRdmaCm, "rdma_cm"}});
}

struct Plan {
  Addressing addressing = Addressing::kGid;
  End client;
  End server;
  std::vector<std::string> notes;  // What would trip a program that chose less carefully.
};

// False for ports that nobody would expect to meet, such as InfiniBand and RoCE.
bool AreOfOneKind(const Port& a, const Port& b);

Result<Plan, Failure> PlanPair(const Sides& sides, const Port& client, const Port& server);

struct PortPair {
  const Port* client;
  const Port* server;
};

// The pair most likely to be meant, even if it is hopeless. Neither table may be empty.
PortPair ChoosePair(const Sides& sides);

}  // namespace portcap::ping
