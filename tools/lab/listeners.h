#pragma once

#include <set>
#include <string>

namespace portcap::lab {

// A key for each of the kernel's rdma_cm ids that is listening.
std::set<std::string> RdmaListeners();

// The TCP sockets that are listening, named as OpenFilesOf names them.
std::set<std::string> TcpListeners();

}  // namespace portcap::lab
