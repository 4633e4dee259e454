#pragma once

#include <cstdint>
#include <optional>

#include "portcap/base/bytes.h"
#include "portcap/base/result.h"
#include "portcap/wire/iwarp/ddp.h"

// The few framed messages that belong to a handshake (RFC 5040, RFC 5041 and RFC 6581).
namespace portcap::iwarp {

enum class FpduKind { kEmptySend, kEmptyWrite, kEmptyRead, kEmptyReadResponse, kTerminate, kOther };

// Each as the first message on its queue. `kind` is one of the four empty ones.
Bytes EncodeEmpty(FpduKind kind, bool crc);
Bytes EncodeTerminate(TerminateCode code, bool crc);

// For the sink of the empty READ that starts these bytes.
Bytes EncodeResponseTo(ByteView empty_read, bool crc);

// Takes an FPDU off the front of what a stream has brought so far, or nothing while it is not
// whole. Takes any bytes, and fails with EBADMSG on a wrong CRC.
Result<std::optional<FpduKind>> TakeFpdu(Bytes& unread, bool crc);

}  // namespace portcap::iwarp
