#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "portcap/addr/address.h"
#include "portcap/base/bytes.h"

namespace portcap::cma {

// A sockaddr_in, sockaddr_in6 or sockaddr_ib. It keeps the caller's bytes, because queries give
// them all back.
class SocketAddress {
 public:
  SocketAddress() = default;  // Of no family, and no size.
  explicit SocketAddress(const Endpoint& endpoint);

  // Empty for another family, or if the bytes are too few for this one.
  static std::optional<SocketAddress> From(ByteView bytes);

  // The wildcard, with port number 0.
  static SocketAddress Any(Family family);

  // The same bytes, read as another family's.
  SocketAddress As(Family family) const;

  // Takes as many of the other's bytes as that family has, and keeps its own beyond them.
  void CopyAs(Family family, const SocketAddress& other);

  ByteView bytes() const;
  bool Is(Family family) const;

  // These need a family.
  Family family() const;
  Endpoint endpoint() const;
  IpAddress ip() const;  // For AF_IB, the GID as RoCE reads it.
  IbAddress ib() const;  // For IP, RoCE's GID and the default pkey.
  std::uint16_t port() const;
  std::uint32_t flow_info() const;

  // Wildcard or loopback. Neither names a port, so rdma_cm treats them alike.
  bool IsUnspecific() const { return IsAny() || IsLoopback(); }
  bool IsAny() const;
  bool IsLoopback() const;

  // Without regard to port number or pkey.
  bool SameHostAs(const SocketAddress& other) const;

  void SetIp(const IpAddress& address);  // Keeps the scope.
  void SetGid(const Gid& gid);
  void SetLoopback();
  void SetPort(std::uint16_t port);
  void SetFlowInfo(std::uint32_t flow_info);

  // IPv6 only. Unlike IpAddress, a socket address has a scope even if it is not link-local.
  std::uint32_t scope() const;
  void SetScope(std::uint32_t scope);

  // AF_IB only. Bits outside the mask are left for the CMA to choose.
  struct Service {
    std::uint64_t id = 0;
    std::uint64_t mask = 0;
  };
  Service service() const;
  void SetService(Service service);
  void SetPkey(Pkey pkey);

 private:
  template <Plain T>
  T Field(std::size_t offset) const;
  template <Plain T>
  void SetField(std::size_t offset, const T& value);

  std::array<std::byte, 48> bytes_{};
};

}  // namespace portcap::cma
