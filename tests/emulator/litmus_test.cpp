// PTX's memory model as tables of small programs, each allowed or forbidden under every schedule.
#include "support.hpp"

using namespace kassay::emulator;
using namespace kassay::emulator::test;

namespace {

// Who writes, and who reads.
enum class Pair { lanes, warps, blocks };

struct Litmus {
  Pair pair;
  std::string writer;
  std::string reader;     // what it leaves in %r1 goes to the result
  std::string complaint;  // words of the finding; empty if it is allowed
};

// The data is at [%a], and flags at [%a+16] and [%a+32].
const std::string kWrite = "st.global.b32 [%a], 7;";
const std::string kRead = "ld.global.b32 %r1, [%a];";
const std::string kFence = "fence.acq_rel.gpu;";
const std::string kBlockFence = "fence.acq_rel.cta;";

std::string raise_flag(const std::string& how = "relaxed.gpu",
                       const std::string& flag = "[%a+16]") {
  return "st." + how + ".global.b32 " + flag + ", 1;";
}
std::string await(const std::string& how = "relaxed.gpu", const std::string& flag = "[%a+16]") {
  return "{ spin: ld." + how + ".global.b32 %r2, " + flag +
         "; setp.eq.u32 %p2, %r2, 0; @%p2 bra spin; }";
}
// Thread `index` of the block runs it alone.
std::string by(int index, const std::string& code) {
  return "{ setp.ne.u32 %p3, %tid.x, " + std::to_string(index) + "; @%p3 bra past; " + code +
         " past: }";
}

struct Litmuses : Fixture {
  void expect(const std::string& body, Shape shape, const std::string& complaint,
              Fault fault = Fault::race) {
    const void* kernel = load_kernel(kernel_with_body("mov.b32 %r1, 0;" + body));
    for (watch.schedule_seed = 0; watch.schedule_seed < 6; ++watch.schedule_seed) {
      cudaMemset(memory, 0, 256);
      const Observation seen = run(kernel, shape, memory, y);
      BOOST_TEST_INFO(body);
      BOOST_TEST((complaint.empty() ? is_quiet(seen) : finds(seen, fault, {complaint})));
    }
  }
  // Block 0 runs the first, and block 1 the second.
  static std::string in_two_blocks(const std::string& first, const std::string& second) {
    return "setp.ne.u32 %p0, %ctaid.x, 0; @%p0 bra second; " + first + "ret; second: " + second;
  }
  void check(const std::vector<Litmus>& table) {
    for (const auto& [pair, writer, reader, complaint] : table) {
      const std::string reads = reader + "st.global.b32 [%b], %r1;";
      if (pair == Pair::blocks) {
        expect(in_two_blocks(writer, reads), {2, 1}, complaint);
      } else {
        expect(by(0, writer) + by(pair == Pair::lanes ? 1 : 32, reads), {1, 64}, complaint);
      }
    }
  }

