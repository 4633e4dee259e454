#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "portcap/fabric/capture/capture.h"

namespace portcap {

// Checks a capture against an independent decoder. Skips where tshark is not installed.
class TsharkTest : public testing::Test {
 protected:
  void SetUp() override;

  // Each string describes one packet that passes `filter`, as words of the form field=value. A
  // number may be in either base, and a field that starts with a dot continues the last word that
  // ended in a colon: "ip: .ttl=64". None may be malformed, fail a checksum or be out of sequence.
  void ExpectPackets(const std::vector<std::string>& packets, const std::string& filter = "frame");

  // One protocol's part of each packet, in tshark's words.
  std::string Details(const std::string& protocol) const;

  fabric::Capture capture;
};

}  // namespace portcap
