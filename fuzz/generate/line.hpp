// Dry runs of one case, stretched along one of its dimensions.
#pragma once

#include "compare/candidate/dry_run.hpp"

namespace kassay {

using DryRun = std::function<Dispatch(const CaseSpec&)>;

// A launcher's choice of vectors may alternate with the size, and repeats after this many.
inline constexpr Size kPeriod = 16;

// A case beyond this takes a tenth of a second on the emulator.
inline constexpr Size kLargeWork = Size{1} << 18U;

inline constexpr Size kLongestSwept = Size{1} << 20U;

inline constexpr const char* kFails = "fails";
inline constexpr const char* kFailsAsDeclared = "fails as declared";

// The kernels in order, in clusters or not, with repeats left out; or that it fails.
std::string path_of(const Candidate& candidate, const CaseSpec& spec, const Dispatch& dispatch);

struct Point {
  std::string path;
  std::uint64_t block_threads = 0;   // summed over the launches
  std::uint64_t shared_bytes = 0;    // of the launch that has most
  std::vector<std::uint64_t> grids;  // the blocks of each launch

  [[nodiscard]] bool has_blocks_like(const Point& other) const {
    return path == other.path && block_threads == other.block_threads &&
           shared_bytes == other.shared_bytes;
  }
};

class Line {
 public:
  Line(const Candidate& candidate, CaseSpec base, const Dimension& dimension, const DryRun& dry_run,
       Size most_work);

  // These two give null where there is no such case.
  const CaseSpec* spec_at(Size size);
  const Point* visit(Size size);
  bool takes(const std::string& path, Size size);

  // Eight steps to an octave, at whole periods and one past them, with each change narrowed down.
  void sweep(Size longest = kLongestSwept);
  void visit_every_width();

  [[nodiscard]] const std::map<Size, Point>& points() const { return points_; }

 private:
  void narrow(Size low, Size high);

  const Candidate& candidate_;
  Size most_work_;
  CaseSpec spec_;
  const Dimension& dimension_;
  const DryRun& dry_run_;
  bool is_one_segment_;
  std::map<Size, Point> points_;
};

// Each dimension in turn takes its least size on the path, in the best of a few orders.
CaseSpec least_within(const Candidate& candidate, const DryRun& dry_run, const std::string& path,
                      const CaseSpec& start);

}  // namespace kassay
