#include <boost/test/unit_test.hpp>

#include "compare/checks/trial.hpp"
#include "fuzz/suite.hpp"
#include "fuzz/values.hpp"

using namespace kassay;

// Benchmarks rely on it: a search would otherwise be timed on its own result.
BOOST_AUTO_TEST_CASE(a_restored_call_starts_from_the_same_inputs) {
  const Candidate candidate = native_candidate(find_contract("flip_output_signs"), KERNELS);
  const std::vector<Recipe> recipes = suite(candidate, DType::f32, 0);
  const auto counts_flips = [](const Recipe& recipe) {
    return recipe.has("flips") && recipe.integer("rows") > 8 && recipe.integer("rank") > 8;
  };
  const Case subject = realise(*std::ranges::find_if(recipes, counts_flips), candidate);
  Rig rig(Platform{EMULATOR_RUNTIME});
  Stage stage(rig.load(candidate), subject);
  const Run once = stage.run();
  const auto difference_after = [&](const Enqueue& between) {
    const Enqueue twice = [&](void* stream) {
      stage.enqueue()(stream);
      between(stream);
      return stage.enqueue()(stream);
    };
    return bit_difference(stage.run({.instead = &twice}), once);
  };
  BOOST_TEST(difference_after([](void*) { return std::string(); }) != "");
  BOOST_TEST(difference_after(stage.restorer()) == "");
}
