#include "portcap/cma/iwarp/connection.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "portcap/base/errno_error.h"
#include "portcap/wire/octets.h"

namespace portcap::iwarp {
namespace {

Result<std::unique_ptr<HeldQp>> Hold(const QpHook& find_qp, std::uint32_t number) {
  auto qp = find_qp(number);
  if (!qp) return ErrnoError(EINVAL, fmt::format("the device has no iWARP QP {}", number));
  return qp;
}

Result<void> CheckDepths(ReadDepths depths, int os_error) {
  if (WithinLimit(depths)) return {};
  return ErrnoError(os_error, fmt::format("the read depths are {} and {}, and the limit is {}",
                                          depths.outgoing, depths.incoming, kMaxReadDepth));
}

Result<void> CheckSize(const Frame& frame, std::size_t payload_limit = kMaxPayloadSize) {
  if (frame.PayloadSize() <= payload_limit) return {};
  return ErrnoError(
      EINVAL, fmt::format("{} bytes of private data are {} too many", frame.private_data.size(),
                          frame.PayloadSize() - payload_limit));
}

}  // namespace

Connection::Connection(TimerQueue& timer_queue, QpHook find_qp, Settings settings, Handler handler)
    : timer_queue_(timer_queue),
      find_qp_(std::move(find_qp)),
      settings_(settings),
      handler_(std::move(handler)) {}

Connection::~Connection() {
  if (state_ == State::kRequested) stream_->Write(Encode(MakeReject(settings_, request_, {})));
  HangUp();
}

void Connection::SetHandler(Handler handler) { handler_ = std::move(handler); }

Result<void> Connection::Connect(const Offer& offer, const Dial& dial) {
  if (state_ != State::kIdle) return ErrnoError(EINVAL, "the connection is already in use");
  auto qp = PORTCAP_TRY(Hold(find_qp_, offer.qp_number));
  request_ = MakeRequest(settings_, offer.depths, offer.private_data);
  PORTCAP_TRY(CheckSize(request_));
  PORTCAP_TRY(CheckDepths(offer.depths, ENOMEM));
  auto stream = PORTCAP_TRY(dial());

  // The QP's state is looked at only when the reply comes.
  qp_ = std::move(qp);
  terms_ = {.depths = offer.depths};
  Open(std::move(stream), State::kAwaitingReply, kReplyTimeout);
  stream_->Write(Encode(request_));
  return {};
}

void Connection::AwaitRequest(std::unique_ptr<Stream> stream) {
  Open(std::move(stream), State::kAwaitingRequest, kRequestTimeout);
}

Result<void> Connection::Accept(const Offer& offer) {
  PORTCAP_TRY(CheckRequested());
  auto qp = PORTCAP_TRY(Hold(find_qp_, offer.qp_number));
  PORTCAP_TRY(ClaimRequest());
  auto answered = Answer(offer, std::move(qp));
  if (!answered) HangUp();
  return answered;
}

Result<void> Connection::Reject(ByteView private_data) {
  PORTCAP_TRY(CheckRequested());
  const Frame reject = MakeReject(settings_, request_, private_data);
  PORTCAP_TRY(CheckSize(reject));
  PORTCAP_TRY(ClaimRequest());
  stream_->Write(Encode(reject));
  HangUp();
  return {};
}

Result<void> Connection::Disconnect() {
  if (state_ == State::kAwaitingReply || state_ == State::kAwaitingRtr) disconnect_wanted_ = true;
  if (state_ == State::kEstablished) Drain();
  return {};
}

void Connection::Open(std::unique_ptr<Stream> stream, State state, Duration timeout) {
  stream_ = std::move(stream);
  stream_->Read({.on_data = [this](ByteView bytes) { OnData(bytes); },
                 .on_end = [this](int os_error) { End(os_error != 0 ? os_error : ECONNRESET); }});
  Await(state, timeout);
}

void Connection::OnData(ByteView bytes) {
  if (state_ == State::kEstablished) return;  // Its QP has no use for data.
  octets::Append(unread_, bytes);
  if (state_ == State::kAwaitingRequest) return ReadRequest();
  if (state_ == State::kAwaitingReply) return ReadReply();
  if (state_ == State::kRequested) return End(EPROTO);  // It is not the peer's turn.
  ReadRtr();
}

void Connection::ReadRequest() {
  const auto frame = TakeFrame(unread_, settings_.private_data_limit);
  if (!frame) return End(EPROTO);
  if (!*frame) return;
  request_ = **frame;
  if (request_.kind != Frame::Kind::kRequest || !unread_.empty()) return End(EPROTO);
  if (request_.markers) {
    stream_->Write(Encode(MakeReject(settings_, request_, {})));
    return End(EOPNOTSUPP);
  }
  state_ = State::kRequested;
  timeout_ = {};
  Report({.type = Event::Type::kRequest,
          .depths = MatchingDepths(request_),
          .private_data = request_.private_data});
}

void Connection::ReadReply() {
  const auto frame = TakeFrame(unread_, settings_.private_data_limit);
  if (!frame) {
    stream_->CountRefusal();
    return Abort({EINVAL, TerminateCode::kBadFrame});
  }
  if (!*frame) return;

  const Frame& reply = **frame;
  const auto verdict = JudgeReply(request_, terms_.depths, reply);
  if (const auto* objection = std::get_if<Objection>(&verdict)) {
    terms_.crc = reply.crc;
    rejected_ = reply.kind == Frame::Kind::kReply && reply.reject;
    return Abort(*objection, reply.private_data);
  }
  terms_ = std::get<Terms>(verdict);
  if (!StartQp(*qp_)) return End(EINVAL, reply.private_data);
  if (terms_.rtr) stream_->Write(EncodeEmpty(*terms_.rtr, terms_.crc));
  Establish(reply.private_data);
}

void Connection::ReadRtr() {
  const Bytes rtr = unread_;
  const auto taken = TakeFpdu(unread_, terms_.crc);
  if (!taken) return Abort({EBADMSG, TerminateCode::kBadCrc});
  if (!*taken) return;
  const FpduKind kind = **taken;
  if (kind == FpduKind::kTerminate) return End(ECONNRESET);
  if (kind != terms_.rtr) return Abort({EPROTO, TerminateCode::kNoMatchingRtr});
  if (kind == FpduKind::kEmptyRead) stream_->Write(EncodeResponseTo(rtr, terms_.crc));
  Establish();
}

Result<void> Connection::CheckRequested() const {
  if (state_ == State::kRequested || state_ == State::kAbandoned) return {};
  return ErrnoError(EINVAL, "there is no request to answer");
}

Result<void> Connection::ClaimRequest() {
  if (std::exchange(state_, State::kIdle) == State::kRequested) return {};
  return Error{ErrorCode::kDisconnected, "the peer went away before its request was answered",
               "destroy the id, and wait for the next request", ECONNRESET};
}

Result<void> Connection::Answer(const Offer& offer, std::unique_ptr<HeldQp> qp) {
  PORTCAP_TRY(CheckDepths(offer.depths, EINVAL));
  terms_ = Grant(settings_, request_, offer.depths);
  const Frame reply = MakeReply(request_, terms_, offer.private_data);
  // siw lets an accept through that is one byte longer than it can read.
  PORTCAP_TRY(CheckSize(reply, std::min(settings_.private_data_limit + 1, kMaxPayloadSize)));
  PORTCAP_TRY(StartQp(*qp));

  qp_ = std::move(qp);
  stream_->Write(Encode(reply));
  if (terms_.rtr) {
    Await(State::kAwaitingRtr, kReplyTimeout);
  } else {
    Establish();
  }
  return {};
}

Result<void> Connection::StartQp(HeldQp& qp) {
  return qp.Start(*stream_, terms_.depths, [this] {
    qp_.reset();  // It stays in the state that its owner chose.
    End(ECONNABORTED);
  });
}

void Connection::Await(State state, Duration timeout) {
  state_ = state;
  timeout_ = timer_queue_.After(timeout, [this] { End(ETIMEDOUT); });
}

void Connection::Establish(Bytes private_data) {
  const bool connector = std::exchange(state_, State::kEstablished) == State::kAwaitingReply;
  timeout_ = {};
  qp_->TakeOver({terms_.crc, connector, OnlyRtr(terms_.rtr)}, std::exchange(unread_, {}));
  Report({.type = Event::Type::kEstablished,
          .depths = terms_.depths,
          .private_data = std::move(private_data)});
  if (disconnect_wanted_) Drain();
}

void Connection::Drain() {
  std::exchange(qp_, nullptr)->Drain();
  End(0);
}

void Connection::Abort(Objection objection, Bytes private_data) {
  if (objection.terminate) stream_->Write(EncodeTerminate(*objection.terminate, terms_.crc));
  End(objection.os_error, std::move(private_data));
}

void Connection::End(int os_error, Bytes private_data) {
  const State ended = state_;
  if (os_error == EPROTO || os_error == EBADMSG) stream_->CountRefusal();
  HangUp();
  if (ended == State::kRequested) {
    state_ = State::kAbandoned;  // The owner learns of it when it answers.
  } else if (ended == State::kEstablished) {
    Report({.type = Event::Type::kClosed});
  } else {
    Report(
        {.type = ended == State::kAwaitingRequest ? Event::Type::kNoRequest : Event::Type::kFailed,
         .os_error = os_error,
         .private_data = std::move(private_data),
         .rejected = std::exchange(rejected_, false)});
  }
}

void Connection::HangUp() {
  state_ = State::kIdle;
  disconnect_wanted_ = false;
  timeout_ = {};
  unread_.clear();
  stream_.reset();
  if (const auto qp = std::exchange(qp_, nullptr)) qp->Close();
}

void Connection::Report(Event event) {
  reports_.push_back(timer_queue_.After({}, [this, event = std::move(event)] {
    reports_.pop_front();
    // A copy, since the handler may replace itself or destroy the connection.
    if (const Handler handler = handler_) handler(event);
  }));
}

}  // namespace portcap::iwarp
