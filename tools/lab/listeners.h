#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>

namespace portcap::lab {

// A key for each of the kernel's rdma_cm ids that is listening.
std::set<std::string> RdmaListeners();

// The TCP sockets that are listening, named as OpenFilesOf names them. They are those of our own
// network namespace, or of that process's.
std::set<std::string> TcpListeners(std::optional<pid_t> beside = {});

}  // namespace portcap::lab
