// Products of e4m3 on Hopper. Its tensor cores keep only 13 bits of a sum, so each slice of 128
// terms is summed on its own, and then added in f32 with the scales of its group. One consumer adds
// while the other multiplies.
//
// Check: kassay check scaled_matmul

#include "cuda/matmul/sm90/walk.cuh"

namespace kassay::cuda::sm90 {
namespace {

template <int Rows, int Cols, int Slices, int Stages>
struct Promoting : Tiling<Rows, Cols, Slices, Stages> {
  // Cycles for each slice of terms, in rounds of all the multiprocessors. A tile takes 2 cycles a
  // column and consumer, and at least 2.5 a row of a box.
  static double cost(const ProductOperands& o) {
    return ceil_div(o.tiles_down(Rows) * ceil_div(o.n, Cols), multiprocessor_count()) *
           std::max(2.0 * Promoting::kConsumers * Cols, 2.5 * (Rows + Cols));
  }
};

using Wide = Promoting<128, 256, 1, 4>;
using Square = Promoting<128, 128, 1, 6>;
using Flat = Promoting<64, 128, 2, 4>;
using Small = Promoting<64, 64, 2, 6>;
using Thin = Promoting<32, 64, 2, 8>;

struct Scaled {
  Walk walk;
  Scales a_scale, b_scale;
};

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, 1)
    scaled_kernel(const __grid_constant__ Scaled scaled) {
  // Registers hold the sums of a slice for this many columns at a time. They have one block's
  // scale.
  constexpr int kPartCols = Shape::kCols < kPromotedTerms ? Shape::kCols : kPromotedTerms;
  constexpr int kParts = Shape::kCols / kPartCols;
  constexpr int kTerms = Shape::kSlices * kPromotedTerms;
  const Walk& p = scaled.walk;
  const Scales& a_scale = scaled.a_scale;
  const Scales& b_scale = scaled.b_scale;
  auto& shared = shared_as<typename Shape::Shared>();
  walk<Shape, 1, false, true, true>(p, [&](int warp, auto& store, const Place& place,
                                           unsigned& step) {
    const int row = warp / kGroupWarps * kGroupRows;
    const int steps = (place.k + kTerms - 1) / kTerms;
    if (row >= place.rows.count) return skip_steps(shared.ring, step, steps, p.cluster);
    const auto of_rows = generate<2>([&](int half) {
      return &a_scale.of(min(place.row + kWarpRows * warp + row_in_panel(0, half), p.m - 1), 0);
    });
    const auto of_parts = generate<kParts>(
        [&](int part) { return &b_scale.of(min(place.col + part * kPartCols, p.n - 1), 0); });
    const auto scales_of = [&](int group) {
      const bool exists = group * kPromotedTerms < p.k;
      return generate<2 + kParts>([&](int i) {
        return i < 2 ? (exists && a_scale.is_grouped ? __ldg(of_rows[i] + group) : 1)
                     : (exists && b_scale.is_grouped ? __ldg(of_parts[i - 2] + group) : 1);
      });
    };

    // The scales that have no groups.
    const auto by_rows =
        generate<2>([&](int half) { return a_scale.is_grouped ? 1 : *of_rows[half]; });
    const ColumnValues<Shape::kCols> by_cols(place.col, [&](int col) {
      return b_scale.is_grouped
                 ? 1
                 : b_scale.of_tile(b_scale.tile_rows == 1 ? min(col, p.n - 1) : 0, 0);
    });

    Slab<Shape::kCols> sums{};
    const auto scales_in = [&](int stage) {
      return generate<Shape::kSlices>(
          [&](int slice) { return scales_of(stage * Shape::kSlices + slice); });
    };
    const Descriptor first_a = shared.stages[0][0].a.along(row, 0);
    const Descriptor first_b = shared.stages[0][0].b.along(0, 0);
    auto next_scales = scales_in(0);
    shared.ring.wait(step);
    for (int done = 0; done < steps; ++done, ++step) {
      const auto scales = next_scales;
      const unsigned stage = step % Shape::kStages * sizeof(shared.stages[0]);
      const Descriptor a = first_a.after(stage);
      const Descriptor b = first_b.after(stage);
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        Array<Slab<kPartCols>, Shape::kSlices> of_slices;
#pragma unroll
        for (int slice = 0; slice < Shape::kSlices; ++slice) {
          start_group(
              [&] {
#pragma unroll
                for (int byte = 0; byte < kBoxBytes; byte += kStepBytes) {
                  const unsigned offset = slice * sizeof(typename Shape::Slice) + byte;
                  start_product<E4m3>(of_slices[slice], a.after(offset),
                                      b.after(offset + part * kPartCols * kBoxBytes), byte > 0);
                }
              },
              of_slices[slice]);
        }
        // While the tensor cores work.
        if (part == 0 && done > 0) shared.ring.release(step - 1, p.cluster);
        if (part == 0) next_scales = scales_in(done + 1);
        if (part + 1 == kParts && done + 1 < steps) shared.ring.wait(step + 1);
#pragma unroll
        for (int slice = 0; slice < Shape::kSlices; ++slice) {
          auto& of_slice = of_slices[slice];
          slice + 1 < Shape::kSlices ? wait_for_groups<1>(of_slice) : wait_for_groups<0>(of_slice);
          for_each_sum<1, kPartCols>([&](int, int half, int block, int index) {
            float& sum = sums[part * kPartCols / 8 + block][index];
            sum = fmaf(of_slice[block][index], scales[slice][half] * scales[slice][2 + part], sum);
          });
        }
      }
    }
    shared.ring.release(step - 1, p.cluster);

    if (!a_scale.is_grouped || !b_scale.is_grouped)
      by_cols.apply(sums,
                    [&](float& sum, float scale, int half) { sum = sum * by_rows[half] * scale; });
    finish_tile<T, Shape>(p, place, warp, store, sums);
  });
}

}  // namespace

void run_e4m3(const Call& call, const ProductOperands& o, const Scales& a_scale,
              const Scales& b_scale) {
  with_cheapest<Thin, Small, Flat, Wide, Square>(o, [&]<class Shape>(Shape) {
    const Scaled p{walk_of<Shape>(o), a_scale, b_scale};
    with_half_storage(call, [&]<class T>() {
      launch_with_layout<typename Shape::Shared>(call, scaled_kernel<T, Shape>,
                                                 launch_of<Shape>(p.walk), p);
    });
  });
}

}  // namespace kassay::cuda::sm90
