// Bulk data between two network namespaces. network.sh runs both ends.

#include "portcap/tests/bench/fabric/writer.h"

namespace portcap::bench {
namespace {

sockaddr_in TargetsSocket() { return Ipv4Socket(0xc0000201, 7470); }  // 192.0.2.1

Result<void> Write(std::string_view transport, double target) {
  Writer writer = PORTCAP_TRY(Writer::Start(TargetsSocket(), "192.0.2.1:7471"));
  return writer.Compete(fmt::format("Between namespaces: 64 KiB RDMA WRITE, {}", transport),
                        "TCP on the same veth", target);
}

Result<void> Serve() { return BeTarget(PORTCAP_TRY(TcpListener::Open(TargetsSocket()))); }

const bool kNetworkRegistered =
    Register("target", Serve) && Register("roce", [] { return Write("RoCE", 0.25); }) &&
    Register("iwarp", [] { return Write("iWARP", 0.7); }) &&
    Register("iwarp-no-crc", [] { return Write("iWARP with no CRC", 0.7); });

}  // namespace
}  // namespace portcap::bench
