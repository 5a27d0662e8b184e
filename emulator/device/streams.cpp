#include "device/streams.hpp"

#include <fmt/core.h>

namespace kassay::emulator {
namespace {

[[noreturn]] void invalidate(Capture& capture, Status error) {
  capture.invalidated = true;
  throw Refusal{error};
}

void require_not_captured(const Point& point) {
  if (point.capture && !point.capture->ended) invalidate(*point.capture, point.in_capture);
}

}  // namespace

bool Graph::has_topology_of(const Graph& other) const {
  if (nodes.size() != other.nodes.size()) return false;
  const auto follows = [](const Graph& graph, std::size_t later, std::size_t earlier) {
    return graph.nodes[later].after.includes(graph.nodes[earlier].stream,
                                             graph.nodes[earlier].number);
  };
  for (std::size_t later = 0; later < nodes.size(); ++later) {
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      if (follows(*this, later, earlier) != follows(other, later, earlier)) return false;
    }
  }
  return true;
}

Stream* Streams::create(bool blocking) { return streams_.add<Stream*>({{}, next_id_++, blocking}); }

Stream& Streams::operator[](StreamHandle handle) {
  constexpr u64 kPerThread = 2;
  if (address_of(handle) == kPerThread || (handle == nullptr && PerThreadDefault::applies())) {
    static thread_local const Stream* const own = create(true);
    handle = own;
  }
  Stream& stream = address_of(handle) < kPerThread ? default_stream_ : streams_[handle];
  if (stream.capture && stream.capture->ended) stream.capture.reset();
  return stream;
}

Stream& Streams::end_of(StreamHandle handle) {
  Stream& stream = (*this)[handle];
  if (stream.blocking && !stream.capture)
    stream.clock.join(stream.id == 0 ? blocking_ : default_stream_.clock);
  return stream;
}

void Streams::run(u64 stream, StreamClock& clock, const Work& work) {
  clock.join(host_);
  const bool forked = clock.includes(watched_id_, watch_start_);
  work.runs_on_host ? guard_.protect(clock) : guard_.lift();
  monitor_.operation_started({work.name, stream, ++issued_}, clock, host_);
  clock.add(stream, issued_);
  unfinished_.add(stream, issued_);
  work.run();
  monitor_.operation_ended(memory_);
  if (watched_ != nullptr && stream != watched_id_)
    off_stream_.push_back({monitor_.streams.current(), forked, work.is_housekeeping});
  if (work.runs_on_host) announced_.join(clock);
  guard_unfinished();
}

void Streams::guard_unfinished() {
  announced_.join(host_);
  guard_.protect(announced_);
}

void Streams::issue(StreamHandle handle, Work work) {
  Stream& stream = end_of(handle);
  if (stream.capture) {
    require(!stream.capture->invalidated, Status::capture_invalidated);
    stream.capture->graph.nodes.push_back({std::move(work), stream.id, ++issued_, stream.captured});
    return stream.captured.add(stream.id, issued_);
  }
  if (&stream == &default_stream_) {
    for (const auto& [key, other] : streams_) {
      if (other->capture && !other->capture->ended && other->blocking) {
        invalidate(*other->capture, Status::capture_implicit);
      }
    }
  }
  run(stream.id, stream.clock, work);
  if (stream.blocking) blocking_.join(stream.clock);
}

// Nodes keep only the order that they were captured with, so each branch gets a stream of its own.
void Streams::launch(StreamHandle handle, const Graph& graph) {
  Stream& stream = end_of(handle);
  if (stream.capture) {
    for (const Graph::Node& node : graph.nodes) issue(handle, node.work);
    return;
  }
  const StreamClock start = stream.clock;
  std::map<u64, u64> branches{{graph.origin, stream.id}};
  for (const Graph::Node& node : graph.nodes) {
    if (branches.try_emplace(node.stream, next_id_).second) ++next_id_;
  }
  if (branches.size() > 1) monitor_.streams.expect_concurrency();
  std::map<u64, StreamClock> finished;  // by the number of each node
  for (const Graph::Node& node : graph.nodes) {
    StreamClock& clock = finished[node.number] = start;
    for (const auto& [branch, number] : node.after.by_stream()) clock.join(finished[number]);
    run(branches[node.stream], clock, node.work);
    stream.clock.join(clock);
  }
  if (stream.blocking) blocking_.join(stream.clock);
}

