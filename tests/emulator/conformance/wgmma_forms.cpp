// wgmma. A block is one warpgroup, and both descriptors point into its 8 KiB of operands.
#include "catalogue.hpp"

namespace conformance {
namespace {

struct Descriptor {
  u64 start = 0;
  u64 leading = 128;
  u64 stride = 256;
  u64 swizzle = 0;  // 1 to 3 for 128 to 32 bytes
  u64 base = 0;

  [[nodiscard]] u64 bits() const {
    return start / 16 | leading / 16 << 16 | stride / 16 << 32 | base << 49 | swizzle << 62;
  }
};

struct Product {
  std::string held;  // the type of a register of factors
  std::string sum;   // and of sums
  unsigned n = 8;
  std::string rest;  // the operands after B
  double limit = 60;
  bool a_in_registers = false;
  Descriptor a;
  Descriptor b{4096};
  unsigned times = 1;
};

void add(Catalogue& all, const std::string& types, const std::string& remark, const Product& x) {
  constexpr unsigned kWords = 16;
  const unsigned k = x.held == "tf32" ? 8 : x.held.ends_with("x2") ? 16 : 32;
  const unsigned sums = x.n / (x.sum == "f16x2" ? 4 : 2);
  const unsigned results = std::min(sums, 4U);
  std::string body = fmt::format(".reg .b32 c<{}>; .reg .b64 left, right; .reg .pred adds;", sums);
  for (unsigned word = 0; word < kWords; word += 4)
    body += fmt::format("st.shared.v4.b32 [shared+{}], {};", 4 * word, registers('a', word, 4));
  body += fmt::format(
      "fence.proxy.async; bar.sync 0; setp.ne.u32 adds, thread, -1; mov.u32 word, tile; "
      "shr.u32 word, word, 4; cvt.u64.u32 left, word; add.u64 right, left, {:#x}; "
      "add.u64 left, left, {:#x};",
      x.b.bits(), x.a.bits());
  for (unsigned i = 0; i < sums; ++i)
    body += fmt::format("mov.b32 c{}, a{};", i, kWords + 4 + i % results);
  body += "wgmma.fence.sync.aligned;";
  for (unsigned time = 0; time < x.times; ++time) {
    // ptxas 13.0 would make one of two that are alike.
    if (time != 0) body += "add.u64 right, right, 64;";
    body += fmt::format("OP {}, {}, right, {};", registers('c', 0, sums),
                        x.a_in_registers ? registers('a', kWords, 4) : "left", x.rest);
  }
  body += "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";
  // Wide results are folded, in a way that tells their places apart.
  for (unsigned i = 0; i < sums; ++i) {
    body += i < results ? fmt::format("mov.b32 d{0}, c{0};", i)
                        : fmt::format("mad.lo.u32 d{0}, d{0}, 31, c{1};", i % results, i);
  }
  Types sources(kWords + 4, x.held);
  sources.resize(sources.size() + results, x.sum);
  all.with(
      [](Form& form) {
        form.threads = 128;
        form.tile_alignment = 1024;
      },
      [&] {
        all.custom(
            fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.{} {}", x.n, k, types, remark),
            body, Types(results, x.sum), sources, {}, x.limit);
      });
}

void add_sums(Catalogue& all, const std::string& types, const std::string& held,
              const std::string& sum) {
  const bool transposes = held.ends_with("x2");
  const std::string plain = transposes ? ", 0, 0" : "";
  add(all, types, "of small values", {held, sum, 8, "adds, 1, 1" + plain});
  add(all, types, "of any values", {held, sum, 8, "1, 1, 1" + plain, 0});
  add(all, types, "with no sum", {held, sum, 8, "0, -1, 1" + plain, 0});
  add(all, types, "of tiny values",
      {held, sum, 8, "1, 1, -1" + plain, held[0] == 'e' ? 0.02 : 1e-4});
  add(all, types, "with both negated", {held, sum, 8, "1, -1, -1" + plain});
  for (const std::string signs : {"1, 1", "-1, 1", "-1, -1"})
    add(all, types, "from registers, by " + signs,
        {held, sum, 8, "1, " + signs + (transposes ? ", 0" : ""), 60, true});
  add(all, types, "from registers, twice",
      {.held = held,
       .sum = sum,
       .n = 24,
       .rest = transposes ? "1, 1, -1, 0" : "1, 1, -1",
       .a_in_registers = true,
       .times = 2});
}

void add_layouts(Catalogue& all) {
  for (const u64 swizzle : {0, 1, 2, 3}) {
    const u64 row = swizzle == 0 ? 16 : 256 >> swizzle;
    const u64 along = swizzle == 1 ? 96 : swizzle == 2 ? 32 : 0;
    const Descriptor a{along, 2048, 8 * row, swizzle};
    const Descriptor b{1024, 1024, 16 * row, swizzle};
    const std::string name = fmt::format("with swizzle {}", swizzle);
    add(all, "f32.f16.f16", name, {"f16x2", "f32", 24, "1, 1, 1, 0, 0", 60, false, a, b});
    add(all, "f32.tf32.tf32", name, {"tf32", "f32", 16, "1, 1, 1", 60, false, a, b});
    add(all, "s32.s8.s8", name, {"b32", "s32", 16, "1", 0, false, a, b});
    const Descriptor turned{1024, swizzle == 0 ? 2048 : 16 * row, 8 * row, swizzle};
    add(all, "f32.bf16.bf16", name + ", A transposed",
        {"bf16x2", "f32", 8, "1, 1, 1, 1, 0", 60, false, turned, b});
    add(all, "f32.bf16.bf16", name + ", B transposed",
        {"bf16x2", "f32", 136, "1, 1, 1, 0, 1", 60, false, a, turned});
    if (swizzle == 0) continue;
    for (const u64 base : {0, 3}) {
      add(all, "f32.f16.f16", fmt::format("{}, from row 3 with base {}", name, base),
          {"f16x2", "f32", 8, "1, 1, 1, 0, 0", 60, false, a, {384, 16, 8 * row, swizzle, base}});
    }
  }
  add(all, "f32.f16.f16", "at its widest",
      {"f16x2", "f32", 256, "1, 1, 1, 0, 0", 60, false, {}, {0, 4096, 128}});
}

}  // namespace

void add_wgmma(Catalogue& all) {
  add_sums(all, "f32.f16.f16", "f16x2", "f32");
  add_sums(all, "f16.f16.f16", "f16x2", "f16x2");
  add_sums(all, "f32.bf16.bf16", "bf16x2", "f32");
  add_sums(all, "f32.tf32.tf32", "tf32", "f32");
  for (const std::string types : {"e4m3.e4m3", "e5m2.e5m2", "e4m3.e5m2", "e5m2.e4m3"}) {
    add_sums(all, "f32." + types, types.substr(0, 4) + "x4", "f32");
    add_sums(all, "f16." + types, types.substr(0, 4) + "x4", "f16x2");
  }
  const std::string bytes = "{,satfinite.}s32.{s8,u8}.{s8,u8}";
  add(all, bytes, "of bytes", {"b32", "s32", 8, "1", 0});
  add(all, "s32.s8.u8", "from registers", {"b32", "s32", 48, "0", 0, true});
  add_layouts(all);
}

}  // namespace conformance
