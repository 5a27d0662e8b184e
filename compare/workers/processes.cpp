#include "compare/workers/processes.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>
#include <span>
#include <system_error>

#include "compare/device/watchdog.hpp"
#include "contracts/types/error.hpp"

namespace kassay {
namespace {

using Clock = std::chrono::steady_clock;
using nlohmann::json;

void require(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

// Calls move(first, count) until all the bytes have gone, since Ctrl-C cuts a long transfer short.
template <class Move>
bool transfer(std::span<std::byte> bytes, Move move) {
  while (!bytes.empty()) {
    const ssize_t moved = move(bytes.data(), bytes.size());
    if (moved <= 0) return false;
    bytes = bytes.subspan(moved);
  }
  return true;
}

// A message is its length and then CBOR, which carries infinities and any bytes in a string. When
// the other end has gone, sending does nothing and receiving gives none.
void send_message(int socket, const json& message) {
  const auto move = [&](const void* first, std::size_t count) {
    return send(socket, first, count, MSG_NOSIGNAL);
  };
  std::vector<std::uint8_t> bytes = json::to_cbor(message);
  std::uint64_t length = bytes.size();
  transfer(as_writable_bytes(std::span(&length, 1)), move);
  transfer(as_writable_bytes(std::span(bytes)), move);
}

std::optional<json> receive_message(int socket) {
  const auto move = [&](void* first, std::size_t count) { return recv(socket, first, count, 0); };
  std::uint64_t length = 0;
  if (!transfer(as_writable_bytes(std::span(&length, 1)), move)) return std::nullopt;
  std::vector<std::uint8_t> bytes(length);
  if (!transfer(as_writable_bytes(std::span(bytes)), move)) return std::nullopt;
  return json::from_cbor(bytes);
}

[[noreturn]] void serve_requests(int socket, const WorkerProcesses::Serve& serve) {
  // A worker does not outlive its parent, and a crashing candidate leaves no core file for each
  // case.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Ctrl-C is the parent's to act on, and must not pass for a candidate's crash.
  std::signal(SIGINT, SIG_IGN);
  // A test framework's handlers would report a candidate's crash as the parent's.
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTERM})
    std::signal(signal, SIG_DFL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  // What a candidate prints must not end up in a report on standard output.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  while (const std::optional<json> request = receive_message(socket)) {
    json reply;
    bool retire = false;
    try {
      reply["answer"] = serve(*request, retire);
    } catch (const InputError& error) {
      reply["input_error"] = error.what();
    } catch (const std::exception& error) {
      reply["error"] = error.what();
    }
    reply["retire"] = retire;
    std::fflush(stdout);
    send_message(socket, reply);
  }
  _exit(0);
}

}  // namespace

class WorkerProcesses::Worker {
 public:
  explicit Worker(const Serve& serve) {
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "socketpair");
    std::fflush(nullptr);
    process_ = fork();
    require(process_ >= 0, "fork");
    close(ends.at(process_ == 0 ? 0 : 1));
    if (process_ == 0) {
      watchdog->adopt();
      serve_requests(ends[1], serve);
    }
    socket = ends[0];
  }
  Worker(const Worker&) = delete;
  ~Worker() {
    stop();
    close(socket);
  }

  void begin(Request next) {
    send_message(socket, next.message);
    request = std::move(next);
    started = Clock::now();
  }

  // Says how the process ended.
  std::string stop() {
    if (process_ == 0) return {};
    int status = 0;
    kill(process_, SIGKILL);
    waitpid(std::exchange(process_, 0), &status, 0);
    was_killed =
        WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM);
    return WIFSIGNALED(status)
               ? fmt::format("crashed ({})", strsignal(WTERMSIG(status)))
               : fmt::format("ended the process with exit code {}", WEXITSTATUS(status));
  }

  [[nodiscard]] pid_t process() const { return process_; }

  int socket = -1;
  std::shared_ptr<Watchdog> watchdog = Watchdog::make();
  std::size_t answers = 0;
  std::optional<Request> request;
  Clock::time_point started;
  bool is_second_try = false;
  bool was_killed = false;  // by a signal that comes from outside, and not from a fault

 private:
  pid_t process_ = 0;
};

WorkerProcesses::WorkerProcesses(int count, std::chrono::duration<double> timeout, Serve serve,
                                 std::optional<MemoryBudget> memory)
    : timeout_(timeout), serve_(std::move(serve)), memory_(memory), workers_(count) {}

