// PTX as people have it, and as they get it wrong.
#include <random>

#include "fuzz/exercise.hpp"
#include "ptx/fatbin.hpp"
#include "support.hpp"

using namespace kassay::emulator;
using namespace kassay::emulator::test;

namespace {

const std::string kByHand = TEST_SOURCE_DIR "/by_hand.ptx";
const std::string kTriton = TEST_SOURCE_DIR "/triton/softmax.ptx";

std::string load_error_of(const std::string& ptx, const char* name = "test") {
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  if (cudaLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0) ==
      cudaSuccess) {
    cudaLibraryGetKernel(&kernel, library, name);
    cudaLibraryUnload(library);
  }
  return control().load_error();
}

std::string replaced(const std::string& text, char old, const std::string& with) {
  std::string result;
  for (const char c : text) result += c == old ? with : std::string(1, c);
  return result;
}

// Deletes, repeats or overwrites a few short stretches.
std::string mutated(std::string text, std::mt19937& random) {
  for (unsigned edits = 1 + random() % 2; edits > 0; --edits) {
    const std::size_t at = random() % text.size();
    const std::size_t length = 1 + random() % 6;
    const std::string other = text.substr(random() % text.size(), length);
    switch (random() % 4) {
      case 0: text.erase(at, length); break;
      case 1: text.insert(at, other); break;
      case 2: text[at] = static_cast<char>(random()); break;
      default:
        text[std::min(text.find_first_of("0123456789", at), text.size() - 1)] = '0' + random() % 10;
    }
  }
  return text;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(reader, Fixture)

BOOST_AUTO_TEST_CASE(written_by_hand_and_saved_in_any_editor) {
  const std::string text = read_file(kByHand);
  const int* x = input<int>("x", {5, 2, 100, 1, 0, 0});
  int* y = output<int>("y", 6);
  for (const std::string& saved : {text, replaced(text, '\n', "\r\n"), "\xef\xbb\xbf" + text,
                                   replaced(text, ' ', "\t"), replaced(text, ';', " ;\n\n")}) {
    BOOST_REQUIRE(cudaMemset(y, 0, 24) == cudaSuccess);
    BOOST_TEST(is_quiet(run(load_kernel(saved, "differences"), {2, 64}, x, y, 6)));
    BOOST_TEST(holds(y, {13, -23, 62, 8, 10, -20}));
  }
}

BOOST_AUTO_TEST_CASE(a_malformed_body_gets_line_and_cause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"add.s32 %r0, %r1, %r2\nadd.s32 %r0, %r1, %r2;",
       "2: expected ',' or ';' after an operand of add"},
      {"\nadd.s32 %r0, %r1, %r16;", "3: add.s32 uses '%r16', which is not declared"},
      {"add.s32 %r0, %r1;", "2: add.s32 needs more than 2 operands"},
      {"neg.s32 %r0, %r1, %r2;", "2: neg.s32 takes 2 operands, and has 3"},
      {"add %r0, %r1, %r2;", "2: add needs a type"},
      {"add.s64 %rd0, %rd1, %r2;", "2: add.s64 needs 64 bits, and %r2 has 32"},
      {"@%r0 ret;", "2: ret needs a predicate where it has %r0"},
      {"mov.u32 %tid.x, 1;", "2: mov.u32 cannot write %tid"},
      {"add.f32 %f0, %f0, 1;", "2: add.f32 needs a floating-point constant, such as 1.0"},
      {"ld.global.v2.f32 %f0, [%a];",
       "2: ld.global.v2.f32 needs as many registers as its vector has elements"},
      {"ld.global.f32 %f0, %a;", "2: ld.global.f32 needs an address in brackets"},
      {"bra nowhere;", "2: label 'nowhere' is not defined"},
      {"here:\nhere:", "3: label 'here' is defined twice"},
      {".reg .f33 x;", "2: unknown type or qualifier '.f33'"},
      {"mov.f32 %f0, 0f3F80;", "2: expected 8 or 16 hex digits, found '0f3F80'"},
      {"mov.u32 %r0, 1 / 0;", "2: division by zero in a constant"},
      {"mov.u32 %r0, \xe2\x88\x92 1;", "2: unexpected byte 0xe2; PTX is ASCII text"},
      {"/* open", "2: this comment is never closed"},
      {"{", "1: this '{' is never closed"},
  };
  for (const auto& [body, error] : cases)
    BOOST_TEST(load_error_of(kernel_with_body(body)) == error);
}

BOOST_AUTO_TEST_CASE(a_malformed_module_gets_line_and_cause) {
  BOOST_TEST(load_error_of("") == "1: expected '.version', but the text ends");
  BOOST_TEST(load_error_of("\n__global__ void test() {}") ==
             "2: expected '.version', found '__global__'");
  BOOST_TEST(load_error_of("#include <x>").starts_with("1: preprocessor directives"));
  BOOST_TEST(load_error_of(".version 3.0\n.target sm_20\n.address_size 32") ==
             "3: CUDA 13 needs .address_size 64");
  BOOST_TEST(load_error_of(kernel_with_body(""), "other") ==
             "1: no kernel is named 'other'; it has test");
  BOOST_TEST(load_error_of(kernel_with_body("")).empty());
}

