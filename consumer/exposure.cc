#include "portcap/consumer/exposure.h"

#include "portcap/consumer/data/registration.h"

namespace portcap {

Exposure& Exposure::operator=(Exposure other) noexcept {
  region_ = other.region_;
  registration_.swap(other.registration_);
  return *this;
}

Exposure::~Exposure() {
  if (const std::shared_ptr<Registration> registration = registration_.lock()) {
    registration->Revoke();
  }
}

}  // namespace portcap
