// The preloaded library, as a program sees it. Each test runs itself again under sim.

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "portcap/addr/address.h"
#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/tests/sim/fixture.h"

namespace portcap::sim {
namespace {

using testing::IsSupersetOf;

int ErrnoOf(long result) { return result < 0 ? errno : 0; }

struct Name {
  explicit Name(const char* address = "::", std::uint16_t port = 0)
      : storage(Endpoint{*IpAddress::Parse(address), port}.ToSockaddr()) {}

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  std::string Address() const { return ToString(Endpoint::FromSockaddr(storage)->address); }

  sockaddr_storage storage;
  socklen_t size = sizeof storage;
};

// The process's end frees all that these tests make.
rdma_cm_id* NewId(rdma_event_channel* channel = rdma_create_event_channel()) {
  rdma_cm_id* id = nullptr;
  EXPECT_EQ(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), 0);
  return id;
}

void Resolve(rdma_cm_id* id) {
  EXPECT_EQ(rdma_resolve_addr(id, nullptr, Name("198.51.100.2", 1).get(), 1000), 0);
}

// The event's name, or the reason that there is none.
std::string NextEvent(rdma_event_channel* channel) {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel, &event) != 0) return strerrorname_np(errno);
  const std::string name = rdma_event_str(event->event);
  rdma_ack_cm_event(event);
  return name;
}

std::size_t ThreadCount() { return Must(ListDirectory("/proc/self/task")).size(); }

// Spelled out, since <rdma/rdma_user_cm.h> cannot be included beside librdmacm's header.
struct CreateId {
  std::uint32_t command = 0;
  std::uint16_t in = 24;
  std::uint16_t out = sizeof *response;
  std::uint64_t uid = 1;
  std::uint32_t* response = nullptr;
  std::uint16_t port_space = RDMA_PS_TCP;
};

TEST(CmFileTest, IsACharacterDeviceThatTakesOneCommandAWrite) {
  if (RanUnderSim()) return;
  const int fd = openat(AT_FDCWD, "/dev/infiniband/rdma_cm", O_RDWR);
  struct stat status{};
  ASSERT_EQ(fstat(fd, &status), 0);
  EXPECT_TRUE(S_ISCHR(status.st_mode));

  std::uint32_t ids[] = {99, 99};
  CreateId first{.response = &ids[0]};
  CreateId second{.response = &ids[1]};
  const CreateId nowhere;
  EXPECT_EQ(ErrnoOf(write(fd, &first, 4)), EINVAL);
  EXPECT_EQ(ErrnoOf(write(fd, &nowhere, sizeof nowhere)), EFAULT);
  const iovec commands[] = {{&first, sizeof first}, {&second, sizeof second}, {&first, 4}};
  EXPECT_EQ(writev(fd, commands, 3), sizeof first + sizeof second);
  EXPECT_EQ(ids[1], ids[0] + 1);
}

TEST(CmFileTest, IsReadableExactlyWhileAnEventWaits) {
  if (RanUnderSim()) return;
  rdma_cm_id* id = NewId();
  const int fd = id->channel->fd;
  fcntl(fd, F_SETFL, O_NONBLOCK);
  EXPECT_FALSE(IsReadable(fd));
  EXPECT_EQ(NextEvent(id->channel), "EAGAIN");
  Resolve(id);
  EXPECT_TRUE(IsReadable(fd, kForever));
  EXPECT_EQ(NextEvent(id->channel), "RDMA_CM_EVENT_ADDR_RESOLVED");
  EXPECT_FALSE(IsReadable(fd));
}

TEST(CmFileTest, PassesOptionsAndMigratesIds) {
  if (RanUnderSim()) return;
  int on = 1;
  for (rdma_cm_id* id : {NewId(), NewId()}) {
    EXPECT_EQ(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof on), 0);
    EXPECT_EQ(rdma_bind_addr(id, Name("192.0.2.1", 7000).get()), 0);
  }
  rdma_cm_id* id = NewId();
  rdma_event_channel* other = rdma_create_event_channel();
  Resolve(id);
  EXPECT_EQ(rdma_migrate_id(id, other), 0);
  EXPECT_EQ(NextEvent(other), "RDMA_CM_EVENT_ADDR_RESOLVED");
}

