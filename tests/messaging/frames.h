#pragma once

#include <array>

#include "portcap/consumer/messaging/protocol.h"
#include "portcap/wire/octets.h"

// For tests that play a session's peer by hand.
namespace portcap::messaging {

inline Bytes Frame(const FrameHeader& header, std::initializer_list<ByteView> parts = {}) {
  Bytes frame(FrameHeader::kSize);
  header.EncodeTo(std::span(frame).first<FrameHeader::kSize>());
  for (const ByteView part : parts) octets::Append(frame, part);
  return frame;
}

inline Bytes ControlFrame(const Control& control) {
  std::array<std::byte, kControlSize> bytes{};
  EncodeControl(control, bytes);
  return Frame({}, {bytes});
}

}  // namespace portcap::messaging
