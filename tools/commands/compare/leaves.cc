#include "portcap/tools/commands/compare/leaves.h"

#include <fmt/core.h>

namespace portcap::compare {
namespace {

class LeafWriter final : public Json {
 public:
  std::vector<Leaf> Take() && { return std::move(leaves_); }

  void Refuse(std::string_view) override {}
  bool reading() const override { return false; }
  void Scalar(bool& value) override { Write(value ? "true" : "false"); }
  void Scalar(std::int64_t& value) override { Write(std::to_string(value)); }
  void Scalar(double& value) override { Write(fmt::format("{}", value)); }
  void Scalar(std::string& value) override { Write(value.empty() ? "\"\"" : value); }
  bool Present(bool present) override { return present; }

  std::size_t Array(std::size_t size) override {
    Write(kPresent);
    return size;
  }

  std::vector<std::string> Object(std::vector<std::string> keys) override {
    Write(kPresent);
    return keys;
  }

  void Element(std::size_t index, const Visit& visit) override {
    Member(std::to_string(index), visit);
  }

  void Member(std::string_view key, const Visit& visit) override {
    Write(kPresent);
    path_.emplace_back(key);
    written_ = false;
    visit();
    path_.pop_back();
    written_ = true;
  }

 private:
  void Write(std::string value) {
    if (!std::exchange(written_, true)) leaves_.push_back({path_, std::move(value)});
  }

  std::vector<Leaf> leaves_;
  std::vector<std::string> path_;
  bool written_ = true;  // This position has its leaf. The root needs none.
};

}  // namespace

std::vector<Leaf> Flatten(const std::function<void(Json&)>& describe) {
  LeafWriter writer;
  describe(writer);
  return std::move(writer).Take();
}

}  // namespace portcap::compare
