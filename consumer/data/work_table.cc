#include "portcap/consumer/data/work_table.h"

#include <algorithm>

namespace portcap {

WorkTable::~WorkTable() {
  for (Work& work : slots_) {
    if (work.in_flight) Remove(work);
  }
}

void WorkTable::Grow() {
  const auto index = static_cast<std::uint32_t>(slots_.size());
  slots_.push_back({.id = index});
  free_.reserve(slots_.capacity());
  free_.push_back(index);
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
