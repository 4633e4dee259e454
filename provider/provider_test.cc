#include <dlfcn.h>
#include <unistd.h>

#include <thread>

#include "portcap/base/file.h"
#include "portcap/base/testing.h"
#include "portcap/examples/counting_provider/call_counts.h"
#include "portcap/provider/domain.h"
#include "portcap/provider/ibverbs_provider.h"
#include "portcap/provider/load.h"

namespace portcap {
namespace {

constexpr char kCountingLibrary[] = "examples/counting_provider/libcounting_provider.so";
constexpr PortName kPlainPort{"card0", 1};
constexpr PortName kXrcPort{"card0", 2};

struct LaterInterface {
  static constexpr InterfaceGuid kGuid{{1, 2, 3}};
  int (*something)() = Unsupported{};
};

// Makes contexts and PDs, and leaves the rest null, as a C provider's table would be.
const void* QuerySmall(void*, const InterfaceGuid* guid, const PortName* port) {
  static const BaseVerbs base = [] {
    auto verbs = std::bit_cast<BaseVerbs>(std::array<std::byte, sizeof(BaseVerbs)>{});
    verbs.open_device = [](void* self, const char*) {
      return new ibv_context{.cmd_fd = *static_cast<int*>(self)};
    };
    verbs.close_device = [](ibv_context* context) { return delete context, 0; };
    verbs.alloc_pd = [](ibv_context* context) { return new ibv_pd{.context = context}; };
    verbs.dealloc_pd = [](ibv_pd* pd) { return delete pd, 0; };
    return verbs;
  }();
  static constexpr XrcVerbs kXrc{.close_xrcd = [](ibv_xrcd*) { return 0; }};
  if (*guid == BaseVerbs::kGuid) return &base;
  return *guid == XrcVerbs::kGuid && port->number == kXrcPort.number ? &kXrc : nullptr;
}

int small_self = 42;
const Provider kSmall{&small_self, QuerySmall};
const Port kPort{.device = {.name = "card0"}, .number = 1};

TEST(ProviderTest, AnUnknownGuidIsUnsupported) {
  EXPECT_FALSE(kSmall.Query<LaterInterface>(kPlainPort));
  EXPECT_FALSE(IbverbsProvider().Query<LaterInterface>(kPlainPort));
  EXPECT_TRUE(IbverbsProvider().Query<BaseVerbs>(kPlainPort));
  EXPECT_THAT(Domain::Open(Provider{}, kPort), FailsWith(ErrorCode::kUnsupported, "card0/1"));
}

TEST(ProviderTest, XrcIsOfferedPortByPort) {
  EXPECT_FALSE(kSmall.Query<XrcVerbs>(kPlainPort));
  EXPECT_EQ(kSmall.Query<XrcVerbs>(kXrcPort).value().close_xrcd(nullptr), 0);
  EXPECT_FALSE(IbverbsProvider().Query<XrcVerbs>({"no such device", 1}));
}

TEST(ProviderTest, EmptySlotsFailInsteadOfCrashing) {
  const BaseVerbs verbs = kSmall.Query<BaseVerbs>(kPlainPort).value();
  EXPECT_EQ(verbs.modify_qp(nullptr, nullptr, 0), EOPNOTSUPP);
  verbs.ack_cq_events(nullptr, 1);
  const auto cq = Must(Domain::Open(kSmall, kPort))->CreateCq(1, nullptr);
  ASSERT_FALSE(cq);
  EXPECT_EQ(cq.error().os_error, EOPNOTSUPP);
}

TEST(LoadProviderTest, TheExampleWrapsAnotherAndCountsItsCalls) {
  const Provider counting = Must(LoadProvider(kCountingLibrary, kSmall));
  const auto counts = counting.Query<example::CallCounts>(kPlainPort).value();
  const std::shared_ptr<Domain> domain = Must(Domain::Open(counting, kPort));
  EXPECT_FALSE(domain->CreateCq(1, nullptr));
  EXPECT_FALSE(domain->CreateCq(1, nullptr));
  EXPECT_EQ(counts.count("open_device"), 1U);
  EXPECT_EQ(counts.count("create_cq"), 2U);
  EXPECT_EQ(counts.count("create_qp"), 0U);

  const Owned<ibv_context> context(domain->verbs().open_device(counting.self, "card0"),
                                   domain->verbs().close_device);
  EXPECT_EQ(context->cmd_fd, small_self);
  EXPECT_TRUE(counting.Query<XrcVerbs>(kXrcPort));
  EXPECT_FALSE(counting.Query<XrcVerbs>(kPlainPort));

  const Provider another = IbverbsProvider();
  EXPECT_FALSE(Must(LoadProvider(kCountingLibrary, another)).Query<BaseVerbs>(kPlainPort));
}

TEST(IbverbsProviderTest, AChildForkedWhileAThreadOpensADeviceCanOpenOne) {
  const Provider provider = IbverbsProvider();
  const auto open = [&] {
    return provider.Query<BaseVerbs>(kPlainPort)
        .value()
        .open_device(provider.self, "no such device");
  };
  const std::jthread opener([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::microseconds(1)))
      open();
  });
  const auto open_or_be_killed = [&] {
    alarm(10);
    _exit(open() == nullptr ? 0 : 1);
  };
  for (int i = 0; i < 300; ++i) ASSERT_EXIT(open_or_be_killed(), testing::ExitedWithCode(0), "");
}

TEST(LoadProviderTest, SaysWhatIsWrongWithABadLibrary) {
  const TemporaryDirectory directory = Must(TemporaryDirectory::Create());
  const std::filesystem::path text = directory.path() / "text.so";
  Must(ReplaceFile(text, std::string(100, 'x')));
  Dl_info other{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "ibv_open_device"), &other), 0);

  const std::pair<std::filesystem::path, std::string> cases[] = {
      {"", "not a file"},
      {"libc.so.6", "not a file"},
      {directory.path(), "not a file"},
      {text, "invalid ELF header"},
      {other.dli_fname, "lacks portcap_query_interface"},
  };
  for (const auto& [library, words] : cases) {
    EXPECT_THAT(LoadProvider(library, kSmall), FailsWith(ErrorCode::kInvalidFile, words));
  }
}

}  // namespace
}  // namespace portcap
