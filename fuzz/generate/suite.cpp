#include "fuzz/generate/suite.hpp"

#include <bit>
#include <cmath>

#include "compare/checks/judge.hpp"
#include "fuzz/generate/combinations.hpp"
#include "fuzz/generate/compact_suite.hpp"
#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/model_sizes.hpp"
#include "fuzz/generate/named_cases.hpp"
#include "fuzz/generate/whole_tiles.hpp"

namespace kassay {
namespace {

// One past the limit of a grid's y and z.
constexpr Size kPastGridLimit = 65536;
// Enough elements for a kernel with a fixed number of blocks to go round its loop again.
constexpr Size kBulkWork = 1'150'000;
constexpr Size kBulkLength = 8456;
// Enough for a few rows at most sizes.
constexpr Size kSweepWork = 20000;
// Where the size sweep of a costly dimension ends, and how far fuzzing takes it.
constexpr Size kCostlySweep = 1025;
constexpr Size kCostlyFuzzing = 4097;

// Kernels change their method with the length of what they reduce or tile, so it is tried on both
// sides of every power of two, and in each band between at a whole number of vectors and not.
std::vector<Size> dense_sweep(Size most, Random& random) {
  std::vector<Size> sizes{0, 1, 2, 3, 4, 5, 6};
  for (Size power = 8; power < kPastGridLimit; power *= 2) {
    const Size vectors = random.between(power / 8 + 1, power / 4) * 8;
    sizes.insert(sizes.end(),
                 {power - 1, power, power + 1, vectors, random.between(power + 2, 2 * power - 2)});
  }
  std::erase_if(sizes, [&](Size size) { return size > most; });
  return sizes;
}

std::vector<Size> batch_sweep() {
  return {0, 1, 2, 3, 7, 8, 9, 31, 33, 64, 127, 129, 256, 257, 1000, 1025, 4099};
}

std::vector<Size> outer_sweep() { return {0, 1, 2, 3, 8, 33, 257}; }

// Kernels have code of their own for each power of two, which needs several rows to fill its tiles.
// The other sizes are sampled: all of the small ones, and a few of each band.
void add_listed_sizes(const Dimension& dimension, std::vector<CaseConstraints>& wanted,
                      Random& random) {
  constexpr Size kAllUpTo = 32;
  const std::vector<Size>& sizes = dimension.only->sizes;
  for (const Size size : sizes) {
    const bool is_power = std::has_single_bit(static_cast<std::uint64_t>(size));
    if (is_power || size <= kAllUpTo || size == sizes.at(sizes.size() - 2) || random.chance(0.15))
      wanted.push_back({{{dimension.name, size}}, std::max<Size>(kEveryCheckWork, size)});
    if (!is_power || size <= kAllUpTo) continue;
    for (const bool aligned : {false, true}) {
      wanted.push_back({.sizes = {{dimension.name, size}},
                        .most_work = kThoroughWork,
                        .least_size = 3,
                        .busy = true,
                        .aligned = aligned});
    }
  }
}

// All of the small ones, and from each octave a power's neighbours and one at random. The long ones
// are costly, so only every other power is itself tried.
void add_other_sizes(const Dimension& dimension, std::vector<CaseConstraints>& wanted,
                     Random& random) {
  constexpr Size kAllUpTo = 64;
  constexpr Size kSampledUpTo = 16384;
  const auto add = [&](Size size) {
    if (dimension.is_other_size(size))
      wanted.push_back({{{dimension.name, size}}, std::max<Size>(kEveryCheckWork, size)});
  };
  for (Size size = 1; size < kAllUpTo; ++size) add(size);
  for (Size power = kAllUpTo; power <= kSampledUpTo; power *= 2) {
    for (const Size size : {power - 1, power + 1, random.between(power, 2 * power)}) add(size);
  }
  for (Size power = 2 * kSampledUpTo; power <= kThoroughWork; power *= 4) add(power);
}

bool is_summed(const Contract& contract, const Dimension& dimension) {
  return contract.chain && contains(contract.chain->names(), dimension.name);
}

void add_size_sweeps(const Candidate& candidate, DType dtype, std::vector<CaseConstraints>& wanted,
                     Random& random) {
  const Contract& contract = *candidate.contract;
  for (const Dimension& dimension : contract.dimensions) {
    if (candidate.fixed.contains(dimension.name)) continue;
    if (dimension.only) {
      add_listed_sizes(dimension, wanted, random);
      if (candidate.any_size) add_other_sizes(dimension, wanted, random);
      continue;
    }
    const bool is_batch =
        !contract.independent.empty() && contract.independent.front().dimension == dimension.name;
    for (const Size size :
         dimension.outer ? outer_sweep()
         : is_batch      ? batch_sweep()
                         : dense_sweep(dimension.tried_up_to.value_or(kPastGridLimit), random)) {
      if (dimension.costly && size > kCostlySweep) continue;
      if (size >= dimension.least && size <= dimension.tried_up_to.value_or(size))
        wanted.push_back(
            {{{dimension.name, size}}, std::max<Size>(4096, std::min<Size>(3 * size, kSweepWork))});
    }
    if (dimension.tried_up_to || (dimension.costly && dtype != candidate.dtypes.back())) continue;
    wanted.push_back({{{dimension.name, kPastGridLimit + 1}}, 0});
    if (dimension.costly) continue;
    // Only integers show one term missing from a long sum, and only where that term is not zero.
    if (is_summed(contract, dimension))
      wanted.insert(wanted.end(), 3,
                    {.sizes = {{dimension.name, kThoroughWork + 1}}, .data = Data::integers});
  }
}

// An unrolled kernel has other instructions for each vector that a thread holds, and for each
// element at which a row can end within it. So widths are spread evenly over each band between
// powers of two, and take every remainder in turn. A kernel that sums along its rows holds more of
// them as they grow, and streams the longest, so the last band has each end of four vectors.
void add_width_sweep(const Contract& contract, const Dimension& width, DType dtype,
                     std::vector<CaseConstraints>& wanted, Random& random) {
  constexpr Size kLastBand = kPastGridLimit / 2;
  const bool summed = is_summed(contract, width);
  const Size ends = 4 * (dtype == DType::f32 ? kVectorElements / 2 : kVectorElements);
  Size turn = random.between(0, kVectorElements - 1);
  for (Size band = 16; band <= (summed ? kLastBand : 512); band *= 2) {
    const Size count = band == kLastBand ? ends : band >= 1024 ? 1 : summed && band >= 128 ? 12 : 4;
    for (Size step = 0; step < count; ++step) {
      // The second half is shifted, since a smaller team goes round its vectors twice in a band.
      const Size remainder = (turn++ + (step >= 16 ? 4 : 0)) % kVectorElements;
      const Size size = band + (step * band + random.between(0, band - 1)) / count;
      wanted.push_back(
          {.sizes = {{width.name, size / kVectorElements * kVectorElements + remainder}},
           .most_work = std::max<Size>(size, 1024),
           .busy = true,
           .aligned = remainder == 0});
    }
    // `layout_invariant` compares these with the kernel for other layouts, bit for bit.
    const Size vectors = band / kVectorElements;
    for (const bool bare : {false, true}) {
      const Size size = random.between(vectors * 7 / 4, 2 * vectors - 1) * kVectorElements;
      wanted.push_back({.sizes = {{width.name, size}},
                        .most_work = std::max<Size>(2 * band, kEveryCheckWork),
                        .data = Data::normal,
                        .busy = true,
                        .bare = bare,
                        .aligned = true});
    }
  }
  if (!summed) return;
  // Rows that no GPU's shared memory holds, even in a half type.
  for (const Size remainder : {Size{0}, random.between(1, kVectorElements - 1)}) {
    const Size size = 2 * kPastGridLimit + random.between(1, 512) * kVectorElements + remainder;
    wanted.push_back({.sizes = {{width.name, size}}, .busy = true, .aligned = remainder == 0});
  }
}

// Cases that fill whole tiles along every axis, with each size that is small by nature taken
// through the groups that a kernel may unroll.
void add_full_tiles(const Candidate& candidate, std::vector<CaseConstraints>& wanted) {
  constexpr int kRounds = 4;
  const CaseConstraints full{.most_work = 12000, .least_size = 160, .busy = true, .aligned = true};
  wanted.insert(wanted.end(), kRounds, full);
  for (const Dimension& dimension : candidate.contract->dimensions) {
    if (!dimension.tried_up_to || dimension.outer || candidate.fixed.contains(dimension.name))
      continue;
    for (const Size size : {4, 8, 8, 8, 8, 16}) {
      if (size <= *dimension.tried_up_to) wanted.emplace_back(full).sizes[dimension.name] = size;
    }
  }
}

// Large along every axis at once. The dtypes take turns at being square, or long in one dimension.
CaseConstraints bulk(const Contract& contract, DType dtype) {
  std::vector<std::string> names;
  for (const Dimension& dimension : contract.dimensions) {
    if (!dimension.tried_up_to) names.push_back(dimension.name);
  }
  CaseConstraints constraints{.most_work = kBulkWork};
  const std::size_t turn = static_cast<std::size_t>(dtype) % (names.size() + 1);
  double rest = kBulkWork;
  if (turn > 0 && names.size() > 1) {
    constraints.sizes[names[names.size() - turn]] = kBulkLength;
    names.erase(names.end() - static_cast<std::ptrdiff_t>(turn));
    rest /= kBulkLength;
  }
  const auto side = static_cast<Size>(std::pow(rest, 1.0 / static_cast<double>(names.size())));
  for (const std::string& name : names) constraints.sizes[name] = side < 8 ? side : side / 8 * 8;
  return constraints;
}

// Paths that a kernel takes for one element, for real models, and when two axes are long.
void add_extremes(const Candidate& candidate, const Dimension* width,
                  std::vector<CaseConstraints>& wanted, Random random) {
  const Contract& contract = *candidate.contract;
  CaseConstraints single{.data = Data::normal};
  for (const Dimension& dimension : contract.dimensions) single.sizes[dimension.name] = 1;
  for (const bool on : {false, true}) wanted.push_back(with_every_option(contract, single, on));
  // Enough rows and planes for each value that the contract names to have some of its own.
  for (const Data data : {Data::masked, Data::special}) {
    if (!contains(data_kinds(candidate), data)) continue;
    wanted.insert(wanted.end(), 2,
                  {.most_work = 8192, .least_size = 9, .data = data, .bare = true});
  }

  const auto add_sizes = [&](const Dimension& dimension, std::span<const Size> sizes) {
    for (const Size size : sizes) {
      if (size > dimension.tried_up_to.value_or(size)) continue;
      wanted.push_back({.sizes = {{dimension.name, size}},
                        .most_work = std::max<Size>(size, kEveryCheckWork),
                        .data = Data::normal,
                        .busy = true,
                        .aligned = true});
    }
  };
  if (const Dimension* head = find_named(contract.dimensions, "head_size"))
    add_sizes(*head, kHeadSizes);
  if (width != nullptr && !width->costly) {
    add_sizes(*width, kHiddenSizes);
    if (is_summed(contract, *width)) add_sizes(*width, kVocabularySizes);
  }

  const auto tall = std::ranges::find_if(contract.dimensions, [&](const Dimension& dimension) {
    return &dimension != width && !dimension.tried_up_to && !dimension.costly && !dimension.only &&
           !candidate.fixed.contains(dimension.name);
  });
  if (tall == contract.dimensions.end()) return;
  for (const bool on : {false, true})
    wanted.push_back(with_every_option(
        contract, {.sizes = {{tall->name, kPastGridLimit + 1}}, .data = Data::normal}, on));
  if (width == nullptr || width->costly) return;
  const Size beyond = random.between(1, kVectorElements);
  for (const auto& [rows, cols] :
       {std::pair<Size, Size>{129 + beyond, 4096 + beyond}, {kPastGridLimit + beyond, 9}})
    wanted.push_back(
        {.sizes = {{tall->name, rows}, {width->name, cols}}, .data = Data::normal, .busy = true});
}

std::vector<CaseSpec> full_suite(const Candidate& candidate, DType dtype, std::uint64_t seed) {
  Random random = Random(seed).branch(candidate.contract->name).branch(name_of(dtype));
  // An ordinary case goes first, so that a candidate's first call is one whose results count.
  std::vector<CaseConstraints> wanted{{.most_work = 2048, .least_size = 5, .data = Data::normal}};
  // An unsound algorithm shows best on short sums, where the budget is tightest.
  for (const Data data : data_kinds(candidate)) {
    for (const Size work : {48, 256, 2048})
      wanted.push_back({.most_work = work, .least_size = 3, .data = data});
  }
  add_size_sweeps(candidate, dtype, wanted, random);
  if (candidate.contract->required_cases.empty() || candidate.contract->keeps_large_case)
    wanted.push_back(bulk(*candidate.contract, dtype));
  for (const std::string& settings : candidate.contract->required_cases)
    wanted.emplace_back(required_case(*candidate.contract, settings)).most_forced_work =
        kMostRequiredWork;
  add_small_workloads(*candidate.contract, wanted, random);

  const auto& dimensions = candidate.contract->dimensions;
  const auto width =
      std::ranges::find_if(dimensions.rbegin(), dimensions.rend(), [&](const Dimension& dimension) {
        return is_a_width(*candidate.contract, dimension) &&
               !candidate.fixed.contains(dimension.name);
      });
  if (width != dimensions.rend())
    add_width_sweep(*candidate.contract, *width, dtype, wanted, random);
  add_full_tiles(candidate, wanted);
  // The key of a branch decides its cases, so it stays as it is.
  add_combinations(candidate, wanted, random.branch("crossings"));
  if (width != dimensions.rend() && is_summed(*candidate.contract, *width))
    combine_widths_and_values(candidate, *width, wanted);
  add_extremes(candidate, width != dimensions.rend() ? &*width : nullptr, wanted,
               random.branch("extremes"));

  std::vector<CaseSpec> specs;
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    if (auto spec = draw_spec(candidate, dtype, wanted[index], random.branch(index)))
      specs.push_back(*spec);
  }
  return specs;
}

}  // namespace

