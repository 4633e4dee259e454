#pragma once

// A forked child has its parent's locks and descriptors, but none of its other threads.
namespace portcap {

// Differs between a process and its child. Makes no system call.
unsigned ForkCount();

// Holds up any fork while it lives, for two seconds at most, so that no child inherits what is
// locked or open within it. Any number may live at once, on one thread too.
class NoFork {
 public:
  NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork();
};

// While it lives, children start with this descriptor closed. They must never destroy its owner.
class CloseOnFork {
 public:
  explicit CloseOnFork(int fd);
  CloseOnFork(const CloseOnFork&) = delete;
  CloseOnFork& operator=(const CloseOnFork&) = delete;
  ~CloseOnFork();

 private:
  const int fd_;
};

}  // namespace portcap
