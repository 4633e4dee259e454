#pragma once

#include <atomic>
#include <cstdarg>
#include <set>
#include <string_view>

// Finding symbols without dlsym, which this library replaces.
namespace portcap::fabric::preload {

// The definition that this library's own hides. It must exist. This does not lock, allocate or call
// libc, so it is safe in a signal handler, and while a sanitizer is still starting.
void* FindHidden(const char* name, std::atomic<void*>& cache);

// As it was given in LD_PRELOAD.
const char* OwnPath();

bool IsInLibibverbs(const void* code);

// By the program and its libraries, but for libibverbs' own drivers.
std::set<std::string_view> VerbsImportedButNotReplaced();

}  // namespace portcap::fabric::preload

// The function that a call would have reached without this library.
#define PORTCAP_REAL(function)                                       \
  reinterpret_cast<decltype(&::function)>([] {                       \
    static constinit std::atomic<void*> cache;                       \
    return ::portcap::fabric::preload::FindHidden(#function, cache); \
  }())

// The argument after `last`, in a function that takes "...".
#define PORTCAP_ARGUMENT_AFTER(last, Type) \
  __extension__({                          \
    va_list rest;                          \
    va_start(rest, last);                  \
    const auto value = va_arg(rest, Type); \
    va_end(rest);                          \
    value;                                 \
  })
