#pragma once

#include <string_view>

// The counters under a port's counters/ and hw_counters/ that stand still on a healthy fabric.
namespace portcap::doctor {

enum class Trouble {
  kLink,        // Of the cable, so even an old count matters.
  kTraffic,     // Which any job that has failed leaves behind.
  kCongestion,  // Which a busy fabric has, though nothing is wrong with it.
};

struct CounterKind {
  std::string_view names;  // With spaces between. Each driver has its own.
  std::string_view meaning;
  std::string_view advice;
  Trouble trouble = Trouble::kTraffic;
};

inline constexpr CounterKind kCounterKinds[] = {
    {"link_downed link_error_recovery", "the link fell or retrained",
     "check the cable and the switch port", Trouble::kLink},
    {"symbol_error port_rcv_errors port_rcv_remote_physical_errors local_link_integrity_errors "
     "excessive_buffer_overrun_errors rx_icrc_encapsulated",
     "packets arrived damaged", "clean, reseat or replace the cable", Trouble::kLink},
    {"port_rcv_constraint_errors port_xmit_constraint_errors", "packets had the wrong pkey",
     "compare the partitions at both ends"},
    {"local_ack_timeout_err completer_retry_err retry_exceeded_err req_transport_retries_exceeded "
     "roce_adp_retrans to_retransmits max_retry_exceeded ip4RetransSegs ip6RetransSegs "
     "tcpRetransSegs requester_timeout requester_retries_exceeded",
     "the peer did not answer in time", "check the GID, the route and the MTU with `portcap ping`"},
    {"unresponsive_remote_events impaired_remote_conn_events", "a peer of EFA was unresponsive",
     "check that the peer is alive, and that the security group allows all traffic to and from "
     "itself"},
    {"packet_seq_err out_of_sequence implied_nak_seq_err duplicate_request out_of_seq_request "
     "rcvd_seq_err seq_err_naks_rcvd port_xmit_discards rx_roce_discards "
     "requester_oos_nak responder_oos responder_dup_request rx_drops",
     "packets were lost or reordered", "check flow control and the MTU along the path"},
    {"out_of_buffer rnr_nak_retry_err req_rnr_retries_exceeded rcvd_rnr_err send_rnr_err "
     "retry_rnr_exceeded_err rnr_naks_rcvd requester_rnr_nak responder_rnr_nak "
     "requester_rnr_nak_retries_exceeded",
     "a message found no receive posted", "have the receiving program post more receives"},
    {"req_cqe_error resp_cqe_error req_remote_access_errors resp_remote_access_errors "
     "req_remote_invalid_request resp_local_length_error send_err rdma_read_wr_err "
     "rdma_write_wr_err "
     "nak_access_error nak_inv_req",
     "work requests failed", "give the program's completion status to `portcap decode`"},
    {"np_cnp_sent np_ecn_marked_roce_packets rp_cnp_handled cnpSent cnpHandled port_xmit_wait "
     "tx_cnp_pkts rx_cnp_pkts rx_ecn_marked_pkts received_cnps retrans_timeout_events",
     "the fabric is congested", "if throughput suffers, look for the busy link",
     Trouble::kCongestion},
};

// Null for any other counter.
const CounterKind* KindOfCounter(std::string_view name);

}  // namespace portcap::doctor
