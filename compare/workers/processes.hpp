// Worker processes. Candidates only ever run in these, so a crash, a hang or a dead CUDA context
// costs the one request that was in hand. A worker that is killed from outside, as when memory is
// short, costs nothing: its request gets a second try.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "compare/workers/memory_budget.hpp"

namespace kassay {

// How a worker ended without answering.
struct WorkerFailure {
  // `stalled`: kassay's own work did not end, and the candidate is not to blame.
  enum class Kind { ended, timed_out, stalled };

  Kind kind = Kind::ended;
  std::string message;
  std::size_t label = 0;  // of the last call that began

  [[nodiscard]] bool timed_out() const { return kind == Kind::timed_out; }
};

class WorkerProcesses {
 public:
  // Runs in a worker, which is a fork of this process. It sets `retire` to have the worker replaced
  // after this answer. An exception is thrown again in the parent, an InputError as an InputError.
  using Serve = std::function<nlohmann::json(const nlohmann::json& request, bool& retire)>;

  struct Request {
    nlohmann::json message;
    std::function<void(const nlohmann::json&)> on_answer;
    std::function<void(const WorkerFailure&)> on_failure;
    bool needs_new_worker = false;
  };
  // Gives the next request, or none when there is none for now. It is asked again after each
  // answer.
  using Source = std::function<std::optional<Request>()>;

  // The parent must have started no thread, OpenMP's included, and no CUDA context. `timeout` is
  // for one TimedCall. A worker that outgrows `memory` is ended, and a new one begins its request
  // again.
  WorkerProcesses(int count, std::chrono::duration<double> timeout, Serve serve,
                  std::optional<MemoryBudget> memory = {});
  ~WorkerProcesses();

  // Returns when the source is dry and every request is settled.
  void run(const Source& source);
  // One request. If the worker is lost, `instead` gives the answer.
  nlohmann::json ask_or(const nlohmann::json& request,
                        const std::function<nlohmann::json(const WorkerFailure&)>& instead);
  // Throws an InputError, after `context`, if the worker is lost.
  nlohmann::json ask(const nlohmann::json& request, const std::string& context);

 private:
  class Worker;

  void replace_overgrown();
  [[nodiscard]] std::optional<WorkerFailure> overdue(const Worker& worker) const;

  std::chrono::duration<double> timeout_;
  Serve serve_;
  std::optional<MemoryBudget> memory_;
  std::vector<std::unique_ptr<Worker>> workers_;  // null until needed, and after a loss
};

}  // namespace kassay
