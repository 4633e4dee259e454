#include "portcap/cma/ib/agent.h"

#include "portcap/cma/ib/agent_state.h"

namespace portcap::ib {
namespace {

// Near inputs give far outputs.
std::uint64_t Scatter(std::uint64_t value) {
  value = (value + 1) * 0x9e37'79b9'7f4a'7c15;
  return value ^ value >> 32;
}

}  // namespace

std::pair<std::unique_ptr<Id>, Connection&> AgentState::Create() {
  // In a message, id 0 stands for one that is not known.
  do {
    ++last_id;
  } while (last_id == 0 || connections.contains(last_id));
  Connection& connection =
      connections.emplace(last_id, Connection{.board = *this, .local_id = last_id}).first->second;
  std::unique_ptr<Id> id(new Id(connection));
  connection.owner = id.get();
  return {std::move(id), connection};
}

void AgentState::Send(PathRecord path, const Mad& mad) const {
  const PkeyEntry* entry = FindPkey(port, path.pkey);
  if (entry == nullptr) return;
  path.pkey = entry->pkey;
  if (port.lid) path.local_lid = static_cast<std::uint16_t>(*port.lid);
  send({std::move(path), mad});
}

Agent::Agent(TimerQueue& timer_queue, Port port, std::function<void(const Datagram&)> send,
             Options options)
    : board_(new AgentState{timer_queue, std::move(port), std::move(send), options}) {
  const std::uint64_t place = Scatter(board_->guid().value) + board_->port.number;
  const std::uint64_t start = Scatter(Scatter(options.seed) ^ place);
  board_->transaction_prefix = static_cast<std::uint32_t>(start >> 32);
  board_->last_id = static_cast<std::uint32_t>(start);
}

Agent::~Agent() = default;

void Agent::SetPort(Port port) { board_->port = std::move(port); }

std::unique_ptr<Id> Agent::CreateId(Handler handler) {
  std::unique_ptr<Id> id = board_->Create().first;
  id->SetHandler(std::move(handler));
  return id;
}

std::size_t Agent::id_count() const { return board_->connections.size(); }

}  // namespace portcap::ib
