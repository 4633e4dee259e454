// Under `portcap sim`. Both ends are on one host.

#include "portcap/consumer/c/messenger.h"

#include <array>
#include <memory>
#include <string>

#include "portcap/base/blocking_io.h"
#include "portcap/base/testing.h"

namespace portcap {
namespace {

constexpr int kLongWaitMs = 30'000;

class CSessionTest : public testing::Test {
 protected:
  void SetUp() override {
    const portcap_messenger_options options{.max_message_size = 1 << 20};
    ASSERT_EQ(portcap_messenger_create(":0", &options, sizeof options, &listening), PORTCAP_OK);
    ASSERT_EQ(portcap_messenger_create(nullptr, nullptr, 0, &connecting), PORTCAP_OK);
    const std::string peer = "192.0.2.1:" + std::to_string(portcap_messenger_port(listening));
    ASSERT_EQ(portcap_messenger_start_connect(connecting, peer.c_str(), kLongWaitMs, &client),
              PORTCAP_OK);
    ASSERT_EQ(Next().kind, PORTCAP_SESSION_OPENED);
    ASSERT_EQ(portcap_messenger_accept(listening, kLongWaitMs, &server), PORTCAP_OK);
  }

  void TearDown() override {
    portcap_messenger_destroy(listening);
    portcap_messenger_destroy(connecting);
    portcap_session_release(client);
    portcap_session_release(server);
    portcap_buffer_destroy(buffer);
  }

  // The client's, by way of the descriptor.
  portcap_session_event Next() {
    portcap_session_event event{};
    while (IsReadable(portcap_messenger_fd(connecting), std::chrono::milliseconds(kLongWaitMs))) {
      if (portcap_messenger_next(connecting, 0, &event, sizeof event) == PORTCAP_OK) return event;
    }
    throw std::runtime_error("no event came");
  }

  std::string ReceiveAtServer() {
    const void* data = nullptr;
    std::size_t size = 0;
    if (portcap_session_receive(server, kLongWaitMs, &data, &size) != PORTCAP_OK)
      return portcap_cause();
    return data != nullptr ? std::string(static_cast<const char*>(data), size) : "closed";
  }

  std::array<std::uint64_t, 4> memory{1, 2, 3, 4};
  portcap_buffer* buffer = nullptr;
  portcap_messenger* listening = nullptr;
  portcap_messenger* connecting = nullptr;
  portcap_session* client = nullptr;
  portcap_session* server = nullptr;
};

TEST_F(CSessionTest, TellsAnEmptyMessageFromTheClose) {
  EXPECT_EQ(portcap_session_send(client, nullptr, 0, -1), PORTCAP_OK);
  EXPECT_EQ(portcap_session_shutdown(client), PORTCAP_OK);
  EXPECT_EQ(ReceiveAtServer(), "");
  EXPECT_EQ(ReceiveAtServer(), "closed");
  EXPECT_EQ(portcap_session_send(server, "bye", 3, -1), PORTCAP_OK);
  EXPECT_EQ(portcap_session_close(server, kLongWaitMs), PORTCAP_OK);

  const portcap_session_event reply = Next();
  EXPECT_EQ(std::string(static_cast<const char*>(reply.message), reply.message_size), "bye");
  EXPECT_EQ(portcap_session_id(reply.session), portcap_session_id(client));
  portcap_session_release(reply.session);  // A likely mistake, which does no harm.
  EXPECT_EQ(Next().kind, PORTCAP_SESSION_PEER_CLOSED);
  const portcap_session_event end = Next();
  EXPECT_EQ(std::tuple(end.kind, end.result, end.message),
            std::tuple(PORTCAP_SESSION_ENDED, PORTCAP_OK, nullptr));
}

TEST_F(CSessionTest, Transfers) {
  ASSERT_EQ(portcap_buffer_borrow(memory.data(), sizeof memory, PORTCAP_ACCESS_ATOMIC, &buffer),
            PORTCAP_OK);
  portcap_region region{};
  ASSERT_EQ(portcap_session_expose(server, {buffer, 16, 16}, PORTCAP_ACCESS_ATOMIC, &region),
            PORTCAP_OK);
  EXPECT_EQ(portcap_region_size(region), 16U);
  const std::array batch{portcap_operation{PORTCAP_WRITE, {buffer, 0, 8}, region},
                         portcap_operation{PORTCAP_COMPARE_SWAP, {buffer, 8, 8}, region, 8, 9, 4}};
  ASSERT_EQ(portcap_session_transfer(client, batch.data(), batch.size(), "done", 4), PORTCAP_OK);
  EXPECT_THAT(memory, testing::ElementsAre(1, 4, 1, 9));
  EXPECT_EQ(ReceiveAtServer(), "done");

  EXPECT_EQ(portcap_session_revoke(server, region), PORTCAP_OK);
  ASSERT_EQ(portcap_session_start_transfer(client, 5, &batch[1], 1, nullptr, 0), PORTCAP_OK);
  const portcap_session_event failed = Next();
  EXPECT_EQ(std::pair(failed.tag, failed.result),
            std::pair(std::uint64_t{5}, PORTCAP_TRANSFER_FAILED));
  EXPECT_THAT(portcap_cause(), testing::HasSubstr("no such region"));
  ASSERT_EQ(portcap_session_start_send(client, 6, {buffer, 0, 1}), PORTCAP_OK);
  EXPECT_EQ(Next().tag, 6U);
  EXPECT_EQ(ReceiveAtServer(), "\1");

  portcap_session_status status{};
  portcap_rail_status rail{};
  ASSERT_EQ(portcap_session_query(client, &status, sizeof status), PORTCAP_OK);
  ASSERT_EQ(portcap_session_query_rail(client, 0, &rail, sizeof rail), PORTCAP_OK);
  EXPECT_EQ(status.messages_sent, 2U);
  EXPECT_STREQ(rail.port, "mixed0/1");
  EXPECT_EQ(portcap_session_query_rail(client, 99, &rail, sizeof rail), PORTCAP_INVALID_ARGUMENT);
}

TEST_F(CSessionTest, RefusesWhatIsWrongAndReportsAnAbort) {
  const std::string too_long((1 << 20) + 1, '.');
  portcap_region region{};
  EXPECT_EQ(portcap_session_send(client, too_long.data(), too_long.size(), -1),
            PORTCAP_INVALID_ARGUMENT);
  EXPECT_EQ(portcap_session_send(client, nullptr, 1, -1), PORTCAP_INVALID_ARGUMENT);
  EXPECT_EQ(portcap_session_expose(client, {nullptr, 0, 8}, PORTCAP_ACCESS_READ, &region),
            PORTCAP_INVALID_ARGUMENT);
  EXPECT_EQ(portcap_buffer_borrow(memory.data(), 8, static_cast<portcap_access>(7), &buffer),
            PORTCAP_INVALID_ARGUMENT);
  portcap_session* other = nullptr;
  ASSERT_EQ(portcap_session_retain(client, &other), PORTCAP_OK);
  EXPECT_EQ(portcap_session_abort(other), PORTCAP_OK);
  portcap_session_release(other);
  EXPECT_THAT(ReceiveAtServer(), testing::HasSubstr("called Abort"));
}

}  // namespace
}  // namespace portcap
