// When a worker is replaced, so that a long run takes no more memory than a short one.
#include "fuzz/crew.hpp"

#include <fmt/format.h>
#include <omp.h>
#include <unistd.h>

#include <boost/test/unit_test.hpp>
#include <fstream>

#include "fuzz/draw.hpp"

using namespace kassay;

namespace {

// The process ids of the workers.
std::string children() {
  std::string ids;
  std::getline(std::ifstream(fmt::format("/proc/self/task/{}/children", getpid())), ids);
  return ids;
}

struct Crewed {
  Crewed() { omp_set_num_threads(1); }

  [[nodiscard]] Witness column(Size rows, Size padding) const {
    Recipe recipe =
        draw_recipe(candidates.front(), DType::f32,
                    {.sizes = {{"rows", rows}, {"cols", 1}}, .data = Data::normal}, Random(0))
            .value_or(Recipe{});
    for (auto& [name, slot] : recipe.slots) slot.padding = padding;
    return {recipe};
  }

  std::vector<Candidate> candidates{40, cpu_candidate(find_contract("neg"))};
  CampaignOptions options{.platform = {EMULATOR_RUNTIME}};
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(a_large_case_gets_a_new_worker_once_many_candidates_have_run, Crewed) {
  Crew crew(candidates, options);
  const auto worker_that_judges = [&](std::size_t candidate, const Witness& about) {
    Verdict verdict;
    std::optional request =
        crew.request(candidate, about, [&](const Verdict& given) { verdict = given; });
    crew.run([&] { return std::exchange(request, std::nullopt); });
    BOOST_TEST(verdict.is(Check::value, Outcome::Kind::passed));
    return children();
  };
  const Witness large = column(1000, 3000);
  const std::string first = children();
  BOOST_TEST(worker_that_judges(0, large) == first);
  for (std::size_t index = 0; index < candidates.size(); ++index)
    BOOST_TEST(worker_that_judges(index, column(1000, 0)) == first);
  const std::string second = worker_that_judges(0, large);
  BOOST_TEST((!second.empty() && second != first));
  BOOST_TEST(worker_that_judges(1, large) == second);
}

BOOST_FIXTURE_TEST_CASE(a_worker_with_threads_retires_after_8192_cases_for_each, Crewed) {
  options.threads = 2;
  Crew crew(candidates, options);
  const std::string first = children();
  for (const std::string& afterwards : {first, std::string()}) {
    std::vector<Job> jobs(8192, {0, column(1, 0)});
    crew.judge_together(jobs);
    BOOST_TEST(jobs.back().verdict.is(Check::status, Outcome::Kind::passed));
    BOOST_TEST(children() == afterwards);
  }
}
