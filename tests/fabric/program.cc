#include "portcap/tests/fabric/program.h"

#include <cerrno>

namespace portcap::fabric {
namespace {

template <Plain Command, Plain Reply>
int Run(Channel& channel, std::uint32_t number, const Command& command, Reply& reply) {
  const struct {
    rdma_ucm_cmd_hdr header;
    Command command;
  } request{{.cmd = number, .in = sizeof command, .out = sizeof reply}, command};
  return channel.Execute(BytesOf(request), WritableBytesOf(reply));
}

template <typename Parameters>
CmParameters Read(const Parameters& peer) {
  const ByteView data = BytesOf(peer.private_data).first(peer.private_data_len);
  return {.qp_number = peer.qp_num, .private_data = {data.begin(), data.end()}};
}

}  // namespace

sockaddr_storage At(std::string_view address, std::uint16_t port) {
  return Endpoint{IpAddress::Parse(address).value(), port}.ToSockaddr();
}

// Can be closed while ids still refer to it.
class Program::MortalChannel final : public Channel {
 public:
  explicit MortalChannel(std::unique_ptr<Channel> open) : open_(std::move(open)) {}

  int Execute(ByteView request, std::span<std::byte> reply) override {
    return open_ ? open_->Execute(request, reply) : EBADF;
  }
  int ready_fd() const override { return open_->ready_fd(); }
  std::uint32_t handle() const override { return open_->handle(); }

  void Close() { open_.reset(); }

 private:
  std::unique_ptr<Channel> open_;
};

Result<Program> Program::Start(Fabric& fabric, std::string_view host, rdma_ucm_port_space space) {
  const std::shared_ptr<ChannelSource> source = PORTCAP_TRY(fabric.ChannelsOf(host));
  std::unique_ptr<Channel> channel = PORTCAP_TRY(source->Open());
  return Program(std::make_shared<MortalChannel>(std::move(channel)), space);
}

Result<CmId> Program::CreateId() const {
  const rdma_ucm_create_id command{.uid = 1, .ps = static_cast<std::uint16_t>(space_)};
  rdma_ucm_create_id_resp created{};
  if (const int os_error = Run(*channel_, RDMA_USER_CM_CMD_CREATE_ID, command, created)) {
    return SystemError("create an id", os_error);
  }
  return Adopt({.id = created.id});
}

Result<CmId> Program::Listen(const sockaddr_storage& address) const {
  CmId id = PORTCAP_TRY(CreateId());
  PORTCAP_TRY(id.Bind(address));
  PORTCAP_TRY(id.Listen(0));
  return id;
}

CmId Program::Adopt(const CmEvent& request) const { return CmId::Adopt(channel_, request); }

std::optional<CmEvent> Program::NextEvent() const {
  rdma_ucm_event_resp event{};
  if (Run(*channel_, RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{}, event) != 0) return {};
  return CmEvent{
      .type = static_cast<CmEventType>(event.event),
      .id = event.id,
      .status = static_cast<int>(event.status),
      .parameters = space_ == RDMA_PS_TCP ? Read(event.param.conn) : Read(event.param.ud)};
}

void Program::Die() { channel_->Close(); }

}  // namespace portcap::fabric
