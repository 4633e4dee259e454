#pragma once

#include <memory>

#include "portcap/addr/host_source.h"
#include "portcap/capabilities/linux/notifier.h"

// Makes a HostSource of a way to read a host and a way to hear of its changes.
namespace portcap {

// Announcements about one host. Calls come one at a time, save for fd().
class HostSubscription {
 public:
  struct Reading {
    std::shared_ptr<const Host> host;
    bool settling = false;  // The ports may yet follow what was announced, without a word.
    bool polled = false;    // They may change at any time without one.
  };

  virtual ~HostSubscription() = default;

  // Readable while announcements wait.
  virtual int fd() const = 0;

  virtual Notices Drain() = 0;

  // What `notices` do not touch may be taken from `before`, which is null at first.
  virtual Result<Reading> Read(const Host* before, const Notices& notices) = 0;

  // Some things are never announced, such as a sysctl. This cheap look is taken every second while
  // anyone watches, or while it is due. True if the ports must be read again.
  virtual bool PollDevices() { return false; }
  virtual bool poll_due() const { return false; }
};

// Thread-safe. Both calls are about the calling thread's network namespace.
class HostReader {
 public:
  virtual ~HostReader() = default;
  virtual Result<std::shared_ptr<const Host>> Read() const = 0;
  virtual Result<std::unique_ptr<HostSubscription>> Subscribe() const = 0;
};

// It reads afresh while nobody holds a latch, and has no thread until someone first takes one.
std::unique_ptr<HostSource> MonitoredHostSource(std::shared_ptr<const HostReader> reader);

}  // namespace portcap