BOOST_AUTO_TEST_CASE(limits) {
  const auto nested = [](int depth) {
    return kernel_with_body(std::string(depth, '{') + std::string(depth, '}'));
  };
  BOOST_TEST(load_error_of(nested(64)).empty());
  BOOST_TEST(load_error_of(nested(65)) == "2: nested deeper than 64");
  BOOST_TEST(load_error_of(kernel_with_body("mov.u32 %r0, " + std::string(100000, '(') + ";")) ==
             "2: nested deeper than 64");
  BOOST_TEST(load_error_of(kernel_with_body(".local .b8 big[600000];"))
                 .starts_with("2: a thread may have 512 KiB"));
  BOOST_TEST(load_error_of(kernel_with_body(".shared .b8 big[50000]; mov.u32 %r0, big;"))
                 .starts_with("2: a kernel may have 48 KiB"));
  BOOST_TEST(load_error_of(kernel_with_body(".global .b64 big[65536][65536][65536][65536];")) ==
             "2: a variable may hold 1 GiB at most");
  // Registers cost nothing until they are used.
  BOOST_TEST(
      load_error_of(kernel_with_body(".reg .b32 %many<4000000000>; mov.u32 %many3999999999, 0;"))
          .empty());
}

BOOST_AUTO_TEST_CASE(what_the_emulator_lacks_is_named_even_if_it_would_not_run) {
  for (const std::string name :
       {"tcgen05.wait::ld.sync.aligned", "div.rn.f32x2", "shfl.sync.sideways.b32"}) {
    const Observation seen =
        run(load_kernel(kernel_with_body("ret;\n" + name + ";")), {}, nullptr, nullptr);
    BOOST_TEST(finds(seen, Fault::unsupported, {name + " at PTX line 3"}));
    BOOST_TEST(!seen.completed);
  }
}

BOOST_AUTO_TEST_CASE(jump_tables_and_runaway_recursion) {
  int* y = output<int>("y", 1);
  const auto jump_by = [&](const std::string& index) {
    return run(
        load_kernel(kernel_with_body("mov.u32 %r0, 5; mov.u32 %r1, " + index +
                                     "; table: .branchtargets one, two; brx.idx %r1, table;"
                                     "one: add.u32 %r0, %r0, 1; two: st.global.u32 [%a], %r0;")),
        {}, y, y);
  };
  BOOST_TEST(is_quiet(jump_by("0")));
  BOOST_TEST(holds(y, {6}));
  BOOST_TEST(finds(jump_by("2"), Fault::trap, {"brx.idx"}));
  const void* endless = load_kernel(
      ".version 8.0 .target sm_80 .func again() { call again; } .entry test() { call again; }");
  BOOST_TEST(finds(run(endless, {}), Fault::trap, {"stack"}));
}

BOOST_AUTO_TEST_CASE(damaged_ptx_is_refused_or_runs_the_same_twice) {
  std::mt19937 random(1);
  std::map<Outcome::Kind, int> counts;
  for (const std::string& original : {read_file(kByHand), read_file(kTriton)}) {
    for (int trial = 0; trial < 1000; ++trial) {
      const std::string text = mutated(original, random);
      const Outcome outcome = exercise_ptx(text);
      ++counts[outcome.kind];
      BOOST_REQUIRE_MESSAGE(outcome == exercise_ptx(text), text);
      if (outcome.kind != Outcome::Kind::malformed) continue;
      const int line = std::stoi(outcome.detail);
      BOOST_REQUIRE_MESSAGE(line >= 1 && line <= std::ranges::count(text, '\n') + 1,
                            outcome.detail);
    }
  }
  BOOST_TEST(counts.size() == 4);  // the damage reaches every way out
}

BOOST_AUTO_TEST_CASE(damaged_fat_binaries_are_refused_or_read) {
  std::mt19937 random(2);
  for (const char* path : {LZ4_KERNEL, UNCOMPRESSED_KERNEL, TEST_KERNELS}) {
    const std::string library = read_file(path);
    std::string fatbin;
    for (std::size_t at = 0; exercise_fatbin(fatbin).kind != Outcome::Kind::finished; ++at) {
      at = library.find("\x50\xed\x55\xba\x01\x00\x10\x00", at, 8);
      fatbin = ptx::fatbin_at(&library.at(at));
    }
    BOOST_TEST(exercise_fatbin(fatbin).detail.find(".entry") != std::string::npos);
    int refused = 0;
    for (int trial = 0; trial < 200; ++trial) {
      BOOST_REQUIRE(exercise_fatbin(fatbin.substr(0, random() % fatbin.size())).kind ==
                    Outcome::Kind::malformed);
      std::string damaged = fatbin;
      damaged[random() % 128] = static_cast<char>(random());
      refused += exercise_fatbin(damaged).kind == Outcome::Kind::malformed;
    }
    BOOST_TEST(refused > 0);
  }
}

BOOST_AUTO_TEST_SUITE_END()
