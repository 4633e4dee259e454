#pragma once

#include <filesystem>

#include "portcap/addr/host.h"
#include "portcap/base/bytes.h"
#include "portcap/tools/hardware/hardware.h"

// `root` holds sys/ and proc/, live or captured. Any of these may hang on wedged firmware.
namespace portcap::hardware {

std::map<std::string, Card> ReadCards(const std::filesystem::path& root, const PortTable& table);

Result<PciTree> ReadPciTree(const std::filesystem::path& root);

GpuDirect ReadGpuDirect(const std::filesystem::path& root, const PciFunction& gpu);

// Of each RoCE port of which anything is known. `live` also asks this kernel, by DCB netlink.
std::map<std::string, Qos> ReadQos(const std::filesystem::path& root, const Host& host, bool live);

// Takes what a reply to DCB_CMD_IEEE_GET holds.
void ParseDcb(ByteView reply, const Device& device, Qos& qos);

}  // namespace portcap::hardware
