#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ostream>
#include <stdexcept>

#include "portcap/base/result.h"

// For tests of code that returns a Result.
namespace portcap {

inline void PrintTo(const Error& error, std::ostream* out) {
  *out << NameOf(error.code) << ": " << error.cause << " (" << error.remedy << ")";
}

template <typename T, typename E>
void PrintTo(const Result<T, E>& result, std::ostream* out) {
  *out << (result ? "a value" : testing::PrintToString(Error(result.error())));
}

// The value; or the test ends here, with the error.
template <typename T, typename E>
T Must(Result<T, E> result) {
  if (!result) throw std::runtime_error(testing::PrintToString(result));
  return *std::move(result);
}

template <typename E>
void Must(const Result<void, E>& result) {
  if (!result) throw std::runtime_error(testing::PrintToString(result));
}

// An error of this code that has `words` in its cause, and offers a remedy.
MATCHER_P2(FailsWith, code, words, "") {
  return !arg && arg.error().code == code && arg.error().cause.find(words) != std::string::npos &&
         !arg.error().remedy.empty();
}

}  // namespace portcap
