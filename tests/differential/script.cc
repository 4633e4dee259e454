#include "portcap/tests/differential/script.h"

#include <infiniband/verbs.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <map>
#include <set>

#include "portcap/base/file.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"

namespace portcap::differential {
namespace {

const std::set<std::string_view> kKeys = {
    "at",   "backlog", "data",     "depth",     "event", "exact",  "flags",    "flow", "flowinfo",
    "from", "group",   "in",       "length",    "level", "mask",   "modifier", "ms",   "number",
    "on",   "option",  "out",      "paths",     "pkey",  "prefix", "ps",       "qkey", "qp",
    "qpn",  "reason",  "reserved", "resources", "retry", "rnr",    "size",     "srq",  "state",
    "to",   "type",    "uid",      "valid",     "value", "vendor", "what"};

const std::map<std::string_view, std::uint64_t> kConstants = {
    {"tcp", RDMA_PS_TCP},
    {"udp", RDMA_PS_UDP},
    {"ib", RDMA_PS_IB},
    {"ipoib", RDMA_PS_IPOIB},
    {"rc", IBV_QPT_RC},
    {"uc", IBV_QPT_UC},
    {"ud", IBV_QPT_UD},
    {"xrc_send", IBV_QPT_XRC_SEND},
    {"xrc_recv", IBV_QPT_XRC_RECV},
    {"init", IBV_QPS_INIT},
    {"rtr", IBV_QPS_RTR},
    {"rts", IBV_QPS_RTS},
    {"addr", RDMA_USER_CM_QUERY_ADDR},
    {"path", RDMA_USER_CM_QUERY_PATH},
    {"gid", RDMA_USER_CM_QUERY_GID},
    {"tos", RDMA_OPTION_ID_TOS},
    {"reuseaddr", RDMA_OPTION_ID_REUSEADDR},
    {"afonly", RDMA_OPTION_ID_AFONLY},
    {"ack_timeout", RDMA_OPTION_ID_ACK_TIMEOUT},
    {"established", IBV_EVENT_COMM_EST},
    {"migrated", IBV_EVENT_PATH_MIG},
};

std::vector<std::string> WordsOf(std::string_view text) {
  const std::vector<std::string_view> words = Split(text, ' ');
  return {words.begin(), words.end()};
}

void AddLine(Script& script, std::string_view line, const std::vector<Script>& parts) {
  const std::string_view word = line.substr(0, line.find(' '));
  const std::string_view rest = Trim(line.substr(word.size()));
  if (word == "only") {
    script.columns = WordsOf(rest);
  } else if (word == "differs") {
    script.differs += (script.differs.empty() ? "" : " ") + std::string(rest);
  } else if (word == "use") {
    const auto part = std::ranges::find(parts, rest, &Script::name);
    if (part == parts.end()) throw std::runtime_error("no such part: " + std::string(line));
    script.steps.insert(script.steps.end(), part->steps.begin(), part->steps.end());
  } else {
    for (const std::string_view step : Split(line, ';')) script.steps.push_back(Step::Parse(step));
  }
}

std::vector<Script> Read(const std::filesystem::path& file, const std::vector<Script>* parts) {
  const std::string text = Must(ReadFile(file));
  std::vector<Script> scripts;
  for (const std::string_view whole : Split(text, '\n')) {
    const std::string_view line = Trim(whole.substr(0, whole.find('#')));
    if (line.starts_with("== ")) {
      scripts.push_back({.name = std::string(line.substr(3))});
    } else if (!line.empty()) {
      AddLine(scripts.at(scripts.size() - 1), line, parts != nullptr ? *parts : scripts);
    }
  }
  return scripts;
}

}  // namespace

Step Step::Parse(std::string_view line) {
  Step step;
  for (const std::string_view word : Split(Trim(line), ' ')) {
    const std::size_t equals = word.find('=');
    if (step.verb.empty()) {
      step.verb = word;
    } else if (equals == std::string_view::npos && step.subject.empty()) {
      step.subject = word;
    } else if (equals != std::string_view::npos && kKeys.contains(word.substr(0, equals))) {
      step.arguments.emplace_back(word.substr(0, equals), word.substr(equals + 1));
    } else if (!word.empty()) {
      throw std::runtime_error("cannot read the step: " + std::string(line));
    }
  }
  return step;
}

std::string Step::ToString() const {
  std::string line = subject.empty() ? verb : verb + " " + subject;
  for (const auto& [key, value] : arguments) line.append(" ").append(key).append("=").append(value);
  return line;
}

std::string_view Step::Text(std::string_view key, std::string_view otherwise) const {
  for (const auto& [candidate, value] : arguments) {
    if (candidate == key) return value;
  }
  return otherwise;
}

std::uint64_t Step::Number(std::string_view key, std::uint64_t otherwise) const {
  const std::string_view text = Text(key);
  if (text.empty()) return otherwise;
  if (const auto number = ParseNumber<std::uint64_t>(text)) return *number;
  if (!kConstants.contains(text)) throw std::runtime_error("not a number in: " + ToString());
  return kConstants.at(text);
}

std::vector<Script> ReadScripts(const std::filesystem::path& file) {
  const std::vector<Script> parts = Read(file.parent_path() / "parts.txt", nullptr);
  return Read(file, &parts);
}

}  // namespace portcap::differential
