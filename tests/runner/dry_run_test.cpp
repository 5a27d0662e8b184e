// A dry run gives a launcher made-up addresses, which must pass for real ones.
#include "compare/candidate/dry_run.hpp"

#include <boost/test/unit_test.hpp>

#include "bench/workload.hpp"
#include "tools/runner/selection.hpp"

using namespace kassay;

// Our launchers refuse a workspace that overlaps an operand.
BOOST_AUTO_TEST_CASE(a_workspace_of_many_gibibytes_overlaps_no_operand) {
  Plan plan;
  plan.ops = {"delta_rule_chunked_backward"};
  plan.installation = BUILD_DIR;
  const Candidate candidate = select_candidates(plan).front();
  const CaseSpec spec =
      workload_spec("batch=60000 steps=1024 heads=1 group=1 key_size=1 value_size=1 dq", candidate,
                    DType::bf16, 0);
  WorkerContext context(Platform{EMULATOR_RUNTIME});
  const Dispatch dispatch = DryRuns(context.load(candidate))(spec);
  BOOST_TEST(!dispatch.failed);
  BOOST_TEST(!dispatch.launches.empty());
}
