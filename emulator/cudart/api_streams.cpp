// The runtime API: streams, events, capture and graphs.
#include "cudart/api.hpp"
#include "cudart/per_thread.hpp"

using namespace kassay::emulator;

namespace {

cudaStreamCaptureStatus capture_status(const Stream& stream) {
  if (!stream.capture) return cudaStreamCaptureStatusNone;
  return stream.capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                     : cudaStreamCaptureStatusActive;
}

cudaError_t call_on_host(cudaStream_t stream, const std::function<void()>& function) {
  return api_call([&](Device& device) {
    device.streams.issue(stream,
                         {.name = "a host function", .run = function, .runs_on_host = true});
  });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit abbreviates.
extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return api_result(stream, [&](Device& device) {
    return reinterpret_cast<cudaStream_t>(
        device.streams.create((flags & cudaStreamNonBlocking) == 0));
  });
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api_call([&](Device& device) { device.streams.destroy(stream); });
}
cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return api_result(flags, [&](Device& device) {
    return device.streams[stream].blocking ? cudaStreamDefault : cudaStreamNonBlocking;
  });
}
cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return api_result(id, [&](Device& device) { return device.streams[stream].id; });
}
cudaError_t cudaStreamGetDevice(cudaStream_t, int* device) { return cudaGetDevice(device); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api_call([&](Device& device) {
    device.streams.synchronise(stream);
    device.require_healthy();
  });
}
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return api_call([&](Device& device) {
    device.require_healthy();
    device.streams.query(stream);
  });
}
cudaError_t cudaDeviceSynchronize() {
  return api_call([&](Device& device) {
    device.streams.synchronise_all();
    device.require_healthy();
  });
}
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return call_on_host(stream, [=] { function(data); });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function, void* data,
                                  unsigned) {
  return call_on_host(stream, [=] { function(stream, cudaSuccess, data); });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return api_result(event,
                    [](Device& device) { return device.streams.events.add<cudaEvent_t>({}); });
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return cudaEventCreate(event);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api_call([&](Device& device) { device.streams.events.remove(event); });
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return api_call([&](Device& device) {
    device.streams.record(device.streams.events[event], stream, device.monitor.thread_instructions);
  });
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return api_call(
      [&](Device& device) { device.streams.wait(stream, device.streams.events[event]); });
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api_call([&](Device& device) {
    device.streams.synchronise(device.streams.events[event]);
    device.require_healthy();
  });
}
cudaError_t cudaEventQuery(cudaEvent_t event) {
  return api_call([&](Device& device) {
    device.require_healthy();
    device.streams.query(device.streams.events[event]);
  });
}
// Not a time that any device would take: a thread instruction counts as a nanosecond.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return api_result(milliseconds, [&](Device& device) {
    const std::optional<u64> first = device.streams.events[start].time;
    const std::optional<u64> second = device.streams.events[end].time;
    require(first && second, Status::invalid_resource_handle);
    device.streams.query(device.streams.events[end]);
    return static_cast<float>(static_cast<s64>(*second - *first)) * 1e-6F;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return api_call([&](Device& device) {
    device.streams.begin_capture(stream, mode == cudaStreamCaptureModeRelaxed);
  });
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return api_result(graph, [&](Device& device) {
    *graph = nullptr;
    return device.streams.graphs.add<cudaGraph_t>(device.streams.end_capture(stream));
  });
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return api_result(status, [&](Device& device) { return capture_status(device.streams[stream]); });
}
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges,
                                     std::size_t* count) {
  return api_result(status, [&](Device& device) {
    const Stream& found = device.streams[stream];
    if (found.capture &&
        (graph != nullptr || nodes != nullptr || edges != nullptr || count != nullptr)) {
      device.refuse_as_unsupported("the nodes of a graph that is being captured");
    }
    if (found.capture && id != nullptr) *id = found.capture->id;
    return capture_status(found);
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  return api_result(executable, [&](Device& device) {
    return device.streams.graphs.add<cudaGraphExec_t>(device.streams.graphs[graph]);
  });
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* info) {
  return api_call([&](Device& device) {
    require(info != nullptr);
    Graph& old = device.streams.graphs[executable];
    const Graph& fresh = device.streams.graphs[graph];
    *info = {old.has_topology_of(fresh) ? cudaGraphExecUpdateSuccess
                                        : cudaGraphExecUpdateErrorTopologyChanged};
    require(info->result == cudaGraphExecUpdateSuccess, Status::graph_update_failure);
    old = fresh;
  });
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return api_call([&](Device& device) {
    device.require_healthy();
    try {
      device.streams.launch(stream, device.streams.graphs[executable]);
    } catch (const Refusal&) {
      if (device.listener != nullptr) device.note_unsupported("a refused launch of a graph");
      throw;
    }
  });
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return api_call([&](Device& device) { device.streams.graphs.remove(graph); });
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return api_call([&](Device& device) { device.streams.graphs.remove(executable); });
}

KASSAY_PER_THREAD(cudaStreamGetFlags, _ptsz, 2);
KASSAY_PER_THREAD(cudaStreamGetId, _ptsz, 2);
KASSAY_ALIAS(cudaStreamGetDevice, _ptsz);
KASSAY_PER_THREAD(cudaStreamSynchronize, _ptsz, 1);
KASSAY_PER_THREAD(cudaStreamQuery, _ptsz, 1);
KASSAY_PER_THREAD(cudaLaunchHostFunc, _ptsz, 3);
KASSAY_PER_THREAD(cudaStreamAddCallback, _ptsz, 4);
KASSAY_PER_THREAD(cudaEventRecord, _ptsz, 2);
KASSAY_PER_THREAD(cudaEventRecordWithFlags, _ptsz, 3);
KASSAY_PER_THREAD(cudaStreamWaitEvent, _ptsz, 3);
KASSAY_PER_THREAD(cudaStreamBeginCapture, _ptsz, 2);
KASSAY_PER_THREAD(cudaStreamEndCapture, _ptsz, 2);
KASSAY_PER_THREAD(cudaStreamIsCapturing, _ptsz, 2);
KASSAY_PER_THREAD(cudaStreamGetCaptureInfo, _ptsz, 7);
KASSAY_PER_THREAD(cudaGraphLaunch, _ptsz, 2);

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
