// Attention's gradients on Hopper. One kernel serves both sides. A block owns rows of a and b,
// which are q and dy, or k and v, and the other two pass by as c and d. Then a · cᵀ gives the
// weights p, b · dᵀ gives ds, the gradient of a is ds · c, and that of v is p · d.
//
// Check: kassay check attention_backward varlen_attention_backward
#pragma once

#include "cuda/attention/sm90/products.cuh"
#include "cuda/attention/sm90/schedule.cuh"

namespace kassay::cuda::sm90 {

// With 64 rows, registers do not hold both gradients of a key, and each consumer sums one. Where
// the ring has room, a consumer `Overlaps` its sums with the next tile's dot products, in its turn.
template <bool OfKeys, int Width, int Rows, int Passing, int Stages, int OwnStages,
          bool Overlaps = false>
struct GradientTiling : Roles<2, 240> {
  static constexpr bool kOfKeys = OfKeys;
  static constexpr int kWidth = Width;
  static constexpr int kRows = Rows;
  static constexpr int kPassing = Passing;
  static constexpr int kStages = Stages;
  static constexpr int kOwnStages = OwnStages;
  static constexpr int kBuffers = 2;
  static constexpr bool kOverlaps = Overlaps;
  // dp starts only when the last tile's sums have ended, and takes over their weights' registers.
  static constexpr bool kDefersDp = Overlaps && Width + Passing > 128;
  static constexpr int kTermBytes = (OfKeys ? Passing : Rows) * sizeof(QueryTerms);

