#include "fuzz/generate/whole_tiles.hpp"

#include "compare/values/values.hpp"
#include "fuzz/generate/compact_cases.hpp"

namespace kassay {
namespace {

constexpr Size kLargestTile = 128;
constexpr Size kLeastTile = 16;
constexpr Size kLongestHead = 1024;
// Of a shape that gets several cases.
constexpr Size kVariedWork = Size{1} << 15U;

class WholeTiles : CompactCases {
 public:
  WholeTiles(const Candidate& candidate, DType dtype, std::uint64_t seed)
      : CompactCases(candidate, dtype, seed) {
    random_ = random_.branch("whole tiles");
    for (const Dimension* dimension : open_) {
      if (!dimension->outer && !dimension->only &&
          (dimension->costly || longest(*dimension) > kLongestHead))
        tiled_.push_back(dimension);
    }
  }

  std::vector<CaseSpec> all() {
    if (tiled_.size() > 1) add_shapes();
    const std::optional<CaseConstraints> tiles = in_tiles(kLargestTile, kVariedWork);
    const std::optional<CaseConstraints> rows = in_wide_rows();
    if (tiles && (tiled_.size() > 1 || !rows)) add_plain_layouts(*tiles);
    if (rows && place_ == 0) add_plain_layouts(*rows);
    if (rows || tiles) add_values(rows ? *rows : *tiles);
    return std::move(specs_);
  }

 private:
  // With a usual head, and the outer sizes at `outer`. None if it takes more than that work.
  [[nodiscard]] std::optional<CaseConstraints> with_the_rest(ByName<Size> sizes, Size outer,
                                                             Size most_work) const {
    constexpr Size kHead = 64;
    for (const Dimension* dimension : open_) {
      if (dimension->outer) {
        sizes.emplace(dimension->name, dimension->at_least(outer));
      } else if (longest(*dimension) >= kLargestTile) {
        sizes.emplace(dimension->name, dimension->at_least(kHead));
      }
    }
    CaseConstraints constraints{.sizes = std::move(sizes),
                                .most_work = most_work,
                                .least_size = 2,
                                .busy = true,
                                .aligned = true};
    CaseConstraints least = constraints;
    for (const Dimension* dimension : open_)
      least.sizes.emplace(dimension->name, dimension->at_least(2));
    if (work_of(least.sizes) > most_work) return std::nullopt;
    return constraints;
  }

  // Two, one and three tiles, from the last axis back. The tile is the largest that fits.
  [[nodiscard]] std::optional<CaseConstraints> in_tiles(Size tile, Size most_work,
                                                        bool is_reversed = false,
                                                        const Dimension* ragged = nullptr) const {
    constexpr std::array<Size, 3> kCounts{2, 1, 3};
    // Whole vectors, which many kernels ask for.
    constexpr Size kRagged = 72;
    for (; tile >= kLeastTile && !tiled_.empty(); tile /= 2) {
      ByName<Size> sizes;
      for (std::size_t axis = 0; axis < tiled_.size(); ++axis) {
        const Size count = kCounts.at((is_reversed ? axis : tiled_.size() - 1 - axis) % 3);
        sizes[tiled_[axis]->name] =
            tiled_[axis]->at_least(tiled_[axis] == ragged ? kRagged : count * tile);
      }
      for (const Size outer : {2, 1}) {
        if (auto constraints = with_the_rest(sizes, outer, most_work)) return constraints;
      }
    }
    return std::nullopt;
  }

  // A row that fills a block of any usual size. A product has its tiles instead.
  [[nodiscard]] std::optional<CaseConstraints> in_wide_rows() const {
    constexpr Size kRows = 8;
    if (tiled_.size() > 2 || !contains(tiled_, width_)) return std::nullopt;
    for (const Size width : {4096, 1024, 256}) {
      if (width > longest(*width_)) continue;
      ByName<Size> sizes{{width_->name, width_->at_least(width)}};
      for (const Dimension* dimension : tiled_)
        sizes.emplace(dimension->name, dimension->at_least(kRows));
      if (auto constraints = with_the_rest(sizes, 1, kVariedWork)) return constraints;
    }
    return std::nullopt;
  }

  void add_shapes() {
    const auto add_if_any = [&](const std::optional<CaseConstraints>& constraints) {
      if (constraints) add(*constraints, Data::normal);
    };
    add_if_any(in_tiles(kLargestTile, kMostCompactWork));
    if (place_ != 0) return;
    for (const Dimension* ragged : tiled_) {
      turn_ = 0;
      add_if_any(in_tiles(kLargestTile, kMostCompactWork, false, ragged));
    }
    seeks_half_blocks_ = true;
    add_if_any(in_tiles(kLargestTile, kMostCompactWork, true));
    if (candidate_.is_function()) add_if_any(in_tiles(2 * kLeastTile, kMostCompactWork));
    seeks_half_blocks_ = false;
  }

  void add_values(const CaseConstraints& base) {
    for (const Data data : {Data::large, Data::masked, Data::offset, Data::special}) {
      if (contains(data_kinds(candidate_), data) && (place_ == 0 || data == Data::large))
        add(base, data);
    }
  }

  std::vector<const Dimension*> tiled_;
};

}  // namespace

std::vector<CaseSpec> whole_tile_cases(const Candidate& candidate, DType dtype,
                                       std::uint64_t seed) {
  return WholeTiles(candidate, dtype, seed).all();
}

}  // namespace kassay
