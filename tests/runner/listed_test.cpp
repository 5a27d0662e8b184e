// What the process under compute-sanitizer does, here with the emulator watching its allocations.
#include <omp.h>

#include <boost/test/unit_test.hpp>

#include "compare/candidate/binding.hpp"
#include "compare/workers/sanitizer.hpp"
#include "fuzz/generate/suite.hpp"
#include "tests/faults/bindings.hpp"
#include "tests/tools/command.hpp"

using namespace kassay;

// The fault reads one element past the end, which an empty case has not.
BOOST_FIXTURE_TEST_CASE(the_error_of_a_listed_case_is_returned, Sandbox) {
  omp_set_num_threads(1);
  for (const int fault : {0, 8}) {
    bind_fault(faults::gelu(fault));
    const Candidate candidate = load_binding(folder / "binding.toml").front();
    const std::vector<CaseSpec> specs = suite(candidate, DType::f32, 0);
    const auto with = [&](bool elements) {
      return CaseRecord{*std::ranges::find_if(specs, [&](const CaseSpec& spec) {
        return (spec.integer("rows") * spec.integer("cols") > 0) == elements;
      })};
    };
    WorkerContext context(Platform{EMULATOR_RUNTIME});
    const LoadedCandidate loaded = context.load(candidate);
    BOOST_TEST(run_on_fresh_memory(loaded, with(false)) == "");
    BOOST_TEST(run_on_fresh_memory(loaded, with(true)).empty() == (fault == 0));
    BOOST_TEST(run_on_fresh_memory(loaded, with(false)) == "");
  }
}
