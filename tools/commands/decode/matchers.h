#pragma once

#include <optional>
#include <string>

#include "portcap/tools/commands/decode/log_match.h"
#include "portcap/tools/commands/decode/tokens.h"

// A matcher for each kind of line. Find takes any line of a log, so it wants a sign that the line
// is about RDMA and tells of a failure. Read takes a code that a person typed, and nothing more.
namespace portcap::decode {

std::optional<LogMatch> FindNvmeReject(const Tokens& line);
std::optional<LogMatch> FindCmEvent(const Tokens& whole);
std::optional<LogMatch> ReadCmEvent(const Tokens& whole);

std::optional<LogMatch> FindAsyncEvent(const Tokens& line);
std::optional<LogMatch> ReadAsyncEvent(const Tokens& line);
std::string NameOfAsyncEvent(int event);

std::optional<LogMatch> FindEfaCompletion(const Tokens& line);
std::optional<LogMatch> FindCompletion(const Tokens& line);
std::optional<LogMatch> ReadCompletion(const Tokens& line);
std::string NameOfCompletion(int status);

std::optional<LogMatch> FindCall(const Tokens& line);
std::optional<LogMatch> ReadCall(const Tokens& line);

std::optional<LogMatch> FindMessage(const Tokens& line);
std::optional<LogMatch> FindVagueMessage(const Tokens& line);

// Whether the line reads like a failure, but healthy programs print it.
bool IsHarmless(const Tokens& line);

// Whether the line names an RDMA library, driver or object.
bool IsAboutRdma(const Tokens& line);

inline int AsErrno(int number) { return number > 0 ? -number : number; }

}  // namespace portcap::decode