TEST(CmFileTest, LastsUntilItsLastDescriptorCloses) {
  if (RanUnderSim()) return;
  rdma_cm_id* id = NewId();
  int& fd = id->channel->fd;
  close(std::exchange(fd, dup(fd)));
  close(std::exchange(fd, fcntl(fd, F_DUPFD_CLOEXEC, 100)));
  EXPECT_EQ(rdma_bind_addr(id, Name("192.0.2.1", 7000).get()), 0);
  EXPECT_EQ(ErrnoOf(rdma_bind_addr(NewId(), Name("192.0.2.1", 7000).get())), EADDRINUSE);
  close(fd);
  EXPECT_EQ(rdma_bind_addr(NewId(), Name("192.0.2.1", 7000).get()), 0);
}

TEST(CmFileTest, LetsGoOfANumberThatWasClosedUnseen) {
  if (RanUnderSim()) return;
  const int fd = rdma_create_event_channel()->fd;
  syscall(SYS_dup3, open("/dev/null", O_WRONLY), fd, 0);
  EXPECT_EQ(write(fd, "x", 1), 1);
}

std::atomic<int> alarms = 0;

void RaiseAlarms(int flags) {
  struct sigaction action{};
  action.sa_handler = [](int) { ++alarms; };
  action.sa_flags = flags;
  sigaction(SIGALRM, &action, nullptr);
  const itimerval often{{0, 2000}, {0, 2000}};
  setitimer(ITIMER_REAL, &often, nullptr);
}

bool ComesToSleep(const std::atomic<pid_t>& thread) {
  return Eventually(Deadline(kTimeout), [&] {
    const std::string path = "/proc/self/task/" + std::to_string(thread) + "/stat";
    return ReadFile(path).value_or("").find(") S ") != std::string::npos;
  });
}

TEST(CmFileTest, AWaitEndsAtASignalUnlessItsHandlerRestarts) {
  if (RanUnderSim()) return;
  rdma_cm_id* id = NewId();
  RaiseAlarms(0);
  EXPECT_EQ(NextEvent(id->channel), "EINTR");

  struct sigaction never_run{};  // Only the handler that ran decides.
  never_run.sa_handler = [](int) {};
  sigaction(SIGUSR1, &never_run, nullptr);
  RaiseAlarms(SA_RESTART);
  const std::jthread later([&] {
    for (const int before = alarms; alarms < before + 5;) std::this_thread::yield();
    Resolve(id);
  });
  EXPECT_EQ(NextEvent(id->channel), "RDMA_CM_EVENT_ADDR_RESOLVED");
}

TEST(CmFileTest, AWaitOutlastsItsDescriptor) {
  if (RanUnderSim()) return;
  rdma_cm_id* id = NewId();
  rdma_event_channel closing = *id->channel;
  id->channel->fd = dup(closing.fd);
  RaiseAlarms(SA_RESTART);  // Each makes the wait look at its descriptor again.
  const std::atomic<pid_t> waiter = gettid();
  const std::jthread later([&] {
    EXPECT_TRUE(ComesToSleep(waiter));
    close(closing.fd);
    for (const int before = alarms; alarms < before + 5;) std::this_thread::yield();
    Resolve(id);
  });
  EXPECT_EQ(NextEvent(&closing), "RDMA_CM_EVENT_ADDR_RESOLVED");
}

TEST(CmFileTest, AWaitCanBeCancelled) {
  if (RanUnderSim()) return;
  rdma_cm_id* id = NewId();
  std::atomic<pid_t> waiter = 0;
  std::thread thread([&] {
    waiter = gettid();
    NextEvent(id->channel);
  });
  ASSERT_TRUE(ComesToSleep(waiter));
  pthread_cancel(thread.native_handle());
  thread.join();
  Resolve(id);
  EXPECT_EQ(NextEvent(id->channel), "RDMA_CM_EVENT_ADDR_RESOLVED");
}

