#pragma once

#include <cstddef>
#include <span>
#include <string_view>

// Each returns only if all went well. What its numbers mean is given in capitals.
namespace portcap::workload {

struct Arguments {
  std::string_view wire;
  std::span<const std::size_t> numbers;
};

// PROCESSES ROUNDS BYTES: each WRITEs to every other. Prints the time and memory for each pair.
void Exchange(const Arguments& arguments);

// QPS BYTES: one process WRITEs to itself on all at once. Prints the most memory that it took.
void ManyQps(const Arguments& arguments);

// MILLISECONDS: a peer is stopped for that long, and then killed.
void StoppedPeer(const Arguments& arguments);

// One QP sends datagrams to a stopped process and a live one in turn.
void StoppedDatagramPeer(const Arguments& arguments);

// ROUNDS: replies come back while both ends are also busy, and buffers are reused on a reply.
void Replies(const Arguments& arguments);

// ROUNDS: a peer exits as soon as it sees a WRITE in its memory.
void ExitOnWrite(const Arguments& arguments);

// A second thread exits with an error while the main thread is ending the process.
void ExitTwice(const Arguments& arguments);

// FIRST_SEED SEEDS: one of several busy processes is stopped or killed at a random moment.
void Chaos(const Arguments& arguments);

// COUNT BYTES: each of these makes its mistake that many times.
void ReuseBuffer(const Arguments& arguments);
void DestroyEarly(const Arguments& arguments);
void DeregisterSource(const Arguments& arguments);
void DeregisterSink(const Arguments& arguments);
void DeregisterReceive(const Arguments& arguments);
void RemapSource(const Arguments& arguments);
void RemapTarget(const Arguments& arguments);
void FreeSource(const Arguments& arguments);
void OverrunCq(const Arguments& arguments);

// What looks like those mistakes, but is correct.
void NearMistakes(const Arguments& arguments);

// BYTES: registers that much at a time, and prints how often it could, up to 100.
void RegisterAll(const Arguments& arguments);

// Prints the order in which several QPs' requests complete.
void CompletionOrder(const Arguments& arguments);

}  // namespace portcap::workload
