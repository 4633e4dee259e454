#include "portcap/consumer/connect/probe_byte.h"

#include <algorithm>

#include "portcap/provider/registrable_memory.h"

namespace portcap {
namespace {

using namespace std::string_view_literals;

// The zero ends the private data for a peer that takes it as text.
constexpr std::string_view kOfferMark = "\0portcap"sv;
static_assert(kOfferMark.size() + RemoteAddress::kEncodedSize == ProbeByte::kOfferSize);

}  // namespace

std::unique_ptr<ProbeByte> ProbeByte::Register(std::shared_ptr<const Domain> domain,
                                               bool sink_needs_remote_write) {
  std::unique_ptr<ProbeByte> probe(new ProbeByte);
  probe->byte_ = AllocateRegistrable(1);
  const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                     (sink_needs_remote_write ? IBV_ACCESS_REMOTE_WRITE : 0);
  Result<Owned<ibv_mr>> region = domain->Register({probe->byte_.get(), 1}, access);
  if (!region) return nullptr;
  probe->domain_ = std::move(domain);
  probe->region_ = *std::move(region);
  return probe;
}

void ProbeByte::AppendOffer(Bytes& private_data) const {
  std::ranges::copy(std::as_bytes(std::span(kOfferMark)), std::back_inserter(private_data));
  std::ranges::copy(RemoteAddress{sink().addr, region_->rkey}.Encode(),
                    std::back_inserter(private_data));
}

std::optional<RemoteAddress> ProbeByte::RemoveOffer(Bytes& private_data) {
  if (private_data.size() < kOfferSize) return std::nullopt;
  const ByteView offer = ByteView(private_data).last(kOfferSize);
  if (!std::ranges::equal(offer.first(kOfferMark.size()), std::as_bytes(std::span(kOfferMark)))) {
    return std::nullopt;
  }
  const RemoteAddress place = *RemoteAddress::Decode(offer.subspan(kOfferMark.size()));
  private_data.resize(private_data.size() - kOfferSize);
  return place;
}

ibv_sge ProbeByte::sink() const {
  return {reinterpret_cast<std::uintptr_t>(byte_.get()), 1, region_->lkey};
}

}  // namespace portcap
