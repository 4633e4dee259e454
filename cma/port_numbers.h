#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <utility>

#include "portcap/base/result.h"
#include "portcap/cma/addressing.h"

namespace portcap::cma {

// Who holds which port number, in each of the four port spaces.
class PortNumbers {
 public:
  // Gives its number back when destroyed. Must not outlive the table.
  class Lease;

  PortNumbers(std::uint16_t first_ephemeral, std::uint16_t last_ephemeral, std::uint64_t seed);

  // Takes the number in `holder.source`, or picks one and puts it there if that is 0. `holder` must
  // outlive the lease.
  Result<std::unique_ptr<Lease>> Take(Addressing& holder, bool privileged);

  std::size_t size() const { return holders_.size(); }

 private:
  using Number = std::pair<PortSpace, std::uint16_t>;
  using Holders = std::multimap<Number, const Addressing*>;

  Result<void> CheckFree(Number number, const Addressing& holder, bool reuse_address) const;
  Result<std::uint16_t> PickEphemeral(PortSpace space, const Addressing& holder);

  const std::uint16_t first_ephemeral_;
  const std::uint16_t last_ephemeral_;
  std::minstd_rand random_;
  std::uint16_t last_picked_ = 0;
  std::uint64_t leases_made_ = 0;
  Holders holders_;
};

class PortNumbers::Lease {
 public:
  Lease(PortNumbers& table, Holders::iterator entry) : table_(table), entry_(entry) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { table_.holders_.erase(entry_); }

  bool IsNewerThan(const Lease& other) const { return serial_ > other.serial_; }

  // Fails if it is shared only by leave of reuseaddr.
  Result<void> CheckExclusive() const {
    return table_.CheckFree(entry_->first, *entry_->second, false);
  }

 private:
  PortNumbers& table_;
  const Holders::iterator entry_;
  const std::uint64_t serial_ = table_.leases_made_++;
};

}  // namespace portcap::cma
