// Streams, events and graphs. Work runs as soon as it is issued, which is one of the orders that a
// device allows. Vector clocks record which orders it would have to keep.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "device/host_guard.hpp"
#include "device/status.hpp"

namespace kassay::emulator {

// 1 is the default stream, and 2 the calling thread's own. Null is the first.
using StreamHandle = const void*;

// While one lives, null is the thread's own stream instead.
class PerThreadDefault {
 public:
  PerThreadDefault() { ++depth_; }
  PerThreadDefault(const PerThreadDefault&) = delete;
  ~PerThreadDefault() { --depth_; }
  static bool applies() { return depth_ != 0; }

 private:
  static inline thread_local unsigned depth_ = 0;
};

struct Work {
  std::string name;  // "kernel scale", "a copy"
  std::function<void()> run;
  // It need not be joined to the given stream, unless it touches an operand.
  bool is_housekeeping = false;
  bool runs_on_host = false;
};

struct Graph {
  struct Node {
    Work work;
    u64 stream = 0;  // that it was captured from
    u64 number = 0;
    StreamClock after;
  };
  std::vector<Node> nodes;
  u64 origin = 0;  // the stream that began the capture

  // The same count of nodes, each of which comes after the same others.
  [[nodiscard]] bool has_topology_of(const Graph& other) const;
};

// Objects that the API hands out as opaque pointers.
template <class Object>
class Handles {
 public:
  template <class Handle>
  Handle add(Object object) {
    auto owned = std::make_unique<Object>(std::move(object));
    Object* const address = owned.get();
    objects_[address] = std::move(owned);
    return reinterpret_cast<Handle>(address);
  }
  Object& operator[](const void* handle) const {
    require(objects_.contains(handle), Status::invalid_resource_handle);
    return *objects_.at(handle);
  }
  void remove(const void* handle) {
    require(objects_.erase(handle) != 0, Status::invalid_resource_handle);
  }
  [[nodiscard]] auto begin() const { return objects_.begin(); }
  [[nodiscard]] auto end() const { return objects_.end(); }

 private:
  std::map<const void*, std::unique_ptr<Object>> objects_;
};

struct Capture {
  Graph graph;
  u64 id = 0;
  bool relaxed = false;
  bool invalidated = false;
  bool ended = false;
};

// A place in the order of work: the end of a stream, or where an event was recorded.
struct Point {
  StreamClock clock;
  std::shared_ptr<Capture> capture;
  StreamClock captured;                             // the nodes of that capture which come before
  std::optional<StreamClock> asked;                 // `clock`, when a query last found it pending
  Status in_capture = Status::capture_unsupported;  // the answer to waiting for it then
};

struct Stream : Point {
  u64 id = 0;
  bool blocking = true;  // it waits for the default stream, and is waited for by it
};

struct Event : Point {
  std::optional<u64> time;  // instructions run when it was recorded
};

class Streams {
 public:
  Streams(GlobalMemory& memory, Monitor& monitor)
      : memory_(memory), monitor_(monitor), guard_(memory, monitor) {}

  Stream* create(bool blocking);
  void destroy(StreamHandle handle) { streams_.remove(handle); }
  Stream& operator[](StreamHandle handle);

  // Runs the work, or adds it to a capture.
  void issue(StreamHandle handle, Work work);
  void launch(StreamHandle handle, const Graph& graph);
  void record(Event& event, StreamHandle handle, u64 time);
  void wait(StreamHandle handle, const Event& event);

  void synchronise(StreamHandle handle) { synchronise(end_of(handle)); }
  void synchronise(const Point& point);
  void synchronise_all();
  // Whether the host has waited for all work.
  [[nodiscard]] bool is_idle() const { return host_.includes(unfinished_); }
  [[nodiscard]] bool has_several() const { return streams_.begin() != streams_.end(); }
  // Work that the host has not waited for is pending when first asked about, and then finished.
  void query(StreamHandle handle) { query(end_of(handle)); }
  void query(Point& point);
  // For calls that may not happen during a capture, such as cudaMalloc.
  void forbid_capture();

  void begin_capture(StreamHandle handle, bool relaxed);
  Graph end_capture(StreamHandle handle);

  void watch(StreamHandle handle, const Region* first_input);
  // Reports work that left the watched stream, and then waits for all.
  void end_watch();

  Handles<Event> events;
  Handles<Graph> graphs;

 private:
  // Work on a stream other than the watched one.
  struct OffStreamWork {
    StreamOperation operation;
    bool forked;
    bool is_housekeeping;
  };

  // The stream, with the order that the default stream implies.
  Stream& end_of(StreamHandle handle);
  void run(u64 stream, StreamClock& clock, const Work& work);
  void finish_all();
  void guard_unfinished();

  GlobalMemory& memory_;
  Monitor& monitor_;
  HostGuard guard_;
  Handles<Stream> streams_;
  Stream default_stream_;
  u64 next_id_ = 1;
  u64 issued_ = 0;
  StreamClock host_;        // what the host has waited for
  StreamClock announced_;   // and what a callback may have told it of
  StreamClock unfinished_;  // the last work of each stream since the device was idle
  StreamClock blocking_;    // the work of all blocking streams
  StreamHandle watched_ = nullptr;
  u64 watched_id_ = 0;
  u64 watch_start_ = 0;
  std::vector<OffStreamWork> off_stream_;
};

}  // namespace kassay::emulator
