// libc's calls that give the host's name, and that look up the names of the others.

#include <netdb.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/start.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

// Null for a name that is not a simulated host's.
const host::HostsFile::Entry* FindHost(const char* name) {
  if (name == nullptr || std::string_view(name) == "localhost" ||
      RunNetworking() == host::Networking::kReal)
    return nullptr;
  const host::HostsFile* names = HostNames();
  return names != nullptr ? names->Find(name) : nullptr;
}

// Isolated hosts have an /etc/hosts too, but nscd and systemd-resolved would read the machine's. So
// `look_up` is given the address, and what it finds is given the name.
template <typename LookUp>
hostent* ByAddress(const char* name, LookUp look_up) {
  const host::HostsFile::Entry* entry = FindHost(name);
  hostent* found = entry != nullptr ? look_up(entry->address.c_str()) : nullptr;
  if (found == nullptr) return look_up(name);
  found->h_name = const_cast<char*>(entry->name.c_str());
  return found;
}

// A process that has named itself keeps that name.
void ShowHostName(utsname& system) {
  const std::string name = HostName();
  if (name == system.nodename || FindHost(name.c_str()) == nullptr) return;
  if (RunNetworking() == host::Networking::kIsolated && FindHost(system.nodename) == nullptr)
    return;
  system.nodename[name.copy(system.nodename, sizeof system.nodename - 1)] = '\0';
}

}  // namespace
}  // namespace portcap::fabric::preload

using namespace portcap::fabric;
using namespace portcap::fabric::preload;

// NOLINTBEGIN(bugprone-exception-escape): libc says noexcept, and only a misread Result throws.
extern "C" {

int uname(utsname* name) noexcept {
  StartOnHost();
  const int result = PORTCAP_REAL(uname)(name);
  if (result == 0) ShowHostName(*name);
  return result;
}

int gethostname(char* name, size_t len) noexcept {
  utsname system{};
  uname(&system);
  const std::string_view own = system.nodename;
  if (own.copy(name, len) == len) return FailWith(ENAMETOOLONG);
  name[own.size()] = '\0';
  return 0;
}

// _FORTIFY_SOURCE calls this.
int __gethostname_chk(char* name, size_t len, size_t room) noexcept {
  if (len > room) std::abort();
  return gethostname(name, len);
}

int getaddrinfo(const char* name, const char* service, const addrinfo* req, addrinfo** pai) {
  const bool numeric = req != nullptr && (req->ai_flags & AI_NUMERICHOST) != 0;
  const host::HostsFile::Entry* entry = numeric ? nullptr : FindHost(name);
  if (entry == nullptr) return PORTCAP_REAL(getaddrinfo)(name, service, req, pai);
  addrinfo hints = req != nullptr ? *req : addrinfo{};
  hints.ai_flags &= ~AI_ADDRCONFIG;  // libc would go by the machine's addresses.
  const int result = PORTCAP_REAL(getaddrinfo)(entry->address.c_str(), service, &hints, pai);
  if (result == EAI_ADDRFAMILY) return PORTCAP_REAL(getaddrinfo)(name, service, req, pai);
  // freeaddrinfo frees it.
  if (result == 0 && (*pai)->ai_canonname != nullptr) {
    std::free(std::exchange((*pai)->ai_canonname, strdup(name)));
  }
  return result;
}

hostent* gethostbyname(const char* name) { return ByAddress(name, PORTCAP_REAL(gethostbyname)); }

hostent* gethostbyname2(const char* name, int af) {
  return ByAddress(name,
                   [&](const char* asked) { return PORTCAP_REAL(gethostbyname2)(asked, af); });
}

int gethostbyname_r(const char* name, hostent* result_buf, char* buf, size_t buflen,
                    hostent** result, int* h_errnop) {
  int os_error = 0;
  ByAddress(name, [&](const char* asked) {
    os_error = PORTCAP_REAL(gethostbyname_r)(asked, result_buf, buf, buflen, result, h_errnop);
    return *result;
  });
  return os_error;
}

}  // extern "C"
// NOLINTEND(bugprone-exception-escape)
