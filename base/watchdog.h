#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "portcap/base/clock.h"

namespace portcap {

// Runs jobs that may block for good, in order, on another thread. A slow job does not hold up the
// ones after it. Gives each at least `timeout`, and returns which of them finished.
// One that did not is left running, so a job must own everything that it touches.
std::vector<bool> RunWithWatchdog(std::vector<std::function<void()>> jobs, Duration timeout);

// The same for `ask(item)` on a copy of each item. An answer is empty if its call did not finish.
template <typename Items, typename Ask>
auto AskEachWithin(Duration timeout, const Items& items, const Ask& ask) {
  using Answers = std::vector<std::optional<decltype(ask(*std::begin(items)))>>;
  const auto shared = std::make_shared<Answers>(std::size(items));
  std::vector<std::function<void()>> jobs;
  jobs.reserve(shared->size());
  for (const auto& item : items) {
    jobs.emplace_back([=, i = jobs.size()] { (*shared)[i].emplace(ask(item)); });
  }
  const std::vector<bool> finished = RunWithWatchdog(std::move(jobs), timeout);
  Answers answers(finished.size());
  for (std::size_t i = 0; i < answers.size(); ++i) {
    if (finished[i]) answers[i] = std::move((*shared)[i]);
  }
  return answers;
}

template <typename Ask>
auto AskWithin(Duration timeout, const Ask& ask) {
  return std::move(
      AskEachWithin(timeout, std::array{ask}, [](const Ask& own) { return own(); })[0]);
}

}  // namespace portcap