  struct Shared {
    Tile<Rows, 2 * Width> a[OwnStages], b[OwnStages];
    Tile<Passing, 2 * Width> c[Stages], d[Stages];
    StoreBuffers<kBuffers> buffers[GradientTiling::kWarps];
    alignas(16) QueryTerms terms[OfKeys ? Stages : OwnStages][OfKeys ? Passing : Rows];
    JobRing<Job, OwnStages> jobs;
    Ring<Stages, OfKeys ? ReadBy::kThreads : ReadBy::kTensorCores> ring;
  };
};

struct Backward {
  Boxes a, b, c, d, da, db;
  TermTable terms;
  AttentionShape shape;
  Schedule schedule;
  bool is_mapped, accumulate;
  // The keys' kernel needs nothing from the queries', and fills the multiprocessors that it leaves.
  bool follows_queries;
};

template <class Shape>
__device__ __forceinline__ void produce(const Backward& p, typename Shape::Shared& shared) {
  constexpr bool kOfKeys = Shape::kOfKeys;
  const int members = kOfKeys ? p.shape.group : 1;
  unsigned number = 0;
  unsigned step = 0;
  p.schedule.for_each([&](unsigned head, unsigned tile) {
    const Sequence sequence = p.shape.sequence_at(
        Size{head} * members, kOfKeys ? tile : p.schedule.tiles - 1 - tile, Shape::kRows, kOfKeys);
    const Job job = kOfKeys ? job_of_keys<Shape::kRows, Shape::kPassing>(sequence)
                            : job_of_queries<Shape::kPassing>(sequence, sequence.first,
                                                              sequence.first + Shape::kRows);
    if (!job.exists()) return;
    const QueryTerms* terms = p.terms.of(p.shape, sequence);
    const unsigned own_stage = number % Shape::kOwnStages;
    fill(shared.jobs.post_with_tiles(number++, job), p.is_mapped,
         2 * sizeof shared.a[0] + (kOfKeys ? 0 : Shape::kTermBytes), [&](auto mover) {
           mover.tile(shared.a[own_stage], p.a, {job.own.first, job.live});
           mover.tile(shared.b[own_stage], p.b, {job.own.first, job.live});
           if (!kOfKeys) mover.run(shared.terms[own_stage], terms + job.first, Shape::kTermBytes);
         });
    Window all{kOfKeys ? sequence.query_row : sequence.key_row, job.end};
    for (int member = 0; member < members; ++member) {
      for (int first = job.begin; first < job.end; first += Shape::kPassing, ++step) {
        const unsigned stage = step % Shape::kStages;
        fill(shared.ring.acquire(step), p.is_mapped,
             2 * sizeof shared.c[0] + (kOfKeys ? Shape::kTermBytes : 0), [&](auto mover) {
               mover.tile(shared.c[stage], p.c, all.after(first, p.c.step));
               mover.tile(shared.d[stage], p.d, all.after(first, p.c.step));
               if (kOfKeys) mover.run(shared.terms[stage], terms + first, Shape::kTermBytes);
             });
      }
      all.first += p.shape.is_ragged() ? 1 : p.shape.queries;
      terms += p.terms.in_head;
    }
  });
  shared.jobs.post(number, {}, p.is_mapped);
}

// Rows from `live` on get zeros.
template <class T, int Blocks, int Buffers>
__device__ __forceinline__ void write_gradient(const Backward& p, Store<Buffers>& store,
                                               const Boxes& to, Window rows, int live,
                                               Array<Sums, Blocks>& sums, float factor) {
  if (to.data == nullptr) return;
  for_each_sum<1, 8 * Blocks>([&](int, int half, int block, int index) {
    sums[block][index] = row_in_panel(0, half) < live ? sums[block][index] * factor : 0;
  });
  if (p.accumulate) {
    for_each_row<1>([&](int, int half) {
      const int row = row_in_panel(0, half);
      const T* const old =
          reinterpret_cast<const T*>(to.data + (rows.first + row * to.step) * to.pitch) +
          2 * lane_place();
      const int blocks = row < rows.count ? to.bytes / 16 : 0;
#pragma unroll
      for (int i = 0; i < 2 * Blocks; ++i) {
        if (i / 2 < blocks)
          sums[i / 2][2 * half + i % 2] += static_cast<float>(old[i / 2 * 8 + i % 2]);
      }
    });
  }
  store.template write<T, 8 * Blocks>(to, rows, 0, [&](int block) { return sums[block]; });
}

// Turns scores into p times the slope of their cap, and gives p for the tensor cores.
template <class T, bool Capped, int Blocks, class Mask>
__device__ __forceinline__ auto weigh(const AttentionShape& shape, Array<Sums, Blocks>& scores,
                                      Mask mask, const Array<Sums, Blocks>& bases) {
  const float scale = shape.exponent_scale * (Capped ? shape.cap.height() : 1);
  if constexpr (Capped) {
    for_each_sum<1, 8 * Blocks>([&](int, int, int block, int index) {
      scores[block][index] = shape.cap.tanh_of(scores[block][index]);
    });
  }
  mask();
  Array<Sums, Blocks> weights;
  for_each_sum<1, 8 * Blocks>([&](int, int, int block, int index) {
    float& score = scores[block][index];
    weights[block][index] = power_of_two(fmaf(score, scale, -bases[block][index]));
    score = weights[block][index] * (Capped ? fmaxf(fmaf(-score, score, 1.0F), 0) : 1);
  });
  return as_weights<T>(weights);
}

template <class T, class Shape, bool SumsA, bool SumsB>
__device__ __forceinline__ void consume(const Backward& p, typename Shape::Shared& shared,
                                        int warp) {
  constexpr bool kOfKeys = Shape::kOfKeys;
  constexpr int kPassing = Shape::kPassing;
  const int in_tile = kWarpRows * warp % Shape::kRows;
  const int members = kOfKeys ? p.shape.group : 1;
  Store<Shape::kBuffers> store(shared.buffers[warp]);
  const Turns<2> turns(warp / kGroupWarps);
  unsigned step = 0;
  for (unsigned number = 0; shared.jobs.wait(number), shared.jobs[number].exists(); ++number) {
    const Job& job = shared.jobs[number];
    const unsigned own_stage = number % Shape::kOwnStages;
    const auto own_terms = generate<2>([&](int half) {
      return kOfKeys ? QueryTerms{} : shared.terms[own_stage][in_tile + row_in_panel(0, half)];
    });
    Slab<Shape::kWidth> da{};
    Slab<Shape::kWidth> db{};
    const int begin = job.begin;
    const int end = job.end;
    const int steps = members * ((end - begin + kPassing - 1) / kPassing);
    // The tiles that start from x to y need no mask.
    const int2 unmasked{job.sight.first_of(job.first + in_tile + kWarpRows - 1),
                        job.sight.keys_of(job.first + in_tile) - kPassing};
    steps == 0 ? shared.jobs.release(number) : shared.ring.wait(step);
    if (Shape::kOverlaps) turns.take();
    for (int left = steps, first = begin; left > 0; --left, ++step) {
      const unsigned stage = step % Shape::kStages;
      Slab<kPassing> scores, dp;
      start_dots<T>(scores, shared.a[own_stage], in_tile, shared.c[stage]);
      if (Shape::kDefersDp) wait_for_groups<1>();
      if constexpr (SumsA) start_dots<T>(dp, shared.b[own_stage], in_tile, shared.d[stage]);
      if (Shape::kOverlaps) turns.pass();
      if (Shape::kDefersDp && left < steps) shared.ring.release(step - 1);
      // Each term is loaded while the product that it meets is under way.
      const auto for_each_score = [&](float QueryTerms::* term) {
        return generate<kPassing / 8>([&](int block) {
          return generate<4>([&](int index) {
            return (kOfKeys ? shared.terms[stage][8 * block + 2 * lane_place() + index % 2]
                            : own_terms[index / 2]).*
                   term;
          });
        });
      };
      const auto bases = for_each_score(&QueryTerms::base);
      wait_for_groups<SumsA>(scores);
      if (Shape::kOverlaps && !Shape::kDefersDp && left < steps) shared.ring.release(step - 1);

      const auto mask = [&] {
        // A copy, or each score would load it from shared memory behind a branch of its own.
        if (first < unmasked.x || first > unmasked.y)
          Sight(job.sight).mask(scores, job.first + in_tile, first, -kInfinity);
      };
      auto weights = p.shape.cap ? weigh<T, true>(p.shape, scores, mask, bases)
                                 : weigh<T, false>(p.shape, scores, mask, bases);
      Array<Fragment, kPassing / 16> ds;
      if constexpr (SumsA) {
        const auto means = for_each_score(&QueryTerms::mean);
        wait_for_groups<0>(dp);
        for_each_sum<1, kPassing>([&](int, int, int block, int index) {
          dp[block][index] = scores[block][index] * (dp[block][index] - means[block][index]);
        });
        ds = as_weights<T>(dp);
        pin(ds);
      }
      if constexpr (SumsB) pin(weights);
      if (left == 1) shared.jobs.release(number);
      // Before the turn, which then has nothing but products.
      if (Shape::kOverlaps && left > 1) shared.ring.wait(step + 1);

      if (Shape::kOverlaps) turns.take();
      if constexpr (SumsB) start_weighted<T>(db, weights, shared.d[stage], true);
      if constexpr (SumsA) start_weighted<T>(da, ds, shared.c[stage], true);
      if constexpr (!Shape::kOverlaps) {
        wait_for_groups<0>();
        shared.ring.release(step);
        if (left > 1) shared.ring.wait(step + 1);
      }
      first = first + kPassing < end ? first + kPassing : begin;
    }
    if (Shape::kOverlaps) turns.pass();
    if constexpr (SumsA) wait_for_groups<0>(da);
    if constexpr (SumsB) wait_for_groups<0>(db);
    if (Shape::kOverlaps && steps > 0) shared.ring.release(step - 1);
    const Window rows = job.own.after(in_tile, p.a.step);
    if constexpr (SumsA)
      write_gradient<T>(p, store, p.da, rows, job.live - in_tile, da, p.shape.scale);
    if constexpr (SumsB) write_gradient<T>(p, store, p.db, rows, job.live - in_tile, db, 1);
  }
  turns.finish();
}

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, 1)
    gradients_kernel(const __grid_constant__ Backward p) {
  auto& shared = shared_as<typename Shape::Shared>();
  if (threadIdx.x == 0) {
    shared.jobs.initialise(Shape::kWarps, p.is_mapped);
    shared.ring.initialise(Shape::kWarps, p.is_mapped);
  }
  publish_rings();
  if (!p.follows_queries) wait_for_last_kernel();
  if (!Shape::kOfKeys) let_next_kernel_start();
  Shape::split([&] { produce<Shape>(p, shared); },
               [&](int warp) {
                 if constexpr (Shape::kRows > kGroupRows) {
                   consume<T, Shape, true, Shape::kOfKeys>(p, shared, warp);
                 } else if (warp < kGroupWarps) {
                   consume<T, Shape, true, false>(p, shared, warp);
                 } else {
                   consume<T, Shape, false, true>(p, shared, warp);
                 }
               });
  // What comes next in the stream waits for this kernel alone.
  if (p.follows_queries) wait_for_last_kernel();
}

