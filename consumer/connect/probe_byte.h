#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <optional>

#include "portcap/consumer/remote_memory.h"
#include "portcap/provider/domain.h"

namespace portcap {

// A byte of the library's own, which lets a probe be a READ of one byte and not an empty one.
//
// If siw is sending when an empty READ arrives, it answers with the memory of its previous request,
// and that ends the connection. So an end on siw offers such a byte behind its private data, and a
// peer that is offered one reads it into its own.
class ProbeByte {
 public:
  static constexpr std::size_t kOfferSize = 8 + RemoteAddress::kEncodedSize;

  // Null if it cannot be registered, as for want of locked memory.
  static std::unique_ptr<ProbeByte> Register(std::shared_ptr<const Domain> domain,
                                             bool sink_needs_remote_write);

  void AppendOffer(Bytes& private_data) const;
  static std::optional<RemoteAddress> RemoveOffer(Bytes& private_data);

  ibv_sge sink() const;

 private:
  ProbeByte() = default;

  std::shared_ptr<const Domain> domain_;
  std::shared_ptr<std::byte> byte_;
  Owned<ibv_mr> region_{nullptr, nullptr};
};

}  // namespace portcap
