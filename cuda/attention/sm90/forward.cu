// Attention on Hopper. A consumer starts the scores of one tile of keys together with the weighted
// values of the tile before, even if that was another job's, and does its softmax while the next
// consumer multiplies.
//
// Check: kassay check attention varlen_attention

#include "cuda/attention/running_softmax.cuh"
#include "cuda/attention/sm90/products.cuh"
#include "cuda/attention/sm90/schedule.cuh"

namespace kassay::cuda::sm90 {
namespace {

template <int Width, int Consumers, int Keys, int Stages, int QueryStages>
struct ForwardTiling : Roles<Consumers, Consumers == 2 ? 232 : 160> {
  static constexpr int kWidth = Width;
  static constexpr int kRows = Consumers * kGroupRows;
  static constexpr int kKeys = Keys;
  static constexpr int kStages = Stages;
  static constexpr int kQueryStages = QueryStages;
  static constexpr int kBuffers = 2;

  struct Shared {
    Tile<kRows, 2 * Width> q[QueryStages];
    Tile<Keys, 2 * Width> k[Stages], v[Stages];
    StoreBuffers<kBuffers> buffers[ForwardTiling::kWarps];
    JobRing<Job, QueryStages> jobs;
    Ring<Stages> keys, values;
  };
};

struct Forward {
  Boxes q, k, v, y;
  View<float> lse;
  AttentionShape shape;
  Schedule schedule;
};

// A tile's values follow the next tile's keys, as the consumers need them.
template <class Shape>
__device__ __forceinline__ void produce(const Forward& p, typename Shape::Shared& shared) {
  unsigned number = 0;
  unsigned step = 0;
  Window last{};
  const auto bring = [](Barrier& full, auto& tile, const Boxes& from, Window rows) {
    fill(full, from.is_mapped, sizeof tile, [&](auto mover) { mover.tile(tile, from, rows); });
  };
  const auto bring_last_values = [&] {
    if (step > 0)
      bring(shared.values.acquire(step - 1), shared.v[(step - 1) % Shape::kStages], p.v, last);
  };
  p.schedule.for_each([&](unsigned head, unsigned tile) {
    const Sequence sequence =
        p.shape.sequence_at(head, p.schedule.tiles - 1 - tile, Shape::kRows, false);
    // The first tile is the short one, since under a causal mask it has the fewest keys.
    const int first =
        sequence.first - (Shape::kRows - 1 - (sequence.queries + Shape::kRows - 1) % Shape::kRows);
    const Job job = job_of_queries<Shape::kKeys>(sequence, max(first, 0), first + Shape::kRows);
    if (!job.exists()) return;
    bring(shared.jobs.post_with_tiles(number, job), shared.q[number % Shape::kQueryStages], p.q,
          job.own);
    ++number;
    int key = job.begin;
    do {
      const Window rows = Window{sequence.key_row, job.end}.after(key, p.k.step);
      bring(shared.keys.acquire(step), shared.k[step % Shape::kStages], p.k, rows);
      bring_last_values();
      last = rows;
      ++step;
    } while ((key += Shape::kKeys) < job.end);
  });
  bring_last_values();
  shared.jobs.post(number, {}, p.q.is_mapped);
}

template <class T, class Shape>
__device__ __forceinline__ void consume(const Forward& p, typename Shape::Shared& shared,
                                        int warp) {
  constexpr int kKeys = Shape::kKeys;
  Store<Shape::kBuffers> store(shared.buffers[warp]);
  Panel<1, Shape::kWidth> weighted;
  Panel<1, kKeys> scores;
  Array<Fragment, kKeys / 16> weights;
  RunningWeights<1> running;
  RunningWeights<1>::PerRow shrink;
  unsigned number = 0;
  unsigned step = 0;
  Sight sight;
  int own, key, end;

  const auto take_job = [&] {
    shared.jobs.wait(number);
    const Job& job = shared.jobs[number];
    sight = job.sight;
    own = job.first + kWarpRows * warp;
    key = job.begin;
    end = job.end;
    return job.exists();
  };
  const auto start_scores = [&] {
    start_dots<T>(scores[0], shared.q[number % Shape::kQueryStages], kWarpRows * warp,
                  shared.k[step % Shape::kStages]);
  };
  const auto start_values = [&](bool adds) {
    shared.values.wait(step - 1);
    start_weighted<T>(weighted[0], weights, shared.v[(step - 1) % Shape::kStages], adds);
  };
  // Whether some base has moved.
  const auto weigh = [&] {
    shared.keys.release(step);
    if (key + kKeys >= end) shared.jobs.release(number);
    p.shape.cap.apply(scores);
    mask(scores[0], sight, own, key);
    const bool has_moved =
        running.template move_bases_if_needed<kKeys>(scores, p.shape.exponent_scale, shrink);
    running.template weigh_at_bases<kKeys>(scores, p.shape.exponent_scale);
    return has_moved;
  };
  const auto finish = [&](RunningWeights<1>& ended) {
    const Job& job = shared.jobs[number - 1];
    const Window rows = job.own.after(kWarpRows * warp, p.y.step);
    const auto log_sums = ended.finish();
    const auto inverses = generate<2>([&](int half) { return ended.inverse_total(0, half); });
    for_each_row<1>([&](int, int half) {
      if (p.lse && lane_place() == 0 && row_in_panel(0, half) < rows.count)
        *p.lse.at(job.head, job.token + kWarpRows * warp + row_in_panel(0, half)) =
            log_sums[0][half] * float{1 / kLog2E};
    });
    store.template write<T, Shape::kWidth>(p.y, rows, 0, [&](int block) {
      return generate<4>(
          [&](int index) { return weighted[0][block][index] * inverses[index / 2]; });
    });
  };

  if (!take_job()) return;
  const Turns<Shape::kConsumers> turns(warp / kGroupWarps);
  shared.keys.wait(step);
  turns.take();
  start_scores();
  turns.pass();
  wait_for_groups<0>(scores[0]);
  weigh();
  weights = as_weights<T>(scores[0]);
  bool has_sums = false;
  for (++step;; ++step) {
    const bool is_new = (key += kKeys) >= end;
    if (is_new && (++number, !take_job())) break;
    shared.keys.wait(step);
    turns.take();
    start_scores();
    start_values(has_sums);
    turns.pass();
    wait_for_groups<1>(scores[0]);
    RunningWeights<1> before = running;
    if (is_new) running = {};
    const bool has_moved = weigh();
    wait_for_groups<0>(weighted[0], weights);
    shared.values.release(step - 1);
    weights = as_weights<T>(scores[0]);
    if (is_new) {
      finish(before);
    } else if (has_moved) {
      rescale(weighted, shrink);
    }
    has_sums = !is_new;
  }
  start_values(has_sums);
  wait_for_groups<0>(weighted[0], weights);
  finish(running);
  turns.finish();
}

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, 1)
    attention_kernel(const __grid_constant__ Forward p) {
  auto& shared = shared_as<typename Shape::Shared>();
  if (threadIdx.x == 0) {
    prefetch_map(p.q);
    prefetch_map(p.k);
    prefetch_map(p.v);
    shared.jobs.initialise(Shape::kWarps, p.q.is_mapped);
    shared.keys.initialise(Shape::kWarps, p.k.is_mapped);
    shared.values.initialise(Shape::kWarps, p.v.is_mapped);
  }
  publish_rings();
  Shape::split([&] { produce<Shape>(p, shared); },
               [&](int warp) { consume<T, Shape>(p, shared, warp); });
}

template <class Shape>
void launch_attention(const Call& call, const ForwardOperands& o, const AttentionShape& shape) {
  const Forward p{Boxes(o.q, Shape::kRows, query_step(shape)),
                  Boxes(o.k, Shape::kKeys, key_step(shape)),
                  Boxes(o.v, Shape::kKeys, key_step(shape)),
                  Boxes(o.y, kWarpRows, query_step(shape)),
                  o.lse,
                  shape,
                  Schedule(shape, Shape::kRows, false)};
  with_half_storage(call, [&]<class T>() {
    launch_with_layout<typename Shape::Shared>(call, attention_kernel<T, Shape>,
                                               {p.schedule.blocks(), Shape::kThreads}, p);
  });
}

using Tall = ForwardTiling<64, 3, 128, 4, 2>;
using Short = ForwardTiling<64, 2, 128, 4, 2>;

// On an H200 a short job takes 6/7 of a tall one's time, which pays if they need as many rounds.
// The batch may decide only where all queries see the same keys: under a mask, the height of a
// job says which unseen values meet a weight of zero.
bool prefers_short_jobs(const AttentionShape& shape) {
  const auto rounds = [&](int rows) {
    return ceil_div(shape.heads * shape.tiles_of_queries(rows), multiprocessor_count());
  };
  return shape.head_size <= Short::kWidth && !shape.is_ragged() && shape.ahead >= shape.keys &&
         shape.behind <= -shape.queries && 6 * rounds(Short::kRows) < 7 * rounds(Tall::kRows);
}

}  // namespace

void run_attention(const Call& call, const ForwardOperands& o, const AttentionShape& shape) {
  if (prefers_short_jobs(shape)) return launch_attention<Short>(call, o, shape);
  with_tiling<Tall, ForwardTiling<128, 2, 128, 2, 2>, ForwardTiling<256, 2, 64, 2, 1>>(
      shape.head_size, [&]<class Shape>(Shape) { launch_attention<Shape>(call, o, shape); });
}

}  // namespace kassay::cuda::sm90
