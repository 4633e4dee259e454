#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What /proc says of other processes. One that has ended, or may not be inspected, shows nothing.
namespace portcap::lab {

std::optional<pid_t> ParentOf(pid_t process);

// `root`, the other members of a session that it leads, and all their descendants. Parents come
// before their children. The calling process and zombies are left out.
std::vector<pid_t> ProcessTree(pid_t root);

// A variable of the environment with which the process started. Empty if it had none of that name.
std::string VariableOf(pid_t process, std::string_view name);

// Such as "net:[4026531840]".
std::string NetworkNamespaceOf(pid_t process);

// What its descriptors refer to, such as "/dev/null" or "socket:[1234]".
std::vector<std::string> OpenFilesOf(pid_t process);

// Whether a thread of it is running, waiting for a disk, or in a timed sleep. Such a process will
// go on without any input.
bool IsBusy(pid_t process);

// Whether its main thread is blocked in accept, poll or one of their kin.
bool WaitsForSocket(pid_t process);

}  // namespace portcap::lab
