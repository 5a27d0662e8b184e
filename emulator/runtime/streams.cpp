#include "runtime/streams.hpp"

#include <fmt/core.h>

namespace kassay::emulator {
namespace {

void join(StreamClock& into, const StreamClock& from) {
  for (const auto& [id, position] : from) into[id] = std::max(into[id], position);
}

[[noreturn]] void invalidate(Capture& capture, cudaError_t error) {
  capture.invalidated = true;
  throw Refusal{error};
}

}  // namespace

cudaStream_t Streams::create(unsigned flags) {
  return streams_.add<cudaStream_t>({.id = next_id_++, .flags = flags});
}

Stream& Streams::operator[](cudaStream_t handle) {
  // Null, cudaStreamLegacy and cudaStreamPerThread.
  Stream& stream =
      reinterpret_cast<std::uintptr_t>(handle) <= 2 ? default_stream_ : streams_[handle];
  if (stream.capture && stream.capture->ended) stream.capture.reset();
  return stream;
}

void Streams::issue(cudaStream_t handle, const std::string& name, Work work) {
  Stream& stream = (*this)[handle];
  const u64 position = ++stream.clock[stream.id];
  if (stream.capture) {
    require(!stream.capture->invalidated, cudaErrorStreamCaptureInvalidated);
    stream.capture->issued[stream.id] = position;
    stream.capture->graph.push_back(std::move(work));
    return;
  }
  if (&stream == &default_stream_) {
    for (const auto& [key, other] : streams_) {
      if (other->capture && !other->capture->ended && (other->flags & cudaStreamNonBlocking) == 0) {
        invalidate(*other->capture, cudaErrorStreamCaptureImplicit);
      }
    }
  }
  if (watched_ != nullptr && stream.id != watched_id_ && !name.empty()) {
    const bool forked = std::max(stream.clock[watched_id_], host_[watched_id_]) >= watch_start_;
    strays_.push_back({name, stream.id, position, forked});
  }
  work();
}

void Streams::record(Event& event, cudaStream_t handle, u64 time) {
  Stream& stream = (*this)[handle];
  event = {stream.clock, stream.capture, time};
}

void Streams::wait(cudaStream_t handle, const Event& event) {
  Stream& stream = (*this)[handle];
  if (event.capture && !event.capture->ended) {
    if (stream.capture && stream.capture != event.capture) {
      invalidate(*stream.capture, cudaErrorStreamCaptureMerge);
    }
    stream.capture = event.capture;
  } else if (stream.capture && event.time) {
    invalidate(*stream.capture, cudaErrorStreamCaptureIsolation);
  }
  join(stream.clock, event.clock);
}

void Streams::synchronise(cudaStream_t handle) {
  Stream& stream = (*this)[handle];
  if (stream.capture) invalidate(*stream.capture, cudaErrorStreamCaptureUnsupported);
  join(host_, stream.clock);
}

void Streams::synchronise(const Event& event) {
  if (event.capture && !event.capture->ended) invalidate(*event.capture, cudaErrorCapturedEvent);
  join(host_, event.clock);
}

void Streams::synchronise_all() {
  join(host_, default_stream_.clock);
  for (const auto& [key, stream] : streams_)
    synchronise(reinterpret_cast<cudaStream_t>(stream.get()));
}

void Streams::forbid_capture() {
  for (const auto& [key, stream] : streams_) {
    if (stream->capture && !stream->capture->ended && !stream->capture->relaxed) {
      invalidate(*stream->capture, cudaErrorStreamCaptureUnsupported);
    }
  }
}

void Streams::begin_capture(cudaStream_t handle, bool relaxed) {
  Stream& stream = (*this)[handle];
  require(&stream != &default_stream_, cudaErrorStreamCaptureUnsupported);
  require(!stream.capture, cudaErrorIllegalState);
  stream.capture =
      std::make_shared<Capture>(Capture{.id = next_id_++, .origin = stream.id, .relaxed = relaxed});
}

Graph Streams::end_capture(cudaStream_t handle) {
  Stream& stream = (*this)[handle];
  require(stream.capture != nullptr, cudaErrorIllegalState);
  require(stream.capture->origin == stream.id, cudaErrorStreamCaptureUnmatched);
  const std::shared_ptr<Capture> capture = std::exchange(stream.capture, nullptr);
  capture->ended = true;
  require(!capture->invalidated, cudaErrorStreamCaptureInvalidated);
  for (const auto& [id, position] : capture->issued) {
    require(stream.clock[id] >= position, cudaErrorStreamCaptureUnjoined);
  }
  return std::move(capture->graph);
}

void Streams::watch(const void* handle) {
  strays_.clear();
  watched_ = handle;
  if (handle == nullptr) return;
  // This tick stands for the work that the caller has queued, such as filling the inputs.
  Stream& stream = (*this)[static_cast<cudaStream_t>(const_cast<void*>(handle))];
  watched_id_ = stream.id;
  watch_start_ = ++stream.clock[stream.id];
}

void Streams::report(Findings& findings) {
  StreamClock joined = host_;
  for (const auto& [key, stream] : streams_) {
    if (key == watched_) join(joined, stream->clock);
  }
  for (const Stray& stray : strays_) {
    if (stray.forked && joined[stray.stream] >= stray.position) continue;
    findings.add({Fault::wrong_stream,
                  fmt::format("{} went to {}, {}", stray.name,
                              stray.stream == 0 ? "the default stream" : "another stream",
                              stray.forked ? "and the given stream never waits for it"
                                           : "which does not wait for the given stream")});
  }
  watch(nullptr);
}

}  // namespace kassay::emulator
