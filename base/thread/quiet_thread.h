#pragma once

#include <pthread.h>

#include <csignal>
#include <functional>
#include <system_error>
#include <thread>

#include "portcap/base/result.h"

namespace portcap {

// A thread that takes none of the program's signals.
inline Result<std::thread> StartQuietThread(std::function<void()> run) {
  struct SignalsBlocked {
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  };

  const SignalsBlocked inherited;
  try {
    return std::thread(std::move(run));
  } catch (const std::system_error& failure) {
    Error error = SystemError("start a thread", failure.code().value());
    error.remedy = "raise the limit on processes (ulimit -u)";
    return error;
  }
}

}  // namespace portcap
