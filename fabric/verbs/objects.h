#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>

#include "portcap/base/result.h"

// What all verbs objects have in common: who owns them, who uses them, and how calls on them fail.
// Each object derives from its public struct, so the program's pointer is one cast away from it.
namespace portcap::fabric::verbs {

// A verb can tell its caller an errno and nothing more. Here an `int` result is 0 or an errno.
inline Error Errno(int os_error) { return {.os_error = os_error}; }

// The three ways in which libibverbs fails.
inline int Report(int os_error) {
  if (os_error != 0) errno = os_error;
  return os_error;
}
inline int MinusOne(int os_error) {
  errno = os_error;
  return -1;
}
inline std::nullptr_t Null(int os_error) {
  errno = os_error;
  return nullptr;
}

constexpr bool HasAny(std::uint64_t flags, std::uint64_t wanted) { return (flags & wanted) != 0; }
constexpr bool HasAll(std::uint64_t flags, std::uint64_t wanted) { return (wanted & ~flags) == 0; }

// Programs and other objects hold its address.
struct NonCopyable {
  NonCopyable() = default;
  NonCopyable(const NonCopyable&) = delete;
  NonCopyable& operator=(const NonCopyable&) = delete;
};

// Counts in an object's `users`, so that destroying it gives EBUSY. May be null.
template <typename T>
class Use : NonCopyable {
 public:
  explicit Use(T* object) : object_(object) {
    if (object_ != nullptr) ++object_->users;
  }
  ~Use() {
    if (object_ != nullptr) --object_->users;
  }

  explicit operator bool() const { return object_ != nullptr; }
  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }

 private:
  T* object_;
};

// Objects that last until the program destroys them, or closes their context.
template <typename T>
class Owned {
 public:
  template <typename... Arguments>
  T& Make(Arguments&&... arguments) {
    auto object = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    T& made = *object;
    objects_.emplace(&made, std::move(object));
    return made;
  }

  void Destroy(const T& object) { objects_.erase(&object); }

  int DestroyIfUnused(const T& object) {
    if (object.users > 0) return EBUSY;
    Destroy(object);
    return 0;
  }

  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const auto& [address, object] : objects_) visit(*object);
  }

 private:
  std::unordered_map<const T*, std::unique_ptr<T>> objects_;
};

}  // namespace portcap::fabric::verbs
