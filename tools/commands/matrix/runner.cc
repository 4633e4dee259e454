#include "portcap/tools/commands/matrix/runner.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <thread>

#include "portcap/base/process/interrupt.h"
#include "portcap/tools/commands/matrix/artifacts.h"
#include "portcap/tools/commands/matrix/run_cell.h"

namespace portcap::matrix {
namespace {

namespace fs = std::filesystem;

bool ShareTestbed(const Cell& a, const Cell& b) {
  return a.at.kernel == b.at.kernel && a.at.topology == b.at.topology && !a.scenario.users_own;
}

// Cells that can use one network in turn.
std::list<std::span<const Cell>> Batch(std::span<const Cell> cells) {
  std::list<std::span<const Cell>> batches;
  while (!cells.empty()) {
    const auto end = std::find_if(cells.begin() + 1, cells.end(), [&](const Cell& cell) {
      return !ShareTestbed(cell, cells.front()) || cell.at.device != cells.front().at.device ||
             cell.scenario.changes_network;
    });
    batches.emplace_back(cells.begin(), end);
    cells = {end, cells.end()};
  }
  return batches;
}

Result<void> SaveArtifacts(const fs::path& root, Testbed& testbed, CellResult& result) {
  const fs::path directory = PORTCAP_TRY(StartArtifacts(root, result));
  result.artifacts = directory;
  PORTCAP_TRY(testbed.CollectArtifacts(directory));
  std::error_code ignored;
  fs::remove(directory, ignored);  // Only if it is empty.
  return {};
}

// Running out of time is no reason to lose the results so far.
bool Cancelled() { return Interrupted() && !OutOfTime(); }

class Runner {
 public:
  Runner(const std::vector<Cell>& cells, const RunOptions& options)
      : cells_(cells), options_(options), batches_(Batch(cells)), results_(cells.size()) {}

  Result<std::vector<CellResult>> Run() && {
    {
      std::vector<std::jthread> workers(std::min<std::size_t>(options_.jobs, batches_.size()));
      for (std::jthread& worker : workers) worker = std::jthread(&Runner::Work, this);
    }
    if (Cancelled()) return InterruptedError();
    if (error_) return *error_;
    return std::move(results_);
  }

 private:
  struct Worker {
    std::unique_ptr<Testbed> testbed;
    const Cell* last = nullptr;
  };

  void Work() {
    Worker worker;
    for (auto batch = TakeBatch(worker); !batch.empty(); batch = TakeBatch(worker)) {
      for (const Cell& cell : batch) {
        Result<CellResult> result = RunOne(worker, cell);
        const std::scoped_lock lock(mutex_);
        if (!result) error_ = result.error();
        if (error_ || Cancelled()) return;
        if (options_.on_result) options_.on_result(*result);
        results_[static_cast<std::size_t>(&cell - cells_.data())] = *std::move(result);
      }
    }
  }

  // Prefers one that needs no boot.
  std::span<const Cell> TakeBatch(const Worker& worker) {
    const std::scoped_lock lock(mutex_);
    if (batches_.empty()) return {};
    auto batch = std::ranges::find_if(batches_, [&](std::span<const Cell> cells) {
      return worker.testbed && ShareTestbed(*worker.last, cells.front());
    });
    if (batch == batches_.end()) batch = batches_.begin();
    const std::span<const Cell> taken = *batch;
    batches_.erase(batch);
    return taken;
  }

  Result<CellResult> RunOne(Worker& worker, const Cell& cell) const {
    if (cell.skip)
      return CellResult{.at = cell.at, .outcome = Outcome::kSkipped, .reason = *cell.skip};
    if (OutOfTime()) {
      return CellResult{.at = cell.at, .reason = "not run: " + InterruptedError().cause};
    }
    if (!worker.testbed || !ShareTestbed(*worker.last, cell)) {
      worker.testbed.reset();
      worker.testbed = PORTCAP_TRY(options_.open_testbed(cell));
    }
    worker.last = &cell;
    CellResult result = RunCell(cell, *worker.testbed, options_.timeout);
    if (options_.artifacts && !Cancelled()) {
      if (const Result<void> saved = SaveArtifacts(*options_.artifacts, *worker.testbed, result);
          !saved) {
        result.outcome = Outcome::kFailed;
        result.reason += (result.reason.empty() ? "" : "; ") + saved.error().cause;
      }
    }
    if (result.outcome != Outcome::kPassed) worker.testbed.reset();
    return result;
  }

  const std::vector<Cell>& cells_;
  const RunOptions& options_;
  std::mutex mutex_;
  std::list<std::span<const Cell>> batches_;  // Guarded by mutex_, like all below.
  std::vector<CellResult> results_;
  std::optional<Error> error_;
};

}  // namespace

Result<std::vector<CellResult>> RunCells(const std::vector<Cell>& cells,
                                         const RunOptions& options) {
  return Runner(cells, options).Run();
}

}  // namespace portcap::matrix
