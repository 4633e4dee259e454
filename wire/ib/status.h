#pragma once

#include <array>
#include <cstdint>

#include "portcap/base/names.h"

// Why a REJ, an APR or a SIDR_REP says no, numbered as on the wire. A peer may send any number.
namespace portcap::ib {

enum class RejectReason : std::uint16_t {
  kNoQp = 1,
  kNoEeContext = 2,
  kNoResources = 3,
  kTimeout = 4,
  kUnsupported = 5,
  kInvalidCommunicationId = 6,
  kInvalidCommunicationInstance = 7,
  kInvalidServiceId = 8,
  kInvalidTransport = 9,
  kStaleConnection = 10,
  kNoRdChannel = 11,
  kInvalidGid = 12,
  kInvalidLid = 13,
  kInvalidServiceLevel = 14,
  kInvalidTrafficClass = 15,
  kInvalidHopLimit = 16,
  kInvalidRate = 17,
  kInvalidAlternateGid = 18,
  kInvalidAlternateLid = 19,
  kInvalidAlternateServiceLevel = 20,
  kInvalidAlternateTrafficClass = 21,
  kInvalidAlternateHopLimit = 22,
  kInvalidAlternateRate = 23,
  kPortAndCmRedirect = 24,
  kPortRedirect = 25,
  kInvalidMtu = 26,
  kTooFewResponderResources = 27,
  kConsumerDefined = 28,
  kInvalidRnrRetryCount = 29,
  kDuplicateCommunicationId = 30,
  kInvalidClassVersion = 31,
  kInvalidFlowLabel = 32,
  kInvalidAlternateFlowLabel = 33,
  kVendorOptionNotSupported = 35,
};

constexpr auto NamesOf(RejectReason) {
  using enum RejectReason;
  return std::to_array<Named<RejectReason>>({
      {kNoQp, "no_qp"},
      {kNoEeContext, "no_ee_context"},
      {kNoResources, "no_resources"},
      {kTimeout, "timeout"},
      {kUnsupported, "unsupported"},
      {kInvalidCommunicationId, "invalid_communication_id"},
      {kInvalidCommunicationInstance, "invalid_communication_instance"},
      {kInvalidServiceId, "invalid_service_id"},
      {kInvalidTransport, "invalid_transport"},
      {kStaleConnection, "stale_connection"},
      {kNoRdChannel, "no_rd_channel"},
      {kInvalidGid, "invalid_gid"},
      {kInvalidLid, "invalid_lid"},
      {kInvalidServiceLevel, "invalid_service_level"},
      {kInvalidTrafficClass, "invalid_traffic_class"},
      {kInvalidHopLimit, "invalid_hop_limit"},
      {kInvalidRate, "invalid_rate"},
      {kInvalidAlternateGid, "invalid_alternate_gid"},
      {kInvalidAlternateLid, "invalid_alternate_lid"},
      {kInvalidAlternateServiceLevel, "invalid_alternate_service_level"},
      {kInvalidAlternateTrafficClass, "invalid_alternate_traffic_class"},
      {kInvalidAlternateHopLimit, "invalid_alternate_hop_limit"},
      {kInvalidAlternateRate, "invalid_alternate_rate"},
      {kPortAndCmRedirect, "port_and_cm_redirect"},
      {kPortRedirect, "port_redirect"},
      {kInvalidMtu, "invalid_mtu"},
      {kTooFewResponderResources, "too_few_responder_resources"},
      {kConsumerDefined, "consumer_defined"},
      {kInvalidRnrRetryCount, "invalid_rnr_retry_count"},
      {kDuplicateCommunicationId, "duplicate_communication_id"},
      {kInvalidClassVersion, "invalid_class_version"},
      {kInvalidFlowLabel, "invalid_flow_label"},
      {kInvalidAlternateFlowLabel, "invalid_alternate_flow_label"},
      {kVendorOptionNotSupported, "vendor_option_not_supported"},
  });
}

enum class AprStatus : std::uint8_t {
  kSuccess,
  kInvalidCommunicationId,
  kUnsupported,
  kReject,
  kRedirect,
  kSameAsPrimary,
  kInvalidQpNumber,
  kInvalidLid,
  kInvalidGid,
  kInvalidFlowLabel,
  kInvalidTrafficClass,
  kInvalidHopLimit,
  kInvalidRate,
  kInvalidServiceLevel,
};

constexpr auto NamesOf(AprStatus) {
  using enum AprStatus;
  return std::to_array<Named<AprStatus>>({
      {kSuccess, "success"},
      {kInvalidCommunicationId, "invalid_communication_id"},
      {kUnsupported, "unsupported"},
      {kReject, "reject"},
      {kRedirect, "redirect"},
      {kSameAsPrimary, "same_as_primary"},
      {kInvalidQpNumber, "invalid_qp_number"},
      {kInvalidLid, "invalid_lid"},
      {kInvalidGid, "invalid_gid"},
      {kInvalidFlowLabel, "invalid_flow_label"},
      {kInvalidTrafficClass, "invalid_traffic_class"},
      {kInvalidHopLimit, "invalid_hop_limit"},
      {kInvalidRate, "invalid_rate"},
      {kInvalidServiceLevel, "invalid_service_level"},
  });
}

enum class SidrStatus : std::uint8_t {
  kSuccess,
  kUnsupported,
  kReject,
  kNoQp,
  kRedirect,
  kInvalidClassVersion,
};

constexpr auto NamesOf(SidrStatus) {
  using enum SidrStatus;
  return std::to_array<Named<SidrStatus>>({
      {kSuccess, "success"},
      {kUnsupported, "unsupported"},
      {kReject, "reject"},
      {kNoQp, "no_qp"},
      {kRedirect, "redirect"},
      {kInvalidClassVersion, "invalid_class_version"},
  });
}

}  // namespace portcap::ib