bool is_a_width(const Contract& contract, const Dimension& dimension) {
  const Expression& last_axis = contract.operands.front().shapes.front().back();
  return !dimension.tried_up_to && !dimension.outer && !dimension.only &&
         contains(last_axis.names(), dimension.name);
}

std::vector<CaseSpec> suite(const Candidate& candidate, DType dtype, std::uint64_t seed) {
  std::vector<CaseSpec> specs = candidate.has_costly_cases() ? compact_suite(candidate, dtype, seed)
                                                             : full_suite(candidate, dtype, seed);
  if (specs.empty()) return specs;
  std::ranges::move(whole_tile_cases(candidate, dtype, seed), std::back_inserter(specs));
  return specs;
}

std::optional<CaseSpec> random_spec(const Candidate& candidate, std::uint64_t seed,
                                    std::uint64_t index) {
  Random random = Random(seed).branch(candidate.contract->name).branch("fuzz").branch(index);
  // Every magnitude is as likely as any other, so most cases are small and quick.
  const auto up_to = [&](Size most) {
    return static_cast<Size>(std::pow(static_cast<double>(most + 2), random.uniform())) - 1;
  };
  const Dimension dimension = random.pick(candidate.contract->dimensions);
  Size size =
      up_to(dimension.tried_up_to.value_or(dimension.costly ? kCostlyFuzzing : kPastGridLimit + 1));
  if (random.chance(0.3))
    size =
        static_cast<Size>(std::bit_floor(static_cast<std::uint64_t>(size))) + random.between(-1, 1);
  size = std::max(size, dimension.least);

  CaseConstraints constraints{.sizes = {{dimension.name, size}},
                              .most_work = 16 + size + up_to(kThoroughWork)};
  if (const auto& workloads = candidate.contract->workloads; !workloads.empty()) {
    Random own = random.branch("miniature");
    if (own.chance(0.2))
      constraints =
          small_workload(*candidate.contract, own.pick(workloads), own).value_or(constraints);
  }
  constraints.data = random.pick(data_kinds(candidate));
  return draw_spec(candidate, candidate.dtypes[index % candidate.dtypes.size()], constraints,
                   random);
}

}  // namespace kassay
