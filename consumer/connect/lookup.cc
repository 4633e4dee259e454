#include "portcap/consumer/connect/lookup.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/addr/lookup.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

// Only a name goes to the resolver.
bool MayBlock(std::string_view text) {
  std::string_view name = Trim(text.substr(0, text.rfind(':')));
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  return !name.empty() && name.find(':') == std::string_view::npos && !IpAddress::Parse(name);
}

// A name that has no address today need not stop the others, but a mistake in the form does.
Lookup::Found LookUpAll(const std::vector<std::string>& texts, std::span<const Link> links) {
  std::vector<Endpoint> all;
  std::optional<Error> failure;
  for (const std::string& text : texts) {
    const Lookup::Found found = LookUpEndpoint(text, links);
    if (found) {
      all.insert(all.end(), found->begin(), found->end());
    } else if (MayBlock(text) && text.find(':') != std::string::npos) {
      failure = found.error();
    } else {
      return found;
    }
  }
  if (all.empty() && failure) return *failure;
  return all;
}

}  // namespace

Result<Lookup> Lookup::Start(const std::vector<std::string>& texts, const Host& host) {
  Lookup lookup;
  if (std::ranges::none_of(texts, MayBlock)) {
    lookup.found_ = LookUpAll(texts, host.links);
    return lookup;
  }
  lookup.subject_ = Printable(Join(texts, ", "));
  ThreadPool thread_pool;
  lookup.call_ = PORTCAP_TRY(
      AsyncCall<Found>::Start(thread_pool, Duration::zero(),
                              [texts, links = host.links] { return LookUpAll(texts, links); }));
  return lookup;
}

Result<std::optional<std::vector<Endpoint>>> Lookup::Poll(const Deadline& deadline) const {
  if (found_) return PORTCAP_TRY(*found_);
  if (call_->done()) return PORTCAP_TRY(call_->result());
  if (!deadline.Passed()) return std::nullopt;
  return Error{.code = ErrorCode::kTimedOut,
               .cause = fmt::format("the resolver gave no address for {} within {}", subject_,
                                    FormatDuration(deadline.timeout())),
               .remedy = "check the name servers, or give the address",
               .os_error = ETIMEDOUT};
}

void Lookup::AddTo(WaitSet& wait_set) const {
  if (call_) wait_set.Add(call_->done_latch());
}

}  // namespace portcap
