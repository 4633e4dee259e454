#include "portcap/fabric/qp_stream.h"

#include <algorithm>
#include <utility>

namespace portcap::fabric {

void QpStream::Send(DataStream& stream, PacketBuffer fpdus, Charge charge) const {
  if (crc_) iwarp::FillCrcs(fpdus);
  stream.Send(std::move(fpdus), std::move(charge));
}

PacketBuffer QpStream::Admit(DataStream& stream, const PacketBuffer& bytes) {
  const std::size_t good = crc_ ? checker_.Check(bytes) : bytes.size();
  corrupt_ = good < bytes.size();
  unreturned_ += Credit::For(good);
  if (unreturned_ >= Credit::kWindow) stream.SetPaused(true);
  return bytes.Slice(0, good);
}

void QpStream::OnCredit(DataStream& stream, Credit credit) {
  unreturned_ -= std::min<std::size_t>(credit.amount, unreturned_);
  if (unreturned_ < Credit::kWindow) stream.SetPaused(false);
}

}  // namespace portcap::fabric
