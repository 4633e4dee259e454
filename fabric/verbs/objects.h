#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>

#include "portcap/base/result.h"
#include "portcap/fabric/transport/fifo.h"
#include "portcap/fabric/transport/grh.h"
#include "portcap/fabric/transport/qp_context.h"

// What all verbs objects have in common: who owns them, who uses them, and how calls on them fail.
// Each object derives from its public struct, so the program's pointer is one cast away from it.
namespace portcap::fabric::verbs {

using transport::BytesIn;
using transport::Denial;
using transport::Fifo;
using transport::FromVerbs;
using transport::Memory;
using transport::MemoryCursor;
using transport::SendWqe;
using transport::Sges;
using transport::ToVerbs;

inline constexpr unsigned kLocalRead = 0;  // Every region allows it, so it has no flag.
inline constexpr unsigned kRemoteChanges = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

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
    objects_.emplace(&made, Entry{std::move(object), HandleOf(made)});
    return made;
  }

  // Whether it is one of these, with the handle that it was given. Takes any pointer. As on
  // Linux, a call on any other object gives ENOENT.
  bool Has(const T* object) const {
    const auto found = objects_.find(object);
    return found != objects_.end() && found->second.handle == HandleOf(*object);
  }

  int CheckUnused(const T* object) const {
    if (!Has(object)) return ENOENT;
    if constexpr (requires { object->users; }) return object->users > 0 ? EBUSY : 0;
    return 0;
  }

  void Destroy(const T& object) { objects_.erase(&object); }

  int DestroyIfUnused(const T* object) {
    const int error = CheckUnused(object);
    if (error == 0) Destroy(*object);
    return error;
  }

  std::size_t size() const { return objects_.size(); }

  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const auto& [address, entry] : objects_) visit(*entry.object);
  }

 private:
  struct Entry {
    std::unique_ptr<T> object;
    std::uint32_t handle;
  };

  static std::uint32_t HandleOf(const T& object) {
    if constexpr (requires { object.handle; }) return object.handle;
    if constexpr (requires { object.qp_base; }) return object.qp_base.handle;
    return 0;
  }

  std::unordered_map<const T*, Entry> objects_;
};

}  // namespace portcap::fabric::verbs
