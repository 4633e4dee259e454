#pragma once

#include <memory>
#include <utility>

#include "portcap/consumer/data/registration.h"

namespace portcap {

// One connection's hold on a registration, shared by its cache and its requests in flight. Its
// counts are not atomic, so most requests touch nothing that another thread can.
class RegistrationRef {
 public:
  RegistrationRef() = default;
  explicit RegistrationRef(std::shared_ptr<Registration> registration)
      : hold_(new Hold{std::move(registration)}) {}
  RegistrationRef(const RegistrationRef& other) : hold_(other.hold_) {
    if (hold_ != nullptr) ++hold_->refs;
  }
  RegistrationRef(RegistrationRef&& other) noexcept : hold_(std::exchange(other.hold_, nullptr)) {}
  RegistrationRef& operator=(RegistrationRef other) noexcept {
    std::swap(hold_, other.hold_);
    return *this;
  }
  ~RegistrationRef() {
    if (hold_ != nullptr && --hold_->refs == 0) delete hold_;
  }

  explicit operator bool() const { return hold_ != nullptr; }
  const std::shared_ptr<Registration>& operator->() const { return hold_->registration; }
  const std::shared_ptr<Registration>& shared() const { return hold_->registration; }

  // Counts the sends and writes in flight that read through it.
  void AddSender() const {
    if (hold_->senders++ == 0) hold_->registration->AddSender();
  }
  void RemoveSender() const {
    if (--hold_->senders == 0) hold_->registration->RemoveSender();
  }

 private:
  struct Hold {
    std::shared_ptr<Registration> registration;
    int refs = 1;
    int senders = 0;
  };

  Hold* hold_ = nullptr;
};

}  // namespace portcap