  int* memory = inout<int>("memory", std::vector<int>(64));
  int* y = output<int>("y", 64);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(litmus, Litmuses)

BOOST_AUTO_TEST_CASE(release_patterns) {
  using enum Pair;
  const std::string acquire = await("acquire.gpu") + kRead;
  check({{blocks, kWrite + kFence + raise_flag(), acquire, ""},
         {blocks, kWrite + raise_flag("release.gpu"), acquire, ""},
         {blocks, kWrite + "membar.gl; red.global.add.u32 [%a+16], 1;", acquire, ""},
         {blocks, kWrite + "fence.release.gpu;" + raise_flag("volatile"), acquire, ""},
         {blocks, kWrite + raise_flag(), acquire, "__threadfence() after the first access"},
         {blocks, kFence + kWrite + raise_flag(), acquire, "two blocks"},
         {blocks, kWrite + raise_flag() + kFence, acquire, "two blocks"},
         {blocks, kWrite + "fence.acquire.gpu;" + raise_flag(), acquire, "two blocks"},
         {blocks, kWrite + raise_flag("release.gpu", "[%a+32]") + raise_flag(), acquire,
          "two blocks"},
         {blocks, kWrite + kFence + "st.global.b32 [%a+16], 1;", acquire, "races"},
         {warps, kWrite + raise_flag(), acquire, "__syncthreads()"},
         {lanes, kWrite + raise_flag("release.cta"), acquire, ""}});
}

BOOST_AUTO_TEST_CASE(acquire_patterns) {
  using enum Pair;
  const std::string release = kWrite + kFence + raise_flag();
  check(
      {{blocks, release, await() + kFence + kRead, ""},
       {blocks, release, await("volatile") + "membar.gl;" + kRead, ""},
       {blocks, release, await("volatile") + "ld.volatile.global.b32 %r1, [%a];", ""},
       {blocks, release, await("cg") + "ld.global.cg.b32 %r1, [%a];", ""},
       {blocks, release, await() + "atom.global.add.u32 %r1, [%a], 0;", ""},
       {blocks, release, await() + "st.global.b32 [%a], 8; st.global.b32 [%a+16], 0;", ""},
       {blocks, release, await() + kRead, "no acquire"},
       {blocks, release, kFence + await() + kRead, "no acquire"},
       {blocks, release, await() + "fence.release.gpu;" + kRead, "no acquire"},
       {blocks, release, await() + "ld.acquire.gpu.global.b32 %r3, [%a+32];" + kRead, "no acquire"},
       {blocks, kWrite + raise_flag(), await() + "ld.global.cg.b32 %r1, [%a];", "two blocks"}});
}

BOOST_AUTO_TEST_CASE(volatile_and_atomic_data_needs_a_release_too) {
  for (const Pair pair : {Pair::warps, Pair::blocks}) {
    const std::string words = "nothing orders the two";
    for (const std::string write :
         {"st.volatile.global.b32 [%a], 7;", "red.global.add.u32 [%a], 7;"}) {
      for (const char* read :
           {"ld.volatile.global.b32 %r1, [%a];", "ld.global.cg.b32 %r1, [%a];",
            "ld.relaxed.gpu.global.b32 %r1, [%a];", "atom.global.add.u32 %r1, [%a], 0;"}) {
        check({{pair, write + kFence + raise_flag(), await() + read, ""},
               {pair, write + raise_flag(), await() + read, words},
               {pair, kFence + write + raise_flag(), await() + kFence + read, words}});
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_flag_is_tested_and_data_is_stored) {
  using enum Pair;
  const std::string write = "st.volatile.global.b32 [%a], 7;";
  const std::string read = "ld.volatile.global.b32 %r1, [%a];";
  const std::string test = "setp.eq.u32 %p1, %r1, 0; @%p1 ret;";
  const std::string through_shared =
      ".shared .b32 word; st.shared.b32 [word], %r1; bar.sync 0; ld.shared.b32 %r1, [word];";
  const std::string sum = "mov.b32 %f0, %r1; add.f32 %f1, %f0, 0f3f800000; mov.b32 %r1, %f1;";
  const std::string reduced =
      "shfl.sync.down.b32 %r2|%p1, %r1, 1, 0, 1; @%p1 add.u32 %r1, %r1, %r2;";
  const std::string update = read + "add.u32 %r1, %r1, 1; st.volatile.global.b32 [%a], %r1;";
  const auto locked = [&](const std::string& fence) {
    return "{ take: atom.global.cas.b32 %r2, [%a+16], 0, 1; setp.ne.u32 %p2, %r2, 0; "
           "@%p2 bra take; }" +
           update + fence + "atom.global.exch.b32 %r3, [%a+16], 0;";
  };
  check({{blocks, write, read + test, ""},
         {blocks, write, read + through_shared + test, ""},
         {blocks, write, await("volatile", "[%a]") + "shr.u32 %r1, %r2, 1;", ""},
         {blocks, write, read + "mov.b32 %r1, 0;", ""},
         {blocks, write, "ld.relaxed.gpu.global.b32 %r1, [%a];", ""},
         {blocks, locked(kFence), locked(kFence), ""},
         {blocks, write, read, "two blocks"},
         {blocks, write, read + through_shared, "two blocks"},
         {blocks, write, read + sum + test, "two blocks"},
         {blocks, write, read + reduced, "two blocks"},
         {blocks, write, read + "shfl.sync.idx.b32 %r1|%p2, %r1, 0, 0, 1;" + test, ""},
         {blocks, update, update, "two blocks"},
         {blocks, locked(""), locked(""), "two blocks"}});
}

// The last block of two reads a total to which it has added last, or added nothing.
BOOST_AUTO_TEST_CASE(an_atomic_does_not_hide_those_of_others) {
  const auto last_reads = [&](const std::string& amount, const std::string& fence,
                              const std::string& read, const char* complaint) {
    expect("red.global.add.u32 [%a], " + amount + ";" + fence +
               "atom.global.add.u32 %r2, [%a+16], 1; setp.eq.u32 %p1, %r2, 0; @%p1 ret;" + fence +
               read + "st.global.b32 [%b], %r1; st.global.b32 [%a+16], 0;",
           {2, 1}, complaint);
  };
  for (const char* amount : {"1", "%ctaid.x"}) last_reads(amount, kFence, kRead, "");
  last_reads("1", "", kRead, "two blocks");
  last_reads("1", "", "ld.global.b32 %r1, [%a+16];", "");
  check({{Pair::blocks, "red.global.add.u32 [%a], 1;" + raise_flag(),
          await() + "red.global.add.u32 [%a], %r1;" + kRead, "two blocks"}});
}

BOOST_AUTO_TEST_CASE(a_test_before_an_atomic_must_be_volatile) {
  const std::string rest =
      ".global.b32 %r1, [%a]; add.u32 %r2, %tid.x, 1; setp.gt.u32 %p1, %r2, %r1;"
      "@%p1 red.global.max.u32 [%a], %r2;";
  for (const Shape shape : {Shape{1, 32}, Shape{2, 1}}) {
    expect("ld" + rest, shape, "make the load atomic or volatile");
    expect("ld.volatile" + rest, shape, "");
  }
}

// Every lane adds 1 to the low half of a word of the workspace.
BOOST_AUTO_TEST_CASE(a_swap_may_write_back_an_unwritten_half) {
  int* const word = workspace<int>(1);
  const auto with = [&](const std::string& written, const std::string& read) {
    const std::string add =
        "ld.global.b32 %r0, [%a]; again: mov.b32 %r1, %r0; and.b32 %r2, %r1, 0xffff;"
        "add.u32 %r2, %r2, 1; prmt.b32 %r3, %r2, %r1, 0x7610;"
        "atom.global.cas.b32 %r0, [%a], %r1, %r3; setp.ne.u32 %p1, %r1, %r0; @%p1 bra again;";
    return run(load_kernel(kernel_with_body("st.global.u16 " + written + ", 0; bar.sync 0;" + add +
                                            "bar.sync 0; ld.global.u16 %r4, " + read +
                                            "; st.global.b32 [%b], %r4;")),
               {}, word, y);
  };
  BOOST_TEST(is_quiet(with("[%a]", "[%a]")));
  BOOST_TEST(holds(y, {32}));
  BOOST_TEST(finds(with("[%a]", "[%a+2]"), Fault::unwritten_value));
  BOOST_TEST(finds(with("[%a+2]", "[%a]"), Fault::unwritten_value));
}

// Every lane adds 1 to one half of the word at byte 4, and only the low half is the operand's.
BOOST_AUTO_TEST_CASE(a_swap_may_reach_past_the_end_of_what_it_changes) {
  auto* const odd = inout<short>("odd", {0, 0, 0});
  auto* const padded = inout<short>("padded", std::vector<short>(6));
  watch.operands.back().ranges = {{0, 6}, {8, 4}};
  const auto add = [&](const std::string& step, short* halves) {
    return run(
        load_kernel(kernel_with_body("ld.global.b32 %r0, [%a+4]; again: mov.b32 %r1, %r0;" + step +
                                     "atom.global.cas.b32 %r0, [%a+4], %r1, %r3; setp.ne.u32 %p1, "
                                     "%r1, %r0; @%p1 bra again;")),
        {}, halves, y);
  };
  for (short* halves : {odd, padded}) {
    BOOST_TEST(is_quiet(add(
        "and.b32 %r2, %r1, 0xffff; add.u32 %r2, %r2, 1; prmt.b32 %r3, %r2, %r1, 0x7610;", halves)));
    BOOST_TEST(holds(halves, {0, 0, 32}));
    BOOST_TEST(finds(
        add("shr.u32 %r2, %r1, 16; add.u32 %r2, %r2, 1; prmt.b32 %r3, %r1, %r2, 0x5410;", halves),
        Fault::out_of_bounds));
  }
  short* bare = nullptr;
  cudaMalloc(reinterpret_cast<void**>(&bare), 6);
  cudaMemset(bare, 0, 6);
  BOOST_TEST(finds(add("and.b32 %r3, %r1, 0xffff;", bare), Fault::out_of_bounds));
  cudaFree(bare);
  BOOST_TEST(finds(run(load_kernel(kernel_with_body("ld.global.b32 %r0, [%a+4];")), {}, odd, y),
                   Fault::out_of_bounds));
}

BOOST_AUTO_TEST_CASE(a_volatile_shared_word_that_is_tested_and_kept_is_data) {
  const std::string load = "ld.volatile.shared.b32 %r1, [word];";
  const std::string keep = "st.global.b32 [%b], %r1;";
  const auto with = [&](const std::string& between, const std::string& then) {
    return ".shared .b32 word; st.shared.b32 [word], 0; bar.sync 0;" +
           by(0, "st.volatile.shared.b32 [word], 7;") + between +
           by(32, load + "setp.le.s32 %p1, %r1, -1; @%p1 bra past;" + then);
  };
  for (const std::string& then : {keep, load + keep}) {
    expect(with("", then), {1, 64}, "races");
    expect(with("bar.sync 0;", then), {1, 64}, "");
  }
  expect(with("", "st.global.b32 [%b], 1;"), {1, 64}, "");
  expect(with("", "") + "bar.sync 0;" + load + keep, {1, 64}, "");
}

BOOST_AUTO_TEST_CASE(a_volatile_word_that_ends_a_loop_of_barriers_is_plain) {
  const std::string barrier = "bar.sync 0;";
  const auto with = [&](const std::string& first, const std::string& second) {
    return ".shared .b32 changed; mov.b32 %r5, 3; again:" + first +
           by(0, "st.volatile.shared.b32 [changed], 0;") + second +
           by(32,
              "setp.eq.u32 %p1, %r5, 0; @%p1 bra past; sub.u32 %r5, %r5, 1; st.volatile.shared.b32 "
              "[changed], 1;") +
           barrier +
           "ld.volatile.shared.b32 %r1, [changed]; setp.ne.u32 %p2, %r1, 0; @%p2 bra again;";
  };
  expect(with(barrier, barrier), {1, 64}, "");
  expect(with("", barrier), {1, 64}, "races");
  expect(with(barrier, ""), {1, 64}, "races");
}

BOOST_AUTO_TEST_CASE(an_overrun_of_local_memory_names_its_offset) {
  expect(".local .align 4 .b8 frame[64];" + by(3, "st.local.b32 [frame+64], 1;"), {1, 32},
         "byte 64 of local", Fault::out_of_bounds);
}

BOOST_AUTO_TEST_CASE(scopes) {
  using enum Pair;
  const std::string narrow = "atom.cta.global.add.u32 %r3, [%a], 1;";
  const std::string wide = "atom.global.add.u32 %r3, [%a], 1;";
  check(
      {{warps, narrow, narrow, ""},
       {blocks, wide, "red.sys.global.add.u32 [%a], 1;", ""},
       {blocks, narrow, narrow, "scope of a block"},
       {blocks, narrow, wide, "scope of a block"},
       {warps, kWrite + kBlockFence + raise_flag("relaxed.cta"), await("acquire.cta") + kRead, ""},
       {blocks, kWrite + kBlockFence + raise_flag(), await("acquire.gpu") + kRead, "two blocks"},
       {blocks, kWrite + raise_flag("release.gpu"), await() + kBlockFence + kRead, "no acquire"},
       {blocks, kWrite + raise_flag("release.gpu"), await("acquire.cta") + kRead, "races"}});
}

BOOST_AUTO_TEST_CASE(a_fence_belongs_to_its_thread) {
  const std::string reader = by(0, await("acquire.gpu") + kRead + "st.global.b32 [%b], %r1;");
  const std::string syncwarp = "bar.warp.sync -1;";
  const std::string flag = by(0, raise_flag());
  const std::vector<std::pair<std::string, bool>> writers{
      {by(1, kWrite) + kFence + syncwarp + flag, true},
      {by(1, kWrite) + syncwarp + by(0, kFence) + flag, true},
      {by(32, kWrite + kFence) + "bar.sync 0;" + flag, true},
      {by(32, kWrite) + "bar.sync 0;" + by(0, kFence) + flag, true},
      {by(32, kWrite + kFence) + "setp.lt.u32 %p1, %tid.x, 64; @%p1 bar.sync 1, 64;" + flag, true},
      {by(32, kWrite + raise_flag("release.cta", "[%a+32]")) +
           by(0, await("acquire.cta", "[%a+32]") + kFence) + flag,
       true},
      {by(1, kWrite) + kFence + flag, false},
      {by(1, kWrite) + by(0, kFence) + syncwarp + flag, false},
      {by(32, kWrite) + by(0, kFence) + "bar.sync 0;" + flag, false},
      {by(32, kWrite) + by(33, kFence) + "bar.sync 0;" + flag, false}};
  for (const auto& [writer, allowed] : writers)
    expect(in_two_blocks(writer, reader), {2, 96}, allowed ? "" : "two blocks");

  const std::string writer = by(0, kWrite + raise_flag("release.gpu"));
  for (const auto& [between, allowed] : std::vector<std::pair<std::string, bool>>{
           {"bar.sync 0;", true}, {"shfl.sync.idx.b32 %r2, %r2, 0, 31, -1;", true}, {"", false}}) {
    expect(in_two_blocks(writer, "mov.b32 %r2, 0;" + by(0, await("acquire.gpu")) + between +
                                     by(1, kRead + "st.global.b32 [%b], %r1;")),
           {2, 32}, allowed ? "" : "races");
  }
}

// Each block takes a ticket, raises its flag to 1, looks at its predecessor's, and raises it to 2.
BOOST_AUTO_TEST_CASE(a_block_may_overtake_one_that_looks_back) {
  for (const char* look :
       {"ld.acquire.gpu.global.b32 %r2, [%a+4];", "atom.global.add.u32 %r2, [%a+4], 0;"}) {
    const void* kernel = load_kernel(kernel_with_body(
        std::string("atom.global.add.u32 %r1, [%a], 1; mad.wide.u32 %a, %r1, 4, %a;"
                    "st.release.gpu.global.b32 [%a+8], 1; setp.eq.u32 %p1, %r1, 0;"
                    "mov.b32 %r2, 2; @%p1 bra done; spin: ") +
        look +
        "setp.eq.u32 %p2, %r2, 0; @%p2 bra spin; done: st.release.gpu.global.b32 [%a+8], 2;"
        "setp.eq.u32 %p2, %r2, 1; @%p2 st.volatile.global.b32 [%b], 1;"));
    cudaMemset(memory, 0, 256);
    cudaMemset(y, 0, sizeof(int));
    BOOST_TEST(is_quiet(run(kernel, {32, 1}, memory, y)));
    BOOST_TEST(holds(y, {1}));
  }
}

BOOST_AUTO_TEST_CASE(a_load_that_is_over_needs_no_fence) {
  const std::string use = "st.global.b32 [%b], %r1;";
  const std::string flag = "bar.sync 0;" + by(0, raise_flag());
  const auto with = [&](const std::string& reader, const std::string& wait, const char* complaint) {
    expect(in_two_blocks(reader, by(0, wait + kWrite)), {2, 64}, complaint);
  };
  with(by(32, kRead + use) + flag, await(), "");
  with(kRead + flag + by(32, use), await(), "two blocks");
  with(flag + by(32, kRead + use), await(), "two blocks");
  with(by(32, kRead + use) + flag, "", "two blocks");
}

BOOST_AUTO_TEST_CASE(within_a_warp) {
  const std::string own =
      ".shared .align 16 .b8 tile[512]; mov.u32 %r4, tile; mad.lo.u32 %r5, %tid.x, 16, %r4;"
      "xor.b32 %r6, %r5, 16; mad.wide.u32 %b, %tid.x, 4, %b;"
      "st.shared.v4.b32 [%r5], {1, 1, 1, 1}; bar.sync 0;";
  const std::string store = "st.shared.b32 [%r5], 2;";
  const std::string load = "ld.shared.b32 %r1, [%r6];";
  const std::string all_load = "ld.shared.b32 %r1, [%r4];";
  const std::string all_store = "st.shared.b32 [%r4], 2;";
  const std::string volatile_store = "st.volatile.shared.b32 [%r5], 2;";
  const std::string volatile_load = "ld.volatile.shared.b32 %r1, [%r6];";
  const std::string syncwarp = "bar.warp.sync -1;";
  const std::string shuffle = "shfl.sync.bfly.b32 %r2, %r5, 1, 31, -1;";
  const std::string matrix = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%r6];";
  const std::vector<std::pair<std::string, std::string>> table{
      {store + syncwarp + load, ""},
      {store + syncwarp + matrix, ""},
      {load + syncwarp + store, ""},
      {load + "shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1;" + store, ""},
      {matrix + store, ""},
      {all_load + shuffle + all_store, ""},
      {all_load + all_store, "need not run in step"},
      {all_load + shuffle + by(0, all_store), "orders no memory"},
      {volatile_store + syncwarp + volatile_load, ""},
      {store + load, "need not run in step"},
      {load + store, "need not run in step"},
      {store + shuffle + load, "orders no memory"},
      {load + shuffle + store, "orders no memory"},
      {store + "vote.sync.all.pred %p1, 1, -1;" + load, "orders no memory"},
      {store + matrix, "orders no memory"},
      {store + "membar.cta;" + load, "__syncwarp()"},
      {volatile_store + volatile_load, "volatile is no barrier"},
      {volatile_load + volatile_store, "volatile is no barrier"}};
  for (const auto& [code, complaint] : table)
    expect(own + code + "st.global.b32 [%b], %r1;", {}, complaint);
  check({{Pair::lanes, raise_flag("volatile"), await("volatile"), ""}});
}

BOOST_AUTO_TEST_CASE(non_coherent_loads) {
  const std::string load = "ld.global.nc.b32 %r1, [%a];";
  const std::string use = "st.global.b32 [%b], %r1;";
  expect(load + kWrite + use, {1, 1}, "");
  expect("st.global.b32 [%a+4], 7;" + load + use, {1, 1}, "");
  expect(kWrite + load + use, {1, 1}, "__ldg");
  expect(by(0, kWrite) + "bar.sync 0;" + by(32, load + use), {1, 64}, "__ldg");
  check({{Pair::blocks, kWrite + raise_flag("release.gpu"), await("acquire.gpu") + load, "__ldg"}});
}

BOOST_AUTO_TEST_CASE(member_masks) {
  const std::string half = "setp.lt.u32 %p1, %tid.x, 16; selp.b32 %r3, 0xffff, 0xffff0000, %p1;";
  expect(half + "shfl.sync.bfly.b32 %r2, %r1, 1, 31, %r3;", {}, "");
  expect(half + "@%p1 bar.warp.sync 0xffff;", {}, "");
  for (const char* collective : {"shfl.sync.idx.b32 %r2, %r1, 0, 31, 1;", "bar.warp.sync 0xffff;",
                                 "vote.sync.ballot.b32 %r2, 1, 0;"}) {
    expect(collective, {}, "leaves it out", Fault::divergent_barrier);
  }
  expect(half + "selp.b32 %r3, 0xffff, -1, %p1; bar.warp.sync %r3; bar.sync 0;", {}, "same mask",
         Fault::deadlock);
}

BOOST_AUTO_TEST_CASE(a_racing_load_matters_only_if_its_value_is_used) {
  const std::string drop = "setp.eq.u32 %p1, %tid.x, 99; selp.b32 %r1, %r1, 0, %p1;";
  const std::string update =
      "ld.global.b32 %r3, [%a]; add.u32 %r3, %r3, 1; st.global.b32 [%a], %r3;";
  for (const Pair pair : {Pair::lanes, Pair::warps, Pair::blocks}) {
    check({{pair, update, kRead + drop, ""}});
    BOOST_TEST(holds(memory, {1}));  // however many times the launch was run
    check({{pair, kWrite, "ld.global.v2.b32 {%r3, %r1}, [%a];", ""},
           {pair, kWrite, kRead, "races with a store"},
           {pair, kWrite,
            kRead + "and.b32 %r1, %r1, 4; cvt.u64.u32 %rd0, %r1; add.u64 %rd0, %rd0, %a;"
                    "ld.global.b32 %r1, [%rd0+64];",
            "races with a store"},
           {pair, kWrite, kRead + "setp.eq.u32 %p1, %r1, 3; @%p1 ret; mov.b32 %r1, 0;",
            "races with a store"}});
  }
  // The one reader that uses its value is neither the first nor the last.
  expect(kRead + by(40, "st.global.b32 [%b], %r1;") + by(64, kWrite), {1, 128},
         "races with a store");
}

BOOST_AUTO_TEST_CASE(a_finding_names_both_lines) {
  const Observation seen =
      run(compiled("neighbour_exchange"), {1, 64}, input("x", random_floats(64)), y, 1, 1);
  BOOST_TEST(finds(seen, Fault::race, {"faults.cu:98 (PTX line", "__syncwarp()"}));
  BOOST_TEST(seen.findings.at(0).source.ends_with("faults.cu:100"));
}

BOOST_AUTO_TEST_SUITE_END()
