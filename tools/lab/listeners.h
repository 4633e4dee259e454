#pragma once

#include <set>
#include <string>

namespace portcap::lab {

// A key for each rdma_cm id and TCP socket that is listening. Programs such as perftest meet over
// TCP first.
std::set<std::string> CurrentListeners();

}  // namespace portcap::lab
