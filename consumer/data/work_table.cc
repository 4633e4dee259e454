#include "portcap/consumer/data/work_table.h"

#include <algorithm>

namespace portcap {

bool Work::HasSoundKeys() const {
  const auto is_sound = [](const RegistrationRef& held) {
    return !held || (!held->revoked() && held->buffer().memory().region == nullptr);
  };
  return is_sound(registration) && std::ranges::all_of(further, is_sound);
}

void Work::LetGoOfFurther() {
  if (reads_memory()) {
    for (const RegistrationRef& each : further) each.RemoveSender();
  }
  further.clear();
}

WorkTable::~WorkTable() {
  for (Work& work : slots_) {
    if (work.in_flight) Remove(work);
  }
}

void WorkTable::Grow() {
  slots_.push_back({.id = size_, .next_free = size_ + 1});
  ++size_;
}

std::vector<Work*> WorkTable::All() {
  std::vector<Work*> all;
  for (Work& work : slots_) {
    if (work.in_flight) all.push_back(&work);
  }
  std::ranges::sort(all, {},
                    [](const Work* work) { return std::pair(work->is_receive(), work->sequence); });
  return all;
}

}  // namespace portcap