TEST(CmFileTest, AForkedChildIsRefusedItsParentsAndAttachesAfresh) {
  if (RanUnderSim()) return;
  rdma_cm_id* id = NewId();
  const __be64 guid = ibv_get_device_guid(*ibv_get_device_list(nullptr));
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_EQ(ErrnoOf(rdma_listen(id, 1)), EACCES);
    close(id->channel->fd);
    setenv("PORTCAP_HOST", "b", 1);
    ibv_device* device = *ibv_get_device_list(nullptr);
    EXPECT_NE(ibv_get_device_guid(device), guid);
    EXPECT_NE(ibv_alloc_pd(ibv_open_device(device)), nullptr);
    EXPECT_EQ(rdma_listen(NewId(), 1), 0);
    _exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  Resolve(id);
  EXPECT_EQ(NextEvent(id->channel), "RDMA_CM_EVENT_ADDR_RESOLVED");
}

TEST(VerbsTest, DlopenGivesTheFabric) {
  if (RanUnderSim()) return;
  void* library = dlopen("libibverbs.so.1", RTLD_NOW);
  for (void* symbol : {dlsym(library, "ibv_get_device_list"),
                       dlvsym(library, "ibv_get_device_list", "IBVERBS_1.1"),
                       dlvsym(RTLD_DEFAULT, "ibv_get_device_list", "IBVERBS_1.1")}) {
    int count = 0;
    reinterpret_cast<decltype(&ibv_get_device_list)>(symbol)(&count);
    EXPECT_EQ(count, 2);
  }
  EXPECT_NE(dlsym(library, "ibv_wc_status_str"), nullptr);
  EXPECT_EQ(dlvsym(library, "ibv_get_device_list", "IBVERBS_0"), nullptr);
  // Had dlsym taken the library for its caller, this would be libc's.
  EXPECT_EQ(dlsym(RTLD_NEXT, "write"), dlsym(RTLD_DEFAULT, "write"));
}

TEST(VerbsTest, WhatIsNotSupportedSaysSo) {
  if (RanUnderSim()) return;
  ibv_context* context = ibv_open_device(*ibv_get_device_list(nullptr));
  ibv_pd* pd = ibv_alloc_pd(context);
  const auto refused = [](bool failed) { return failed && std::exchange(errno, 0) == EOPNOTSUPP; };
  EXPECT_TRUE(refused(ibv_reg_dmabuf_mr(pd, 0, 1, 0, 0, 0) == nullptr));
  EXPECT_TRUE(refused(ibv_import_device(STDIN_FILENO) == nullptr));
  EXPECT_EQ(ibv_fork_init(), 0);
}

TEST(VerbsTest, AnImportKeepsItsContextOpen) {
  if (RanUnderSim()) return;
  ibv_context* opened = ibv_open_device(*ibv_get_device_list(nullptr));
  char byte = 0;
  ibv_pd* own = ibv_alloc_pd(opened);
  const ibv_mr region = *ibv_reg_mr(own, &byte, 1, 0);
  const std::uint32_t handle = own->handle;
  ibv_context* imported = ibv_import_device(dup(opened->cmd_fd));
  ASSERT_NE(imported, nullptr);
  ibv_close_device(opened);
  ibv_pd* pd = ibv_import_pd(imported, handle);
  ASSERT_NE(pd, nullptr);
  EXPECT_EQ(ibv_import_mr(pd, region.handle)->rkey, region.rkey);
  EXPECT_EQ(ibv_import_pd(imported, region.handle), nullptr);
  EXPECT_EQ(ibv_close_device(imported), 0);
}

