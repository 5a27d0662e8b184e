// Batch norm where a plane is a few packs, or no whole number of them. An image is then one row of
// a matrix, and a thread stays in its columns, and so in its channels, for many images.
#pragma once

#include <numeric>

#include "cuda/common/divisor32.cuh"
#include "cuda/norm/planes.cuh"

namespace kassay::cuda {

// For sums. A channel's tile has a thread for each pixel of a few slots, and slot s takes images s,
// s + slots, ... A block has the tiles of neighbouring channels, so that a warp reads one run.
struct ColumnTiling {
  static constexpr int kImages = 128;  // of a slot

  // By the sizes of one channel alone, as the order must be.
  static bool suits(const Tensor& x) {
    constexpr Size kLeastBatch = 16;
    constexpr Size kLeastPlaneBytes = 128;
    const Size bytes = x.cols * x.element_bytes;
    return x.shape[0] >= kLeastBatch && x.cols > 0 &&
           x.cols <= (x.element_bytes == 2 ? kPlaneThreads : kPlaneThreads / 4) &&
           (bytes < kLeastPlaneBytes || bytes % kPackBytes != 0);
  }
  static int slots_for(Size pixels) {
    return static_cast<int>(ceil_div(kPlaneThreads / kWarp, pixels));
  }
  static Size tiles_of(const Tensor& x) {
    return ceil_div(x.shape[0], kImages * slots_for(x.cols));
  }

  explicit ColumnTiling(const Tensor& x)
      : batch(x.shape[0]),
        channels(x.shape[1]),
        tiles(tiles_of(x)),
        slots(slots_for(x.cols)),
        teams(static_cast<int>(kPlaneThreads / (slots * x.cols))),
        by_pixels(x.cols),
        by_teams(teams),
        by_channels(channels) {}

  [[nodiscard]] Launch launch() const {
    const Size warps = ceil_div(teams * slots * by_pixels.value(), kWarp);
    return {ceil_div(channels * tiles, teams), static_cast<unsigned>(warps * kWarp)};
  }

  Size batch, channels, tiles;
  int slots, teams;
  Divisor32 by_pixels, by_teams;
  Divisor by_channels;
};

// Term::of(channel, count, inputs...) gives the partial result for the first `count` of a round of
// Term::kRound values, the others being zeros. Term::merged() joins two.
template <class Term, class Partial, class... Ts>
__global__ void __launch_bounds__(kPlaneThreads, 4)
    column_tiles_kernel(ColumnTiling g, Term term, Partial* partials, View<const Ts>... inputs) {
  const auto [run, pixel] = g.by_pixels.divide<int>(threadIdx.x);
  const auto [slot, team] = g.by_teams.divide<int>(run);
  const auto [tile, channel] = g.by_channels.divide(Size{blockIdx.x} * g.teams + team);
  const bool exists = slot < g.slots && tile < g.tiles;
  const Size first = tile * g.kImages * g.slots + slot;
  const int images =
      exists ? (pack_count<g.kImages * kWarp>(g.batch - first) + g.slots - 1) / g.slots : 0;
  const int end = min(images, g.kImages);

  Partial own{};
#pragma unroll 1
  for (int done = 0; done < end; done += Term::kRound) {
    const int count = min(end - done, Term::kRound);
    const auto load = [&, pixel = pixel, channel = channel]<class T>(View<const T> view) {
      const T* next = view.at((first + done * g.slots) * g.channels + channel, pixel);
      const Size step = g.slots * g.channels * view.stride;
      return generate<Term::kRound>([&](int k) {
        const T* const from = anchored(next);
        next = from + step;
        return Pack<T, 1, false>(from, count - k);
      });
    };
    own = Term::merged(own, term.of(channel, count, load(inputs)...));
  }

  // Each member of a team writes once, when it drops out of the tree.
  __shared__ Partial of_threads[kPlaneThreads];
  const int members = g.slots * g.by_pixels.value();
  const int member = exists ? slot * g.by_pixels.value() + pixel : members;
  Partial* const shared = of_threads + team * members + member;
  for (int left = members; left > 1;) {
    const int half = (left + 1) / 2;
    if (member >= half && member < left) *shared = own;
    __syncthreads();
    if (member + half < left) own = Term::merged(own, shared[half]);
    left = half;
  }
  if (member == 0) partials[channel * g.tiles + tile] = own;
}

// For the passes that go element by element, on tensors with no gaps. A period is a few images that
// are whole packs, and a thread has one pack of several periods.
struct Periods {
  static constexpr int kOfThread = 8;

