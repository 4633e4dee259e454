// The library's guarantees on the kernel's rxe and siw.

#include "portcap/tests/guarantees/testbed.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::guarantees {
namespace {

// Both ends are on one device.
class KernelTestbed final : public Testbed {
 public:
  explicit KernelTestbed(const std::string& driver) {
    lab::PrepareGuest();
    lab::AddAddressedDevice(driver);
    client = server = DefaultEnvironment();
    address = "192.0.2.1";
    iwarp = driver == "siw";
    emulated = true;
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): later tests could not be trusted.
  ~KernelTestbed() override {
    Heal();
    lab::ResetGuest();
  }

  // rxe's packets to itself pass no netdev, but a QP in the error state drops them.
  void Cut(Connection& end) override {
    if (iwarp) {
      lab::Shell("tc qdisc add dev lo root netem loss 100%");
      cut_ = true;
      return;
    }
    ibv_qp_attr dead{.qp_state = IBV_QPS_ERR};
    ASSERT_EQ(ibv_modify_qp(end.qp(), &dead, IBV_QP_STATE), 0);
  }

  void Heal() override {
    if (std::exchange(cut_, false)) lab::Shell("tc qdisc delete dev lo root");
  }

 private:
  bool cut_ = false;
};

TestbedMaker On(const std::string& driver) {
  return {driver, [driver] { return std::make_unique<KernelTestbed>(driver); }};
}

INSTANTIATE_TEST_SUITE_P(, GuaranteeTest, testing::Values(On("rxe"), On("siw")),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace portcap::guarantees
