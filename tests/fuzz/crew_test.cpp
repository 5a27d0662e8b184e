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

// `neg`, but each case leaves 30 MiB behind in the worker, as the emulator does with code.
const Contract& hoarding_op() {
  Contract contract = find_contract("neg");
  contract.name = "hoarding_neg";
  contract.arrange = [](Values<double>&, Data, Random&) {
    static std::deque<Storage<std::byte>> hoard;
    hoard.emplace_back(std::size_t{30} << 20U);
  };
  return declare(contract);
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

  std::vector<Candidate> candidates{cpu_candidate(find_contract("neg"))};
  CampaignOptions options{.platform = {EMULATOR_RUNTIME}};
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(a_case_that_would_overfill_the_heap_gets_a_new_worker, Crewed) {
  candidates = {cpu_candidate(hoarding_op())};
  Crew crew(candidates, options);
  const auto worker_that_judges = [&](const Witness& about) {
    Verdict verdict;
    std::optional request = crew.request(0, about, [&](const Verdict& given) { verdict = given; });
    crew.run([&] { return std::exchange(request, std::nullopt); });
    BOOST_TEST(verdict.is(Check::value, Outcome::Kind::passed));
    return children();
  };
  const Witness large = column(1000, 5000);  // 38 MiB
  const Witness small = column(1000, 100);   // 0.8 MiB
  // While a worker keeps little, a new one would be no better off.
  const std::string first = children();
  for (int count = 0; count < 2; ++count) BOOST_TEST(worker_that_judges(large) == first);
  const std::string second = worker_that_judges(large);
  BOOST_TEST((!second.empty() && second != first));
  // A small case fits beside 180 MiB, and not beside 210.
  for (int count = 0; count < 6; ++count) BOOST_TEST(worker_that_judges(small) == second);
  const std::string third = worker_that_judges(small);
  BOOST_TEST((!third.empty() && third != second));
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
