#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "portcap/fabric/verbs/keys.h"
#include "portcap/fabric/verbs/receive_queue.h"

namespace portcap::fabric::verbs {

class Qp;

// Looks for mistakes in one QP's requests. It reports only what no correct program does.
class QpChecks {
 public:
  explicit QpChecks(const Qp& qp) : qp_(qp) {}

  // Notes what the later calls compare with. True if it is worth holding the work back for them.
  bool OnPost(SendWqe& work) const;

  // Before the last of its source is first sent.
  void CheckSource(SendWqe& work);

  // Whether to drop the work that the QP holds as it is destroyed.
  bool CheckDestroy(const Fifo<SendWqe>& held);

  // Some memory was out of reach.
  void Explain(const SendWqe& work);
  void Explain(const Receive& receive, const Pd& pd);
  void ExplainRemote(const ibv_sge& range, unsigned access, const Pd& pd);

  void Reset() { explained_ = false; }

 private:
  Checker& checker() const;
  bool IsReliable() const;
  std::optional<std::uint64_t>& last_message();
  void Report(Check check, const std::string& request, std::string_view mistake) const;
  void Explain(const std::string& request, const Sges& sges, bool had_valid_keys, const Pd& pd);

  const Qp& qp_;
  std::optional<std::uint64_t> last_message_;  // The hash of the last SEND.
  bool explained_ = false;                     // A transport tries a burst again packet by packet.
};

}  // namespace portcap::fabric::verbs
