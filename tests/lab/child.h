#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <stdexcept>

namespace portcap::lab {

// A fork of this process, with no exec. Destroying this kills it.
class Child {
 public:
  // It exits as a program does, through the static destructors: with 1 if `work` throws.
  explicit Child(const std::function<void()>& work) {
    std::fflush(nullptr);
    pid_ = fork();
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ > 0) return;
    try {
      work();
    } catch (const std::exception& failure) {
      std::fprintf(stderr, "in a child: %s\n", failure.what());
      std::exit(1);
    }
    std::exit(0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ < 0) return;
    kill(pid_, SIGKILL);
    Wait();
  }

  // As waitpid gives it.
  int Wait() {
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
    pid_ = -1;
    return status;
  }

 private:
  pid_t pid_;
};

}  // namespace portcap::lab
