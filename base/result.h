#pragma once

#include <concepts>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "portcap/base/error.h"

namespace portcap {

// A value, or why there is none. E is Error or derives from it. Any error converts to any Result,
// gaining or dropping the derived details. Reading the side that is absent is a bug.
template <typename T, std::derived_from<Error> E = Error>
class [[nodiscard]] Result {
 public:
  // NOLINTBEGIN(google-explicit-constructor): `return value;` and `return error;` are the point.
  template <typename U = T>
    requires(std::convertible_to<U, T> && !std::derived_from<std::remove_cvref_t<U>, Error>)
  Result(U&& value) : state_(std::in_place_index<0>, std::forward<U>(value)) {}
  template <std::derived_from<Error> F>
  Result(F error) : state_(std::in_place_index<1>, E{std::move(error)}) {}
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return state_.index() == 0; }

  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

  T value_or(T fallback) const {
    if (*this) return **this;
    return fallback;
  }
  const E& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, E> state_;
};

template <std::derived_from<Error> E>
class [[nodiscard]] Result<void, E> {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): `return {}` would then zero a whole Error.
  Result() {}
  template <std::derived_from<Error> F>
  Result(F error) : error_(E{std::move(error)}) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return !error_; }
  void operator*() const {}
  const E& error() const { return error_.value(); }

 private:
  std::optional<E> error_;
};

}  // namespace portcap

// Yields the value of a Result, or returns its error from the enclosing function.
#define PORTCAP_TRY(...)                                \
  __extension__({                                       \
    auto portcap_result = (__VA_ARGS__);                \
    if (!portcap_result) return portcap_result.error(); \
    *std::move(portcap_result);                         \
  })
