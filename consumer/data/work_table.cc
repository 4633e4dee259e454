#include "portcap/consumer/data/work_table.h"

#include <algorithm>

namespace portcap {

WorkTable::~WorkTable() {
  for (const Slot& slot : slots_) Remove(slot.id);
}

std::uint64_t WorkTable::Add(Work& work) {
  if (first_free_ == slots_.size()) {
    slots_.push_back({.id = first_free_, .next_free = first_free_ + 1});
  }
  Slot& slot = slots_[first_free_];
  first_free_ = slot.next_free;
  if (work.registration && work.is_outbound()) work.registration->AddSender();
  std::shared_ptr<Registration> registration = std::move(work.registration);
  slot.work.emplace(work).registration = std::move(registration);
  const auto next_generation = static_cast<std::uint32_t>(slot.id + (1U << kIndexBits));
  return slot.id = kMark << kMarkShift | next_generation;
}

std::optional<Work> WorkTable::Remove(std::uint64_t id) {
  const auto index = static_cast<std::uint32_t>(id % (1U << kIndexBits));
  if (index >= slots_.size() || slots_[index].id != id || !slots_[index].work) return std::nullopt;
  Slot& slot = slots_[index];
  std::optional<Work> work = std::exchange(slot.work, std::nullopt);
  slot.next_free = std::exchange(first_free_, index);
  if (work->registration && work->is_outbound()) work->registration->RemoveSender();
  work->registration.reset();
  return work;
}

std::vector<Work> WorkTable::RemoveAll() {
  std::vector<Work> all;
  for (const Slot& slot : slots_) {
    if (std::optional<Work> work = Remove(slot.id)) all.push_back(*std::move(work));
  }
  std::ranges::sort(all, {},
                    [](const Work& work) { return std::pair(work.is_receive(), work.sequence); });
  return all;
}

}  // namespace portcap