void Streams::record(Event& event, StreamHandle handle, u64 time) {
  const Stream& stream = end_of(handle);
  event = {{stream.clock, stream.capture, stream.captured, {}, Status::captured_event}, time};
  monitor_.streams.expect_concurrency();
}

void Streams::wait(StreamHandle handle, const Event& event) {
  Stream& stream = end_of(handle);
  if (event.capture && !event.capture->ended) {
    if (stream.capture && stream.capture != event.capture) {
      invalidate(*stream.capture, Status::capture_merge);
    }
    if (!std::exchange(stream.capture, event.capture)) stream.captured = {};
    return stream.captured.join(event.captured);
  }
  if (stream.capture && event.time) invalidate(*stream.capture, Status::capture_isolation);
  stream.clock.join(event.clock);
  if (stream.blocking) blocking_.join(stream.clock);
}

void Streams::synchronise(const Point& point) {
  require_not_captured(point);
  host_.join(point.clock);
  if (is_idle()) return finish_all();
  guard_unfinished();
}

void Streams::query(Point& point) {
  require_not_captured(point);
  if (!host_.includes(point.clock) && !(point.asked && point.asked->includes(point.clock))) {
    point.asked = point.clock;
    throw Refusal{Status::not_ready};
  }
  synchronise(point);
}

void Streams::finish_all() {
  host_ = StreamClock::up_to(issued_);
  unfinished_ = {};
  guard_.lift();
}

void Streams::synchronise_all() {
  for (const auto& [key, stream] : streams_) require_not_captured(*stream);
  finish_all();
}

void Streams::forbid_capture() {
  for (const auto& [key, stream] : streams_) {
    if (stream->capture && !stream->capture->ended && !stream->capture->relaxed) {
      invalidate(*stream->capture, Status::capture_unsupported);
    }
  }
}

void Streams::begin_capture(StreamHandle handle, bool relaxed) {
  Stream& stream = (*this)[handle];
  require(&stream != &default_stream_, Status::capture_unsupported);
  require(!stream.capture, Status::illegal_state);
  stream.capture = std::make_shared<Capture>(Capture{{.origin = stream.id}, next_id_++, relaxed});
  stream.captured = {};
}

Graph Streams::end_capture(StreamHandle handle) {
  Stream& stream = (*this)[handle];
  require(stream.capture != nullptr, Status::illegal_state);
  require(stream.capture->graph.origin == stream.id, Status::capture_unmatched);
  const std::shared_ptr<Capture> capture = std::exchange(stream.capture, nullptr);
  capture->ended = true;
  require(!capture->invalidated, Status::capture_invalidated);
  for (const Graph::Node& node : capture->graph.nodes)
    require(stream.captured.includes(node.stream, node.number), Status::capture_unjoined);
  return std::move(capture->graph);
}

void Streams::watch(StreamHandle handle, const Region* first_input) {
  if (handle == nullptr) return;
  // This operation stands for the work that the caller has queued, such as filling the inputs.
  Stream& stream = (*this)[handle];
  watched_ = handle;
  watched_id_ = stream.id;
  stream.clock.add(stream.id, watch_start_ = ++issued_);
  unfinished_.add(stream.id, watch_start_);
  monitor_.dependents.follow_caller(stream.id, watch_start_, first_input);
}

void Streams::end_watch() {
  StreamClock joined = host_;
  for (const auto& [key, stream] : streams_) {
    if (key == watched_) joined.join(stream->clock);
  }
  for (const auto& [operation, forked, is_housekeeping] : std::exchange(off_stream_, {})) {
    const bool is_joined = joined.includes(operation.stream, operation.number);
    if (operation.touched_operand ? forked && is_joined : is_joined || is_housekeeping) continue;
    monitor_.findings.add(
        {Fault::wrong_stream,
         fmt::format("{} went to {}, {}", operation.name,
                     operation.stream == 0 ? "the default stream" : "another stream",
                     forked ? "and the given stream never waits for it: record an event after it, "
                              "and make the given stream wait for that"
                            : "which does not wait for the given stream")});
  }
  watched_ = nullptr;
  finish_all();
}

}  // namespace kassay::emulator
