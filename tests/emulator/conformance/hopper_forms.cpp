// The arithmetic that sm_86 to sm_90 added, and clusters.
#include "catalogue.hpp"

namespace conformance {
namespace {

void add_vector_atomics(Catalogue& all) {
  const auto add = [&](const std::string& pattern, const std::string& type, unsigned count) {
    std::string store;
    std::string load;
    for (unsigned i = 0; i < count; ++i) {
      const unsigned bits = bits_in(type);
      store += fmt::format("st.global.b{} [global+{}], a{};", bits, i * bits / 8, i);
      load += fmt::format("ld.volatile.global.b{} d{}, [global+{}];", bits, i, i * bits / 8);
    }
    const std::string name = fmt::format("global.v{}.{}.{}", count, pattern, type);
    const std::string operands = registers('a', count, count);
    const Types sources(std::size_t{2} * count, type);
    all.custom("red." + name, fmt::format("{} OP [global], {}; {}", store, operands, load),
               Types(count, type), sources);
    if (count != 2) return;
    all.custom("atom." + name,
               fmt::format("{} OP {{d2, d3}}, [global], {}; {}", store, operands, load),
               Types(4, type), sources);
  };
  add("add", "f32", 2);
  add("add", "f32", 4);
  for (const std::string type : {"f16", "bf16"}) {
    add("{add,min,max}.noftz", type, 2);
    add("add.noftz", type, 8);
    add("{add,max}.noftz", type + "x2", 2);
    add("min.noftz", type + "x2", 4);
  }
  const std::string start =
      ".reg .b128 p, q, r; mov.b128 p, {a0, a1}; mov.b128 q, {a0, a2}; mov.b128 r, {a2, a3}; "
      "st.global.b128 [global], p; ";
  const std::string end =
      " mov.b128 {d0, d1}, p; ld.relaxed.gpu.global.b128 q, [global]; mov.b128 {d2, d3}, q;";
  all.custom("atom.global.cas.b128", start + "OP p, [global], q, r;" + end, Types(4, "b64"),
             Types(4, "b64"));
  all.custom("atom.global.exch.b128", start + "OP p, [global], r;" + end, Types(4, "b64"),
             Types(4, "b64"));
}

}  // namespace

void add_hopper_arithmetic(Catalogue& all) {
  all.plain("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32", "S", {"T", "T"});
  all.plain("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2", "S", {"T"});
  all.plain("cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2}", "S", {"b16"});
  all.plain("cvt.{rn,rz}{,.relu}.tf32.f32 of Hopper", "S", {"T"});
  all.plain("{add,min,max}.{u16x2,s16x2}", "b32", {"b32", "b32"});
  all.plain("{min,max}.relu.{s16x2,s32}", "b32", {"b32", "b32"});
  all.same("{min,max}{,.NaN}.xorsign.abs.{f32,f16,f16x2,bf16,bf16x2}", 2);
  all.same("{min,max}.ftz.xorsign.abs.{f32,f16x2}", 2);
  all.custom("fma.rn.oob{,.relu}.{f16x2,bf16x2}",
             ".reg .pred p; setp.lt.u32 p, lane, 4; @p prmt.b32 a0, a0, 0x7ff7, 0x3254; "
             "setp.gt.u32 p, lane, 27; @p prmt.b32 a1, a1, 0x7ff7, 0x5410; "
             "setp.eq.u32 p, lane, 9; @p mov.b32 a2, 0x7ff7fff7; "
             "setp.eq.u32 p, lane, 10; @p mov.b32 a0, 0xfff7fff7; OP d0, a0, a1, a2;",
             {"T"}, Types(3, "T"));
  all.custom("elect.sync",
             ".reg .pred p; .reg .b32 half; OP d0|d1, -1; setp.ge.u32 p, lane, 5; "
             "selp.b32 half, 0xffffffe0, 31, p; @p bra upper; OP d2|d3, 31; bra done; "
             "upper: OP d2|d3, 0xffffffe0; done:",
             {"b32", "pred", "b32", "pred"}, {});
  add_vector_atomics(all);
  all.custom(
      "mbarrier.arrive.expect_tx.shared.b64",
      ".reg .b64 token; rem.u32 a0, a0, 3; add.u32 a0, a0, 2; rem.u32 a1, a1, 3; "
      "mbarrier.init.shared.b64 [shared], a0; mbarrier.expect_tx.shared.b64 [shared], 16; "
      "mbarrier.arrive.noComplete.shared.b64 token, [shared], 1; "
      "mbarrier.pending_count.b64 d3, token; sub.u32 a0, a0, 1; "
      "mbarrier.expect_tx.shared.b64 [shared], a1; mbarrier.arrive.shared.b64 _, [shared], a0; "
      "mbarrier.test_wait.parity.shared.b64 d0, [shared], 0; "
      "mbarrier.complete_tx.shared.b64 [shared], 16; "
      "mbarrier.test_wait.parity.shared.b64 d1, [shared], 0; "
      "mbarrier.complete_tx.shared.b64 [shared], a1; OP token, [shared], 8; "
      "mbarrier.test_wait.parity.shared.b64 d2, [shared], 0;",
      {"pred", "pred", "pred", "b32"}, {"u32", "u32"});
}

void add_clusters(Catalogue& all) {
  const std::string meet = "barrier.cluster.arrive; barrier.cluster.wait; ";
  // `far` is this thread's 64 bytes in the next block.
  const std::string start =
      ".reg .b32 rank, far; .reg .pred p; mov.u32 rank, %cluster_ctarank; add.u32 rank, rank, 1; "
      "and.b32 rank, rank, 3; mapa.shared::cluster.u32 far, shared, rank; ";
  const auto arm = [&](unsigned bytes) {
    return fmt::format(
        "{}st.shared.v4.b32 [shared], {{a0, a1, a2, a3}}; st.shared.v4.b32 [shared+16], {{a3, a2, "
        "a1, a0}}; mbarrier.init.shared.b64 [shared+32], 1; fence.proxy.async; "
        "mbarrier.arrive.expect_tx.shared.b64 _, [shared+32], {}; {}",
        start, bytes, meet);
  };
  const std::string finish =
      "again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [shared+32], 0; @!p bra "
      "again; ld.shared.v4.b32 {d0, d1, d2, d3}, [shared]; " +
      meet;
  const Types four(4, "b32");
  const std::string signals = ".mbarrier::complete_tx::bytes";
  all.with(
      [](Form& form) { form.cluster = 4; },
      [&] {
        all.custom(
            "mov.u32 in a cluster",
            "OP d0, %clusterid.x; OP d1, %nclusterid.x; OP d2, %cluster_ctaid.x; "
            "OP d3, %cluster_nctaid.x; OP d4, %cluster_ctarank; OP d5, %cluster_nctarank; "
            "OP d6, %clusterid.y; shr.u32 d7, shared, 24; mov.pred d8, %is_explicit_cluster;",
            {"T", "T", "T", "T", "T", "T", "T", "T", "pred"}, {});
        all.custom("mapa.u64 in a cluster",
                   start +
                       ".reg .b64 own, other; cvt.u64.u32 own, shared; cvta.shared.u64 own, own; "
                       "and.b32 a0, a0, 3; OP other, own, a0; getctarank.u64 d0, other; "
                       "getctarank.shared::cluster.u32 d1, far; isspacep.shared d2, other; "
                       "isspacep.shared::cluster d3, other; isspacep.global d4, other; "
                       "st.u32 [own], a1; " +
                       meet + "ld.u32 d5, [other]; sub.u32 d6, far, shared;" + meet,
                   {"b32", "b32", "pred", "pred", "pred", "b32", "b32"}, {"b32", "b32"});
        all.custom("st.shared::cluster.v2.b32 in a cluster",
                   start + meet + "OP [far], {a0, a1}; " + meet +
                       "ld.shared.b32 d0, [shared]; ld.shared::cluster.b32 d1, [far+4];" + meet,
                   {"b32", "b32"}, {"b32", "b32"});
        all.custom("atom.shared::cluster.{add.u32,add.f32,max.s32} in a cluster",
                   start + "st.shared.b32 [shared], a0; " + meet + "OP d0, [far], a1; " + meet +
                       "ld.shared.b32 d1, [shared];",
                   {"T", "T"}, {"T", "T"});
        all.custom("st.async.weak.shared::cluster" + signals + ".v4.b32 in a cluster",
                   arm(16) + "OP [far], {a0, a1, a2, a3}, [far+32];" + finish, four, four);
        all.custom("st.async.shared::cluster" + signals + ".b32 in a cluster",
                   arm(4) + "OP [far+4], a0, [far+32];" + finish, four, four);
        all.custom("red.async.relaxed.cluster.shared::cluster" + signals +
                       ".{add.u32,min.s32,max.u32,inc.u32,dec.u32,xor.b32} in a cluster",
                   arm(4) + "OP [far+8], a0, [far+32];" + finish, four, four);
        const std::string copy = arm(16) + "OP [far], [shared+16], 16, [far+32];" + finish;
        const std::string between = "async.bulk.shared::cluster.shared::cta" + signals;
        all.custom("cp." + between + " in a cluster", copy, four, four);
        all.custom(
            "cp.reduce." + between + ".{add.u32,add.u64,min.s32,inc.u32,and.b32} in a cluster",
            copy, four, four);
        all.custom(
            "cp.async.bulk.shared::cluster.global" + signals + ".multicast::cluster in a cluster",
            "st.global.v4.b32 [global], {a1, a0, a3, a2}; " + arm(16) +
                ".reg .b16 mask; setp.lt.u32 p, rank, 2; .reg .b32 bits; shl.b32 bits, 5, rank; "
                "cvt.u16.u32 mask, bits; @p OP [shared], [global], 16, [shared+32], mask;" +
                finish,
            four, four);
      });
}

}  // namespace conformance