  Size count, packs;
  Divisor by_packs;
  Divisor32 by_pixels, by_channels;
};

template <class T>
struct FlatPlace {
  static constexpr int N = kPackSize<T>;

  __device__ auto load(View<const T> view, bool wanted = true, float fill = 0.0F) const {
    return Pack<T, N, true>(view.data + offset, wanted && exists ? N : 0, fill);
  }

  Size offset;
  bool exists;
};

template <class Op, class T>
__global__ void __launch_bounds__(kPlaneThreads, 3) periods_kernel(Op op, Periods g, T* out) {
  constexpr int N = kPackSize<T>;
  const auto [band, pack] = g.by_packs.divide(Size{blockIdx.x} * kPlaneThreads + threadIdx.x);
  const int count = pack_count<g.kOfThread>(g.count - band * g.kOfThread);
  const auto factors = generate<N>([&, first = static_cast<unsigned>(pack * N)](int i) {
    return op.factors(g.by_channels.divide(g.by_pixels.quotient(first + i)).remainder);
  });
#pragma unroll 1
  for (int done = 0; done < count; done += Op::kInFlight) {
    const auto places = generate<Op::kInFlight>([&, band = band, pack = pack](int k) {
      return FlatPlace<T>{((band * g.kOfThread + done + k) * g.packs + pack) * N, done + k < count};
    });
    const auto results = generate<Op::kInFlight>(
        [&](int k) { return Words<T, N>::round(op(places[k], [&] { return factors; })); });
#pragma unroll
    for (int k = 0; k < Op::kInFlight; ++k) {
      if (places[k].exists) results[k].store(out + places[k].offset);
    }
  }
}

// `packed` lists the operands that are read or written in packs; the first is the output. The
// images that fill no period go plane by plane.
template <template <class> class Op, class... Fields>
void run_images(const Call& call, std::initializer_list<Tensor> packed, const Fields&... fields) {
  const Tensor& out = *packed.begin();
  const Size image = out.shape[1] * out.cols;
  if (image == 0) return;
  const auto is_flat = [](const Tensor& one) {
    return one.stride == one.cols && reinterpret_cast<std::uintptr_t>(one.data) % kPackBytes == 0;
  };
  with_storage(call, [&]<class T>() {
    constexpr Size N = kPackSize<T>;
    constexpr Size kLeastPeriods = 4;
    const Op<T> op{fields...};
    const Size least = std::lcm(image, N);
    const Size period = least * ceil_div(kPlaneThreads * N, least);
    Size count = out.shape[0] * image / period;
    if (out.cols % N == 0 || count < kLeastPeriods || period > INT32_MAX ||
        !std::ranges::all_of(packed, is_flat)) {
      count = 0;
    } else {
      const Size threads = ceil_div(count, Periods::kOfThread) * (period / N);
      call.launch(
          periods_kernel<Op<T>, T>, {ceil_div(threads, kPlaneThreads), kPlaneThreads}, op,
          {count, period / N, Divisor(period / N), Divisor32(out.cols), Divisor32(out.shape[1])},
          static_cast<T*>(out.data));
    }
    run_planes<T>(call, op, packed, count * period / out.cols);
  });
}

}  // namespace kassay::cuda
