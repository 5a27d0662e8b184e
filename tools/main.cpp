#include <fmt/format.h>
#include <malloc.h>
#include <omp.h>
#include <sys/mman.h>

#include <cstdlib>

#include "compare/support/text.hpp"
#include "tools/cli/command_line.hpp"
#include "tools/cli/commands.hpp"

namespace {

// Each case's tensors reuse the pages of the last, which saves faulting them in again. Large pages
// save most of the remaining faults, where the system grants them.
void prepare_heap() {
  constexpr std::size_t kLargePage = std::size_t{2} << 20U;
  constexpr std::size_t kBytes = 512 * kLargePage;
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  void* const start = std::aligned_alloc(kLargePage, kBytes);
  madvise(start, kBytes, MADV_HUGEPAGE);
  std::free(start);
}

}  // namespace

int main(int argc, char** argv) {
  // Workers are forks of this process, and OpenMP's threads do not survive a fork.
  omp_set_num_threads(1);
  prepare_heap();
  try {
    return kassay::cli::run_command(
        {argv, argv + argc},
        std::filesystem::canonical("/proc/self/exe").parent_path().parent_path());
  } catch (const std::exception& error) {
    fmt::print(stderr, "kassay: cannot go on: {}\n", kassay::printable(error.what()));
    return kassay::kIncomplete;
  }
}