WorkerProcesses::~WorkerProcesses() = default;

void WorkerProcesses::replace_overgrown() {
  if (!memory_ || !memory_->is_due()) return;
  for (std::unique_ptr<Worker>& worker : workers_) {
    if (!worker || !worker->request || !memory_->evicts(worker->process(), worker->answers))
      continue;
    Request request = std::move(*worker->request);
    worker.reset();
    worker = std::make_unique<Worker>(serve_);
    worker->begin(std::move(request));
  }
}

std::optional<WorkerFailure> WorkerProcesses::overdue(const Worker& worker) const {
  // A reference may rightly take minutes, but one from a plugin may also never return.
  constexpr std::chrono::duration<double> kLongestOwnWork = std::chrono::hours(1);
  if (worker.watchdog->elapsed() >= timeout_) {
    return WorkerFailure{
        WorkerFailure::Kind::timed_out,
        fmt::format("did not finish within {:g} s (see --timeout)", timeout_.count()),
        worker.watchdog->label()};
  }
  if (Clock::now() - worker.started < kLongestOwnWork + timeout_) return std::nullopt;
  return WorkerFailure{WorkerFailure::Kind::stalled, "waited over an hour for its reference"};
}

void WorkerProcesses::run(const Source& source) {
  const auto poll_milliseconds = static_cast<int>(memory_ ? MemoryBudget::kInterval.count() : 50);
  while (true) {
    for (std::unique_ptr<Worker>& worker : workers_) {
      if (worker && worker->request) continue;
      if (std::optional<Request> request = source()) {
        if (request->needs_new_worker) worker.reset();
        if (!worker) worker = std::make_unique<Worker>(serve_);
        worker->begin(std::move(*request));
        worker->is_second_try = false;
      }
    }
    replace_overgrown();
    std::vector<pollfd> waiting(workers_.size());
    std::ranges::transform(workers_, waiting.begin(), [](const std::unique_ptr<Worker>& worker) {
      return pollfd{worker && worker->request ? worker->socket : -1, POLLIN, 0};
    });
    if (std::ranges::all_of(waiting, [](const pollfd& entry) { return entry.fd < 0; })) return;
    require(poll(waiting.data(), waiting.size(), poll_milliseconds) >= 0 || errno == EINTR, "poll");

    for (std::size_t index = 0; index < workers_.size(); ++index) {
      std::unique_ptr<Worker>& worker = workers_[index];
      const bool ready = waiting[index].revents != 0;
      if (waiting[index].fd < 0) continue;
      const std::optional<WorkerFailure> late = ready ? std::nullopt : overdue(*worker);
      if (!ready && !late) continue;
      const Request request = *std::exchange(worker->request, std::nullopt);
      const std::optional<json> reply = ready ? receive_message(worker->socket) : std::nullopt;
      if (!reply) {
        const std::string ending = worker->stop();
        const std::size_t label = worker->watchdog->label();
        const bool try_again = ready && worker->was_killed && !worker->is_second_try;
        worker.reset();
        if (try_again) {
          worker = std::make_unique<Worker>(serve_);
          worker->begin(request);
          worker->is_second_try = true;
          continue;
        }
        request.on_failure(late.value_or(WorkerFailure{WorkerFailure::Kind::ended, ending, label}));
        continue;
      }
      ++worker->answers;
      if (reply->at("retire") || (memory_ && memory_->evicts(worker->process(), worker->answers)))
        worker.reset();
      if (reply->contains("input_error"))
        throw InputError(reply->at("input_error").get<std::string>());
      if (reply->contains("error")) throw std::runtime_error(reply->at("error").get<std::string>());
      request.on_answer(reply->at("answer"));
    }
  }
}

json WorkerProcesses::ask_or(const json& request,
                             const std::function<json(const WorkerFailure&)>& instead) {
  json result;
  std::optional<Request> only =
      Request{request, [&](const json& answer) { result = answer; },
              [&](const WorkerFailure& failure) { result = instead(failure); }};
  run([&] { return std::exchange(only, std::nullopt); });
  return result;
}

json WorkerProcesses::ask(const json& request, const std::string& context) {
  return ask_or(request, [&](const WorkerFailure& failure) -> json {
    throw InputError(context + " " + failure.message);
  });
}

}  // namespace kassay
