// Bulk and tensor copies. A block fills its 2048 bytes of global and of shared memory, its first
// thread copies between them, and the block reads back the target. A tensor's last axis counts
// blocks.
#include <cuda.h>
#include <fmt/ranges.h>

#include "catalogue.hpp"

namespace conformance {
namespace {

const std::string kSignals = ".mbarrier::complete_tx::bytes";

// A coordinate is `least` + `step` · (a random number below `count`).
struct Choice {
  int least = 0;
  unsigned count = 1;
  unsigned step = 1;
};

struct Copy {
  std::string opcode;
  std::string remark;
  std::optional<TensorMap> map;
  std::vector<Choice> coordinates;  // but for the last
  unsigned bytes = 0;               // that a load brings
  std::string values;               // the type of random data, or none for its own offsets
  unsigned shared_offset = 0;
  std::string offsets;  // of im2col
  std::string before;   // run by the whole block
};

// With random data, the first 16 bytes of each thread's 64 are given, and kept.
std::string fill(const Copy& copy, const std::string& space, unsigned first, unsigned mark) {
  std::string text;
  for (unsigned word = 0; word < 16; ++word) {
    text += fmt::format("mad.lo.u32 word, lane, 0x200020, {}; st.{}.b32 [{}+{}], word;",
                        (mark + 2 * word) * 0x10001U + 0x10000, space, space, 4 * word);
  }
  if (copy.values.empty()) return text;
  const unsigned bits = bits_in(copy.values);
  return text + fmt::format("st.{0}.v2.b{1} [{0}], {{a{2}, a{3}}};", space, bits, first, first + 1);
}

void add(Catalogue& all, const Copy& copy) {
  const bool loads = copy.bytes != 0;
  std::string body =
      ".shared .align 8 .b64 full; .reg .pred p; .reg .b64 tensor; .reg .b32 x<5>, near;" +
      fill(copy, "global", 0, 0x1000) + fill(copy, "shared", 2, 0x8000) +
      fmt::format("add.u32 near, shared, {};", copy.shared_offset);
  std::string far = "[global]";
  std::string size = ", 2048";
  if (copy.map) {
    const std::size_t last = copy.coordinates.size();
    body += "mov.b64 tensor, map; cvta.param.u64 tensor, tensor;" + copy.before;
    for (std::size_t axis = 0; axis < last; ++axis) {
      const auto [least, count, step] = copy.coordinates[axis];
      body += fmt::format(
          "mad.lo.u32 x{0}, thread, {1}, 12345; mul.hi.u32 x{0}, x{0}, {2}; mad.lo.s32 x{0}, x{0}, "
          "{3}, {4};",
          axis, 0x04f1bbcdU * (2 * axis * axis + 1) % 0x8000000, count, step, least);
    }
    body += fmt::format("shr.u32 x{0}, thread, 5; mul.lo.u32 x{0}, x{0}, {1};", last,
                        last == 0 ? copy.map->extents[0] / 64 : 1);
    far = fmt::format("[tensor, {}]", registers('x', 0, last + 1));
    size.clear();
  }
  body += "fence.proxy.async; bar.sync 0; setp.ne.u32 p, lane, 0; @p bra done;";
  body +=
      loads
          ? fmt::format(
                "mbarrier.init.shared.b64 [full], 1; mbarrier.arrive.expect_tx.shared.b64 _, "
                "[full], {}; OP [near], {}{}, [full]{}; mov.u32 word, 0; again: add.u32 word, "
                "word, 1; "
                "setp.gt.u32 p, word, 2000; @p st.shared.b32 [tile+2044], 0xbad; @p bra done; "
                "mbarrier.test_wait.parity.shared.b64 p, [full], 0; @!p bra again;",
                copy.bytes, far, size, copy.offsets)
          : fmt::format("OP {}, [near]{}; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
                        far, size);
  body += "done: bar.sync 0;";
  const Types results(copy.values.empty() ? 8 : 2, copy.values.empty() ? "b64" : copy.values);
  const unsigned bits = bits_in(results[0]);
  for (unsigned i = 0; i < results.size(); ++i) {
    body += fmt::format("ld.volatile.{0}.b{1} d{2}, [{0}+{3}];", loads ? "shared" : "global", bits,
                        i, i * bits / 8);
  }
  all.with(
      [&](Form& form) {
        form.tile_alignment = 1024;
        form.map = copy.map;
      },
      [&] {
        all.custom(copy.opcode + " " + copy.remark, body, results,
                   Types(copy.values.empty() ? 0 : 4, copy.values));
      });
}

std::string load_of(std::size_t rank, const std::string& mode = "") {
  return fmt::format("cp.async.bulk.tensor.{}d.shared::cluster.global{}{}", rank, mode, kSignals);
}
std::string store_of(std::size_t rank, const std::string& mode = "") {
  return fmt::format("cp.async.bulk.tensor.{}d.global.shared::cta{}.bulk_group", rank, mode);
}

// A load, and a store, for which no coordinate may be negative.
void add_both(Catalogue& all, Copy copy) {
  copy.opcode = load_of(copy.map->extents.size());
  add(all, copy);
  copy.opcode = store_of(copy.map->extents.size());
  copy.bytes = 0;
  for (Choice& choice : copy.coordinates) choice.least = std::max(choice.least, 0);
  add(all, copy);
}

constexpr int kHalves = CU_TENSOR_MAP_DATA_TYPE_UINT16;

void add_tiles(Catalogue& all) {
  add_both(all, {"", "of one axis", TensorMap{kHalves, {65536}, {}, {200}}, {}, 400});
  for (const int swizzle : {0, 1, 2, 3}) {
    for (const unsigned width : {8, 16, 32, 64}) {
      if (swizzle != 0 && width > 8U << swizzle) continue;
      for (const unsigned offset : {0, 384}) {
        add_both(all, {"",
                       fmt::format("{} wide, with swizzle {}, at byte {}", width, swizzle, offset),
                       TensorMap{kHalves, {75, 12, 64}, {160, 2048}, {width, 10, 1}, swizzle},
                       {{-16, 12, 8}, {-4, 15}},
                       20 * width,
                       "",
                       offset});
      }
    }
  }
  add_both(all, {"",
                 "of five axes",
                 TensorMap{kHalves, {13, 3, 4, 3, 64}, {32, 112, 480, 2048}, {16, 2, 3, 2, 1}},
                 {{0, 2, 8}, {-1, 4}, {-1, 4}, {-1, 4}},
                 384});
  add_both(all,
           {"",
            "in steps",
            TensorMap{kHalves, {16, 9, 6, 64}, {32, 320, 2048}, {16, 7, 4, 1}, 0, 0, {1, 3, 2, 1}},
            {{0, 2, 8}, {-3, 9}, {-1, 6}},
            192});
  constexpr std::array<unsigned, 13> kSizes{1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  for (int type = 0; type < std::ssize(kSizes); ++type) {
    const unsigned run = 16 / kSizes[type];
    const int fills = type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 ? 1 : 0;
    add_both(all, {"",
                   fmt::format("of type {}", type),
                   TensorMap{type, {3 * run + 1, 5, 64}, {64, 2048}, {4 * run, 4, 1}, 0, fills},
                   {{0, 2, run}, {-1, 4}},
                   256});
    if (kSizes[type] != 4 || fills == 0) continue;
    add_both(all, {"",
                   fmt::format("of values of type {}", type),
                   TensorMap{type, {16, 32, 64}, {64, 2048}, {16, 32, 1}},
                   {{}, {}},
                   2048,
                   "f32"});
  }
}

void add_im2col(Catalogue& all) {
  const auto map = [](std::vector<u64> extents, std::vector<u64> strides,
                      std::vector<unsigned> steps, std::vector<int> lower, std::vector<int> upper,
                      unsigned pixels, int swizzle) {
    return TensorMap{
        kHalves, std::move(extents), std::move(strides), {16, pixels}, swizzle, 0, std::move(steps),
        0,       std::move(lower),   std::move(upper)};
  };
  // The last axis counts blocks, so the pixels stay within one image.
  add(all, {load_of(3, ".im2col"),
            "of lines",
            map({24, 30, 64}, {48, 2048}, {1, 2, 1}, {-2}, {-1}, 8, 0),
            {{0, 3, 8}, {-2, 8, 2}},
            256,
            "",
            0,
            ", {3}"});
  add(all, {load_of(4, ".im2col"),
            "of images",
            map({16, 6, 9, 64}, {32, 224, 2048}, {1, 1, 1, 1}, {-1, -2}, {-2, 1}, 20, 1),
            {{0, 2, 8}, {-1, 5}, {-2, 6}},
            640,
            "",
            0,
            ", {2, 1}"});
  add(all,
      {load_of(5, ".im2col"),
       "of volumes",
       map({16, 4, 3, 5, 64}, {32, 128, 384, 2048}, {1, 2, 2, 1, 1}, {-1, 0, -1}, {0, 1, 0}, 9, 0),
       {{}, {-1, 3, 2}, {0, 2, 2}, {-1, 3}},
       288,
       "",
       0,
       ", {1, 0, 1}"});
  add(all, {store_of(4, ".im2col_no_offs"),
            "of images",
            map({16, 6, 9, 64}, {32, 224, 2048}, {1, 1, 1, 1}, {0, 0}, {0, 0}, 20, 1),
            {{0, 2, 8}, {0, 6}, {0, 5}}});
}

void add_reductions(Catalogue& all) {
  const auto flat = [&](const std::string& pattern, const std::string& values) {
    add(all, {"cp.reduce.async.bulk.global.shared::cta.bulk_group." + pattern,
              "of a run",
              {},
              {},
              0,
              values});
  };
  flat("{add.u32,add.s32,min.u32,min.s32,max.u32,max.s32,inc.u32,dec.u32,and.b32,or.b32,xor.b32}",
       "b32");
  flat("{add.u64,min.u64,max.s64,xor.b64}", "b64");
  flat("add.f32", "f32");
  flat("add.f64", "f64");
  flat("{add.noftz,min,max}.f16", "f16x2");
  flat("{add.noftz,min,max}.bf16", "bf16x2");
  const auto tiled = [&](const std::string& pattern, int type, const std::string& values,
                         unsigned size) {
    add(all, {"cp.reduce.async.bulk.tensor.3d.global.shared::cta." + pattern + ".bulk_group",
              fmt::format("reducing type {}.", type),
              TensorMap{type, {64 / size, 30, 64}, {64, 2048}, {64 / size, 32, 1}},
              {{}, {}},
              0,
              values});
  };
  tiled("{add,min,inc,dec,or}", CU_TENSOR_MAP_DATA_TYPE_UINT32, "b32", 4);
  tiled("{add,max}", CU_TENSOR_MAP_DATA_TYPE_INT32, "b32", 4);
  tiled("{add,and}", CU_TENSOR_MAP_DATA_TYPE_UINT64, "b64", 8);
  tiled("min", CU_TENSOR_MAP_DATA_TYPE_INT64, "b64", 8);
  tiled("{add,max}", CU_TENSOR_MAP_DATA_TYPE_FLOAT16, "f16x2", 2);
  tiled("{add,min}", CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, "bf16x2", 2);
  tiled("add", CU_TENSOR_MAP_DATA_TYPE_FLOAT64, "f64", 8);
  for (const int type : {7, 10, 11, 12}) tiled("add", type, "f32", 4);
}

// Every field of the given map is replaced.
void add_replacements(Catalogue& all) {
  for (const int type : {1, 6, 10}) {
    std::string text =
        ".shared .align 128 .b8 staged[128]; .reg .b64 field, spare; .reg .b32 place; "
        "mad.wide.u32 field, lane, 4, tensor; ld.b32 word, [field]; mov.u32 place, staged; "
        "mad.lo.u32 place, lane, 4, place; st.shared.b32 [place], word; bar.sync 0; "
        "setp.ne.u32 p, lane, 0; @p bra replaced; ld.param.u64 field, [scratch]; "
        "add.u64 field, field, 32; cvta.global.u64 field, field;"
        "tensormap.replace.tile.global_address.shared::cta.b1024.b64 [staged], field;";
    const auto replace = [&](const std::string& field, const std::string& operands) {
      text += fmt::format("tensormap.replace.tile.{}.shared::cta.b1024.b{} [staged], {};", field,
                          field == "global_stride" ? 64 : 32, operands);
    };
    replace("rank", "2");
    for (const char* operands : {"0, 16", "1, 5", "2, 1"}) replace("box_dim", operands);
    for (const char* operands : {"0, 28", "1, 7", "2, 64"}) replace("global_dim", operands);
    for (const char* operands : {"0, 96", "1, 2048"}) replace("global_stride", operands);
    for (const char* operands : {"0, 1", "1, 2", "2, 1"}) replace("element_stride", operands);
    replace("elemtype", std::to_string(type));
    replace("interleave_layout", "0");
    replace("swizzle_mode", "1");
    replace("fill_mode", type == 1 ? "0" : "1");
    text +=
        "replaced: bar.sync 0; ld.param.u64 spare, [scratch]; shr.u32 word, thread, 5; "
        "mad.wide.u32 tensor, word, 128, spare; add.u64 tensor, tensor, 131072; "
        "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
        "[tensor], [staged], 128; cvta.global.u64 tensor, tensor; "
        "fence.proxy.tensormap::generic.acquire.gpu [tensor], 128;";
    add(all, {load_of(3),
              fmt::format("with a map remade for type {}", type),
              TensorMap{0, {64}, {}, {64}},
              {{-8, 4, 8}, {-1, 6}},
              96,
              "",
              0,
              "",
              text});
  }
}

}  // namespace

void add_bulk_copies(Catalogue& all) {
  add(all, {"cp.async.bulk.shared::{cta,cluster}.global" + kSignals, "of a run", {}, {}, 2048});
  add(all, {"cp.async.bulk.global.shared::cta.bulk_group", "of a run"});
  add_tiles(all);
  add_im2col(all);
  add_reductions(all);
  add_replacements(all);
}

}  // namespace conformance