TEST(HostFilesTest, AProcessThatMovesLaterTakesItsFilesAlong) {
  if (RanUnderSim()) return;
  const std::string description = "/sys/class/infiniband/mixed0/node_desc";
  EXPECT_EQ(Must(ReadFile(description)), "a mixed0\n");
  setenv("PORTCAP_HOST", "b", 1);
  EXPECT_EQ(Must(ReadFile(description)), "b mixed0\n");
}

TEST(HostFilesTest, EachDeviceHasANode) {
  if (RanUnderSim()) return;
  const std::string nodes = "/dev/infiniband/";
  for (ibv_device** device = ibv_get_device_list(nullptr); *device != nullptr; ++device) {
    const std::string node = nodes + (*device)->dev_name;
    struct stat status{};
    EXPECT_EQ(stat(node.c_str(), &status), 0);
    EXPECT_TRUE(S_ISCHR(status.st_mode));
    EXPECT_EQ(access(node.c_str(), R_OK | W_OK), 0);
  }
  EXPECT_EQ(ErrnoOf(access((nodes + "uverbs99").c_str(), F_OK)), ENOENT);
}

// Until it attaches, a process can change its host.
int SocketOn(const char* host, int family, int type = SOCK_STREAM) {
  setenv("PORTCAP_HOST", host, 1);
  return socket(family, type, 0);
}

int Bind(int fd, Name name) { return ErrnoOf(bind(fd, name.get(), name.size)); }
int Connect(int fd, Name name) { return ErrnoOf(connect(fd, name.get(), name.size)); }

std::string EndOf(int fd, decltype(getsockname) ask) {
  Name name;
  EXPECT_EQ(ask(fd, name.get(), &name.size), 0);
  return name.Address();
}

int ListenerOn(const char* host, const Name& name) {
  const int fd = SocketOn(host, name.storage.ss_family);
  EXPECT_EQ(Bind(fd, name), 0);
  EXPECT_EQ(listen(fd, 1), 0);
  EXPECT_EQ(EndOf(fd, getsockname), name.Address());
  return fd;
}

TEST(SocketsTest, ConnectOverLoopbackAndShowTheFabricsAddresses) {
  if (RanUnderSim({"--shared-network"})) return;
  struct Case {
    const char* bound;
    const char* server;
    const char* client;
  };
  constexpr Case kCases[] = {
      {"192.0.2.1", "192.0.2.1", "192.0.2.2"},       {"0.0.0.0", "203.0.113.1", "203.0.113.2"},
      {"2001:db8::1", "2001:db8::1", "2001:db8::2"}, {"::", "2001:db8::1", "2001:db8::2"},
      {"::", "198.51.100.1", "198.51.100.2"},
  };
  std::uint16_t port = 7000;
  for (const auto& [bound, server, client] : kCases) {
    SCOPED_TRACE(std::string(bound) + " " + server);
    const int listener = ListenerOn("a", Name(bound, ++port));
    const int fd = SocketOn("b", Name(server).storage.ss_family);
    ASSERT_EQ(Connect(fd, Name(server, port)), 0);
    Name peer;
    const int accepted = accept(listener, peer.get(), &peer.size);
    EXPECT_EQ(peer.Address(), client);
    EXPECT_EQ(EndOf(accepted, getsockname), server);
    EXPECT_EQ(EndOf(fd, getsockname), client);
    EXPECT_EQ(EndOf(fd, getpeername), server);

    syscall(SYS_getpeername, fd, peer.get(), &peer.size);
    EXPECT_THAT(peer.Address(), testing::StartsWith("127."));
  }
}