template <class Shape>
void launch_gradients(const Call& call, const BackwardOperands& o, const AttentionShape& shape) {
  constexpr bool kOfKeys = Shape::kOfKeys;
  const Size own_step = kOfKeys ? key_step(shape) : query_step(shape);
  const Size passing_step = kOfKeys ? query_step(shape) : key_step(shape);
  const Boxes a(kOfKeys ? o.k : o.q, Shape::kRows, own_step);
  const Boxes b(kOfKeys ? o.v : o.dy, Shape::kRows, own_step);
  const Boxes c(kOfKeys ? o.q : o.k, Shape::kPassing, passing_step);
  const Boxes d(kOfKeys ? o.dy : o.v, Shape::kPassing, passing_step);
  const Backward p{a,
                   b,
                   c,
                   d,
                   Boxes(kOfKeys ? o.dk : o.dq, kWarpRows, own_step),
                   kOfKeys ? Boxes(o.dv, kWarpRows, own_step) : Boxes(),
                   o.terms,
                   shape,
                   Schedule(shape, Shape::kRows, kOfKeys),
                   a.is_mapped && b.is_mapped && c.is_mapped && d.is_mapped,
                   o.accumulate,
                   kOfKeys && o.dq.present};
  with_half_storage(call, [&]<class T>() {
    launch_with_layout<typename Shape::Shared>(
        call, gradients_kernel<T, Shape>,
        {.blocks = p.schedule.blocks(), .threads_x = Shape::kThreads, .early = true}, p);
  });
}

}  // namespace kassay::cuda::sm90
