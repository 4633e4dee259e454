#include "portcap/addr/host_source.h"

namespace portcap {
namespace {

class Fixed final : public HostSource {
 public:
  explicit Fixed(Host host) : host_(std::make_shared<Host>(std::move(host))) {}

  Result<std::shared_ptr<const Host>> Current() override { return host_; }

 private:
  const std::shared_ptr<const Host> host_;
};

}  // namespace

std::unique_ptr<HostSource> FixedHostSource(Host host) {
  return std::make_unique<Fixed>(std::move(host));
}

}  // namespace portcap