TEST(SocketsTest, KeepHostsApart) {
  if (RanUnderSim({"--shared-network"})) return;
  const int on_a = ListenerOn("a", Name("0.0.0.0", 7000));
  const int on_b = ListenerOn("b", Name("0.0.0.0", 7000));
  EXPECT_EQ(Connect(SocketOn("b", AF_INET), Name("127.0.0.1", 7000)), 0);
  EXPECT_TRUE(IsReadable(on_b, kForever));
  EXPECT_FALSE(IsReadable(on_a));
  EXPECT_EQ(Bind(SocketOn("b", AF_INET), Name("192.0.2.1", 7001)), EADDRNOTAVAIL);
  // No host has it. Connecting a datagram socket would send nothing in any case.
  EXPECT_EQ(Connect(SocketOn("a", AF_INET, SOCK_DGRAM), Name("203.0.113.9", 9)), EHOSTUNREACH);
}

TEST(SocketsTest, CarryDatagrams) {
  if (RanUnderSim({"--shared-network"})) return;
  const int receiver = SocketOn("a", AF_INET, SOCK_DGRAM);
  ASSERT_EQ(Bind(receiver, Name("203.0.113.1", 7000)), 0);
  const int sender = SocketOn("b", AF_INET, SOCK_DGRAM);
  ASSERT_EQ(Bind(sender, Name("203.0.113.2")), 0);
  Name to("203.0.113.1", 7000);
  mmsghdr message{.msg_hdr = {.msg_name = to.get(), .msg_namelen = to.size}};
  EXPECT_EQ(sendto(sender, "x", 1, 0, to.get(), to.size), 1);
  EXPECT_EQ(sendmmsg(sender, &message, 1, 0), 1);
  for (const int size : {1, 0}) {
    Name from;
    char byte = 0;
    EXPECT_EQ(recvfrom(receiver, &byte, 1, 0, from.get(), &from.size), size);
    EXPECT_EQ(from.Address(), "203.0.113.2");
  }
}

TEST(SocketsTest, ShowADatagramsSenderInAMessageHeader) {
  if (RanUnderSim({"--shared-network"})) return;
  const int receiver = SocketOn("a", AF_INET, SOCK_DGRAM);
  ASSERT_EQ(Bind(receiver, Name("203.0.113.1", 7000)), 0);
  const int sender = SocketOn("b", AF_INET, SOCK_DGRAM);
  ASSERT_EQ(Bind(sender, Name("203.0.113.2")), 0);
  ASSERT_EQ(Connect(sender, Name("203.0.113.1", 7000)), 0);
  for (const bool several : {false, true}) {
    ASSERT_EQ(send(sender, "", 0, 0), 0);
    Name from;
    mmsghdr message{.msg_hdr = {.msg_name = from.get(), .msg_namelen = from.size}};
    EXPECT_GE(several ? recvmmsg(receiver, &message, 1, 0, nullptr)
                      : recvmsg(receiver, &message.msg_hdr, 0),
              0);
    EXPECT_EQ(from.Address(), "203.0.113.2");
  }
}

TEST(SocketsTest, ListTheHostsInterfacesWithoutAttaching) {
  if (RanUnderSim({"--shared-network"})) return;
  setenv("PORTCAP_HOST", "b", 1);
  ifaddrs* list = nullptr;
  ASSERT_EQ(getifaddrs(&list), 0);
  const auto text = [](const sockaddr* name) {
    return ToString(
        Endpoint::FromSockaddr(*reinterpret_cast<const sockaddr_storage*>(name))->address);
  };
  Words seen;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr->sa_family == AF_PACKET) continue;
    seen.push_back(entry->ifa_name + (" " + text(entry->ifa_addr)) + " " +
                   text(entry->ifa_netmask));
  }
  freeifaddrs(list);
  EXPECT_THAT(seen, IsSupersetOf({"lo 127.0.0.1 255.0.0.0", "ib0.8001 192.0.2.130 255.255.255.128",
                                  "eth0 2001:db8::2 ffff:ffff:ffff:ffff::"}));
  char name[IF_NAMESIZE];
  EXPECT_STREQ(if_indextoname(if_nametoindex("ib0.8001"), name), "ib0.8001");
  EXPECT_EQ(if_nametoindex("ib9"), 0);
  EXPECT_EQ(ThreadCount(), 1);
}

}  // namespace
}  // namespace portcap::sim
