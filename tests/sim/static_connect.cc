// static_connect ADDRESS PORT: says how a TCP connection went. No library is preloaded into it.

#include <arpa/inet.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

int main(int argc, char** argv) {
  sockaddr_in peer{.sin_family = AF_INET};
  if (argc != 3 || inet_pton(AF_INET, argv[1], &peer.sin_addr) != 1) return 2;
  peer.sin_port = htons(static_cast<std::uint16_t>(std::strtoul(argv[2], nullptr, 10)));
  const bool connected = connect(socket(AF_INET, SOCK_STREAM, 0),
                                 reinterpret_cast<sockaddr*>(&peer), sizeof peer) == 0;
  std::puts(connected ? "connected" : strerrorname_np(errno));
  return 0;
}
