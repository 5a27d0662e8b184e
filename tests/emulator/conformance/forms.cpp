#include "forms.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "catalogue.hpp"

namespace conformance {
namespace {

const std::string kIntegers = "{u16,s16,u32,s32,u64,s64}";
const std::string kAllIntegers = "{u8,s8,u16,s16,u32,s32,u64,s64}";
const std::string kRoundings = "{rn,rz,rm,rp}";
const std::string kIntegral = "{rni,rzi,rmi,rpi}";

void add_integers(Catalogue& all) {
  all.same("{add,sub,mul.lo,mul.hi,min,max,div,rem}." + kIntegers, 2);
  all.same("{mad.lo,mad.hi,sad}." + kIntegers, 3);
  all.same("{abs,neg}.{s16,s32,s64}", 1);
  all.same("{add,sub}.sat.s32", 2);
  all.same("{mad,mad24}.hi.sat.s32", 3);
  all.same("mul24.{lo,hi}.{u32,s32}", 2);
  all.same("mad24.{lo,hi}.{u32,s32}", 3);
  all.plain("mul.wide.{u16,s16}", "b32", {"T", "T"});
  all.plain("mul.wide.{u32,s32}", "b64", {"T", "T"});
  all.plain("mad.wide.{u16,s16}", "b32", {"T", "T", "b32"});
  all.plain("mad.wide.{u32,s32}", "b64", {"T", "T", "b64"});
  all.same("{dp4a,dp2a.lo,dp2a.hi}.{u32,s32}.{u32,s32}", 3);
  const Types four(4, "T");
  all.custom("add.cc.{u32,s32,u64,s64}",
             "OP d0, a0, a1; addc.cc.TYPE d1, a2, a3; addc.TYPE d2, 0, 0;", {"T", "T", "T"}, four);
  all.custom("sub.cc.{u32,s32,u64,s64}",
             "OP d0, a0, a1; subc.cc.TYPE d1, a2, a3; subc.TYPE d2, 0, 0;", {"T", "T", "T"}, four);
  all.custom("mad.{lo,hi}.cc.{u32,s32,u64,s64}",
             "OP d0, a0, a1, a2; madc.hi.cc.TYPE d1, a0, a1, a3; madc.lo.TYPE d2, a2, a3, 0;",
             {"T", "T", "T"}, four);
}

void add_bits(Catalogue& all) {
  all.same("{and,or,xor}.{pred,b16,b32,b64}", 2);
  all.same("{not.pred,not.b16,not.b32,not.b64,cnot.b16,cnot.b32,cnot.b64,brev.b32,brev.b64}", 1);
  all.plain("shl.{b16,b32,b64}", "T", {"T", "u32"});
  all.plain("shr." + kIntegers, "T", {"T", "u32"});
  all.custom("shl.b64 by constants", "OP d0, a0, 1; OP d1, a0, 31; OP d2, a0, 32;", {"T", "T", "T"},
             {"T"});
  all.same("shf.{l,r}.{wrap,clamp}.b32", 3);
  all.plain("{popc,clz}.{b32,b64}", "u32", {"T"});
  all.plain("bfind{,.shiftamt}.{u32,s32,u64,s64}", "u32", {"T"});
  // PTX restricts a position and a length to 0..255, and the base of fns to 0..31.
  all.custom("bfe.{u32,s32,u64,s64}",
             "and.b32 a1, a1, 255; and.b32 a2, a2, 255; OP d0, a0, a1, a2;", {"T"},
             {"T", "u32", "u32"});
  all.custom("bfi.{b32,b64}", "and.b32 a2, a2, 255; and.b32 a3, a3, 255; OP d0, a0, a1, a2, a3;",
             {"T"}, {"T", "T", "u32", "u32"});
  all.custom("fns.b32", "and.b32 a1, a1, 31; rem.s32 a2, a2, 20; OP d0, a0, a1, a2;", {"T"},
             {"T", "T", "T"});
  all.plain("prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}", "b32", Types(3, "b32"));
  all.custom("lop3.b32", "OP d0, a0, a1, a2, 0xea; OP d1, a0, a1, a2, 0x1b;", {"T", "T"},
             Types(3, "T"));
  all.same("bmsk.{wrap,clamp}.b32", 2);
  all.same("szext.{wrap,clamp}.{u32,s32}", 2);
  all.custom("mov.b32 halves", "OP d0, {a0, a1}; OP {d1, d2}, a2;", {"b32", "b16", "b16"},
             {"b16", "b16", "b32"});
  all.custom("mov.b64 halves", "OP d0, {a0, a1}; OP {d1, d2}, a2;", {"b64", "b32", "b32"},
             {"b32", "b32", "b64"});
  all.custom("mov.b64 quarters", "OP d0, {a0, a1, a1, a0}; OP {d1, _, d2, d3}, a2;",
             {"b64", "b16", "b16", "b16"}, {"b16", "b16", "b64"});
  all.custom("mov.b32 bytes", ".reg .b8 b<4>; OP {b0, b1, b2, b3}, a0; OP d0, {b2, b0, b3, b1};",
             {"T"}, {"T"});
  all.custom("mov.u32 lane masks",
             "OP d0, %lanemask_eq; OP d1, %lanemask_lt; OP d2, %lanemask_le; OP d3, %lanemask_gt; "
             "OP d4, %lanemask_ge;",
             Types(5, "T"), {});
}

void add_floats(Catalogue& all) {
  all.same("{add,sub,mul}." + kRoundings + "{,.ftz}{,.sat}.f32", 2);
  all.same("fma." + kRoundings + "{,.ftz}{,.sat}.f32", 3);
  all.same("mad.rn.{f32,f64}", 3);
  all.custom("cvt." + kRoundings + ".ftz.f32.f64 just below 2^-126",
             "and.b64 a0, a0, 0x3fffffff; sub.u64 a0, 0x3810000000000000, a0; OP d0, a0;", {"f32"},
             {"u64"});
  all.same("div." + kRoundings + "{.f32,.ftz.f32,.f64}", 2);
  all.same("{rcp,sqrt}." + kRoundings + "{.f32,.ftz.f32,.f64}", 1);
  all.same("{add,sub,mul}." + kRoundings + ".f64", 2);
  all.same("fma." + kRoundings + ".f64", 3);
  all.same("{abs,neg}.{f32,ftz.f32,f64,f16,ftz.f16,f16x2,ftz.f16x2,bf16,bf16x2}", 1);
  all.same("{min,max}{,.ftz}{,.NaN}.{f32,f16,f16x2}", 2);
  all.same("{min,max}.{f64,bf16,bf16x2,NaN.bf16,NaN.bf16x2}", 2);
  all.same("copysign.{f32,f64}", 2);
  all.same("{add,sub,mul}.rn{,.ftz}{,.sat}.{f16,f16x2}", 2);
  all.same("fma.rn{,.ftz}{,.sat,.relu}.{f16,f16x2}", 3);
  all.same("fma.rn{,.relu}.{bf16,bf16x2}", 3);
  all.same("{add,sub,mul}.rn.{bf16,bf16x2}", 2);
}

// A mul and an add that name no rounding.
void add_contractions(Catalogue& all) {
  const auto add = [&](const std::string& name, const std::string& body, std::size_t results = 1) {
    all.custom("mul.{f32,ftz.f32,f64,f16,f16x2,bf16x2} " + name,
               ".reg .bBITS t, u; OP t, a0, a1; " + body, Types(results, "T"), Types(4, "T"), {},
               16);
  };
  add("then add", "add.TYPE d0, t, a2;");
  add("then add, swapped", "add.TYPE d0, a2, t;");
  add("then sub", "sub.TYPE d0, t, a2;");
  add("then sub, swapped", "sub.TYPE d0, a2, t;");
  add("then add.rn", "add.rn.TYPE d0, t, a2;");
  add("then neg and add", "neg.TYPE u, t; add.TYPE d0, u, a2;");
  add("then mov and add", "mov.bBITS u, t; add.TYPE d0, u, a2;");
  add("then two adds", "add.TYPE d0, t, a2; add.TYPE d1, t, a3;", 2);
  add("then add, and kept", "add.TYPE d0, t, a2; mov.bBITS d1, t;", 2);
  add("twice, then add", "OP u, a2, a3; add.TYPE d0, t, u;");
  add("twice, then add, swapped", "OP u, a2, a3; add.TYPE d0, u, t;");
  add("twice, then sub", "OP u, a2, a3; sub.TYPE d0, t, u;");
  all.custom("mul.{f32,ftz.f32} then add.ftz", ".reg .b32 t; OP t, a0, a1; add.ftz.f32 d0, t, a2;",
             {"T"}, Types(3, "T"), {}, 16);
  all.custom("mul.f32 then add.sat", ".reg .b32 t; OP t, a0, a1; add.sat.f32 d0, t, a2;", {"T"},
             Types(3, "T"), {}, 2);
  add("then a chain of adds", ".reg .bBITS v; add.TYPE v, t, a2; add.TYPE d0, v, a3;");
  add("then add and mul", "add.TYPE d0, t, a2; OP d1, t, a3;", 2);
  add("then added to itself", "add.TYPE d0, t, t;");
  add("twice, one kept", "OP u, a2, a3; add.TYPE d0, t, u; mov.bBITS d1, t;", 2);
  add("twice, one added twice", "OP u, a2, a3; add.TYPE d0, t, u; add.TYPE d1, t, a3;", 2);
  add("then a barrier and add", "bar.sync 0; add.TYPE d0, t, a2;");
  add("then a changed factor and add", "mov.bBITS a0, a3; add.TYPE d0, t, a0;");
  add("then add after a branch",
      ".reg .pred p; mov.bBITS d0, a3; setp.lt.u32 p, lane, 7; @p bra done; "
      "st.volatile.shared.u32 [shared], lane; add.TYPE d0, t, a2; done:");
}

void add_approximations(Catalogue& all) {
  // Units in the last place, which below the normal range is the spacing of subnormals.
  const auto ulps = [](double count, int precision = 24, int least = -126) -> Allowance {
    return [=](double, double result) {
      return count * std::ldexp(1.0, std::max(std::ilogb(result), least) + 1 - precision);
    };
  };
  const auto relative = [](double power, double floor = 0) -> Allowance {
    return
        [=](double, double result) { return std::max(std::exp2(power) * std::abs(result), floor); };
  };
  const auto absolute = [](double power) -> Allowance {
    return [=](double, double) { return std::exp2(power); };
  };
  all.same("rcp.approx{,.ftz}.f32", 1, ulps(1));
  all.same("div.{approx,full}{,.ftz}.f32", 2, ulps(2));
  all.same("sqrt.approx{,.ftz}.f32", 1, relative(-23));
  all.same("rsqrt.approx{,.ftz}.f32", 1, relative(-22.9));
  all.same("ex2.approx{,.ftz}.f32", 1, ulps(2));
  all.same("lg2.approx{,.ftz}.f32", 1, relative(-22, 0x1p-22));
  all.same("tanh.approx.f32", 1, relative(-11));
  all.same("{sin,cos}.approx{,.ftz}.f32 within a turn", 1, absolute(-20.5), 2 * std::numbers::pi);
  all.same("{sin,cos}.approx{,.ftz}.f32 within 50 turns", 1, absolute(-14.7),
           100 * std::numbers::pi);
  all.same("ex2.approx.{f16,f16x2}", 1, relative(-9.9, 0x1p-24));
  all.same("ex2.approx.ftz.{bf16,bf16x2}", 1, relative(-7));
  all.same("tanh.approx.{f16,f16x2}", 1, absolute(-10.987));
  all.same("tanh.approx.{bf16,bf16x2}", 1, absolute(-8));
  all.same("{rcp,rsqrt}.approx.ftz.f64", 1, ulps(1, 21, -1022));  // only the upper word is computed
  all.same("rsqrt.approx.f64", 1, ulps(1, 53, -1022));
}

void add_comparisons(Catalogue& all) {
  const std::string floating = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}";
  all.plain("setp.{eq,ne,lt,le,gt,ge}." + kIntegers, "pred", {"T", "T"});
  all.plain("setp.{lo,ls,hi,hs}.{u16,u32,u64}", "pred", {"T", "T"});
  all.plain("setp." + floating + ".{f32,ftz.f32,f64,f16}", "pred", {"T", "T"});
  all.plain("setp.{lt,neu}.{ftz.f16,bf16}", "pred", {"T", "T"});
  all.custom("setp.{lt,geu}.{f16x2,bf16x2}", "OP d0|d1, a0, a1;", {"pred", "pred"}, {"T", "T"});
  all.custom("setp.lt.{and,or,xor}.{s32,f32}", "OP d0|d1, a0, a1, !a2;", {"pred", "pred"},
             {"T", "T", "pred"});
  all.plain("set.{lt,ne}.{u32,s32,f32}.{s32,u64,f32,f64}", "S", {"T", "T"});
  all.plain("set.{lt,neu}.{f16.f16,f16.f32,u16.f16,u32.f16,f16x2.f16x2,u32.f16x2,bf16x2.bf16x2}",
            "S", {"T", "T"});
  all.plain("selp.{b16,b32,b64,f32,f64}", "T", {"T", "T", "pred"});
  all.plain("slct.{b32.s32,b64.s32,b32.f32,ftz.b32.f32}", "S", {"S", "S", "T"});
  all.plain("testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}", "pred", {"T"});
}

void add_conversions(Catalogue& all) {
  const auto convert = [&](const std::string& pattern) { all.plain("cvt." + pattern, "S", {"T"}); };
  convert(kAllIntegers + "." + kAllIntegers);
  convert("sat.{u8,s8,u16,s16}.{u32,s32,u64,s64}");
  convert(
      "sat.{u8.s8,s8.u8,u8.s16,u16.s16,s16.u16,u32.s8,u32.s32,s32.u32,u32.u64,s32.s64,u32.s64,s32."
      "u64,u64.s32,u64.s64,s64.u64}");
  all.plain("cvt.{s8,u8,s16,u16,s32}.s32 into 64 bits", "b64", {"T"});
  convert(kRoundings + ".{f16,f32,f64}." + kAllIntegers);
  convert("{rn,rz}.bf16.{s16,u32,s32,u64,s64}");
  convert(kIntegral + "." + kAllIntegers + ".{f16,f32,f64}");
  convert("{rni,rzi}.{s16,s32,u32,s64}.bf16");
  convert("{rmi,rpi}.ftz.{s32,u64}.f32");
  convert(kIntegral + ".{f16.f16,bf16.bf16,f32.f32,ftz.f32.f32,sat.f32.f32,f64.f64}");
  convert(
      "{f32.f16,f32.bf16,f64.f16,f64.f32,ftz.f64.f32,ftz.f32.f32,sat.f32.f32,sat.f64.f64,sat.f32."
      "f16,f32.f32}");
  convert(kRoundings +
          ".{f16.f32,ftz.f16.f32,sat.f16.f32,bf16.f32,f16.f64,bf16.f64,f32.f64,ftz.f32.f64,sat.f32."
          "f64}");
  convert("{rn,rz}.{relu,satfinite}.{f16,bf16}.f32");
  convert("rna{,.satfinite}.tf32.f32");
  convert(
      "{f64.bf16,rn.f16.bf16,rn.bf16.f16,ftz.f32.f16,ftz.f32.bf16,sat.f16.f16,rn.sat.f32.s32,rn."
      "sat.f16.s32}");
  convert("{rm,rp}.bf16.{u16,s32,u64}");
  convert("rn.relu.satfinite.{f16,bf16}.f32");
  all.plain("cvt.{rn,rz}{,.relu,.satfinite}.{f16x2,bf16x2}.f32", "S", {"T", "T"});
  all.plain("cvt.pack.sat.{u16,s16}.s32", "b32", {"T", "T"});
  all.plain("cvt.pack.sat.{u8,s8,u4,s4,u2,s2}.s32.b32", "b32", Types(3, "s32"));
}

void add_memory(Catalogue& all) {
  for (const std::string space : {"global", "shared"}) {
    const auto atomic = [&](const std::string& pattern, const std::string& operands) {
      all.custom(
          fmt::format("atom.{}.{}", space, pattern),
          fmt::format("st.{0}.bBITS [{0}], a0; OP d0, [{0}], {1}; ld.volatile.{0}.bBITS d1, [{0}];",
                      space, operands),
          {"T", "T"}, Types(3, "T"));
    };
    atomic(
        "{add.u32,add.s32,add.u64,add.f32,add.f64,add.noftz.f16,add.noftz.f16x2,add.noftz.bf16,add."
        "noftz.bf16x2,inc.u32,dec.u32}",
        "a1");
    atomic("{min,max}.{u32,s32,u64,s64}", "a1");
    atomic("{and,or,xor,exch}.{b32,b64}", "a1");
    atomic("cas.{b16,b32,b64}", "a1, a2");
    all.custom(
        fmt::format("red.{}.{{add.u32,add.f32,max.s32}}", space),
        fmt::format("st.{0}.b32 [{0}], a0; OP [{0}], a1; ld.volatile.{0}.b32 d0, [{0}];", space),
        {"T"}, {"T", "T"});
    all.custom(fmt::format("ld.{}.{}", space, kAllIntegers),
               fmt::format("st.{0}.v2.b64 [{0}], {{a0, a1}}; OP d0, [{0}+8];", space), {"b64"},
               {"b64", "b64"});
    all.custom(fmt::format("ld.{}.v4.{{s8,u8,s16,u16,b32}}", space),
               fmt::format("st.{0}.v2.b64 [{0}], {{a0, a1}}; OP {{d0, d1, d2, d3}}, [{0}];", space),
               Types(4, "b32"), {"b64", "b64"});
  }
  all.custom("cp.async.{ca,cg}.shared.global",
             "st.global.v2.b64 [global], {a0, a1}; membar.gl; rem.u32 a2, a2, 17; OP [shared], "
             "[global], 16, a2; "
             "cp.async.wait_all; ld.shared.v2.b64 {d0, d1}, [shared];",
             {"b64", "b64"}, {"b64", "b64", "u32"});
}

void add_collectives(Catalogue& all) {
  all.custom("shfl.sync.{up,down,bfly,idx}.b32",
             "and.b32 a2, a2, 0x1f1f; OP d0|d1, a0, a1, a2, -1;", {"T", "pred"}, Types(3, "T"));
  const std::string halves = ".reg .b32 half; and.b32 half, lane, 16; shl.b32 half, 0xffff, half; ";
  const std::string rarely = ".reg .pred p; setp.eq.u32 p, a0, 1; ";
  all.custom("vote.sync.{all,any,uni}.pred", halves + rarely + "OP d0, p, half; OP d1, !p, -1;",
             {"T", "T"}, {"u32"});
  all.custom("vote.sync.ballot.b32", "OP d0, a0, -1;", {"T"}, {"pred"});
  all.custom("match.any.sync.{b32,b64}", "OP d0, a0, -1;", {"b32"}, {"T"});
  all.custom("match.all.sync.{b32,b64}", "OP d0|d1, a0, -1;", {"b32", "pred"}, {"T"});
  all.custom("redux.sync.{add.s32,min.s32,max.s32,min.u32,max.u32,and.b32,or.b32,xor.b32}",
             halves + "OP d0, a0, -1; OP d1, a0, half;", {"T", "T"}, {"T"});
  all.custom("bar.red.{popc.u32,and.pred,or.pred}", rarely + "OP d0, 0, !p;", {"T"}, {"u32"});
}

void add_video(Catalogue& all) {
  const Types three(3, "b32");
  all.plain(
      "v{add,sub,avrg,absdiff,min,max}{2,4}.{u32.u32.u32,s32.s32.s32,u32.s32.u32,s32.u32.s32}"
      "{,.sat,.add}",
      "b32", three);
  all.plain("vset{2,4}.{u32.u32,s32.s32,s32.u32}.{eq,ne,lt,le,gt,ge}{,.add}", "b32", three);
  const std::string kinds = "{.s32.s32.s32.sat,.u32.s32.u32.add} with selectors";
  all.custom("v{sub,max}2" + kinds, "OP d0.h0, a0.h21, a1.h03, a2; OP d1.h1, a0.h33, a1, a2;",
             {"b32", "b32"}, three);
  all.custom("v{sub,max}4" + kinds,
             "OP d0.b20, a0.b7051, a1.b2246, a2; OP d1.b321, a0, a1.b0123, a2;", {"b32", "b32"},
             three);
  all.custom("vset4.s32.u32.lt{,.add} with selectors", "OP d0.b31, a0.b4163, a1.b0725, a2;",
             {"b32"}, three);
}

// Each thread has an mbarrier of its own, which expects two to four arrivals.
void add_mbarriers(Catalogue& all) {
  const std::string start =
      ".reg .b64 token; rem.u32 a0, a0, 3; add.u32 a0, a0, 2; mbarrier.init.shared.b64 [shared], "
      "a0;";
  std::string arrivals = start + "OP token, [shared];";
  for (int turn = 0; turn < 7; ++turn) {
    arrivals += fmt::format(
        "mbarrier.arrive.shared.b64 token, [shared]; mbarrier.test_wait.shared.b64 d{}, [shared], "
        "token; mbarrier.test_wait.parity.shared.b64 d{}, [shared], 0;",
        2 * turn, 2 * turn + 1);
  }
  all.custom("mbarrier.{arrive,arrive_drop}.shared.b64",
             arrivals + "mbarrier.inval.shared.b64 [shared];", Types(14, "pred"), {"u32"});
  all.custom("mbarrier.{arrive,arrive_drop}.noComplete.shared.b64",
             start +
                 "sub.u32 a0, a0, 1; OP token, [shared], a0; mbarrier.test_wait.shared.b64 d0, "
                 "[shared], token; mbarrier.arrive.shared.b64 _, [shared]; "
                 "mbarrier.try_wait.shared.b64 d1, [shared], token; mbarrier.arrive.shared.b64 "
                 "token, [shared]; mbarrier.test_wait.shared.b64 d2, [shared], token;",
             Types(3, "pred"), {"u32"});
  const auto copy = [&](const std::string& opcode, const std::string& arrival) {
    all.custom(opcode,
               ".reg .pred p; st.global.v2.b64 [global], {a0, a1}; membar.gl; "
               "mbarrier.init.shared.b64 [shared], 1; cp.async.cg.shared.global [shared+16], "
               "[global], 16; OP [shared];" +
                   arrival +
                   "again: mbarrier.test_wait.parity.shared.b64 p, [shared], 0; @!p bra again; "
                   "ld.shared.v2.b64 {d0, d1}, [shared+16];",
               {"b64", "b64"}, {"b64", "b64"});
  };
  copy("cp.async.mbarrier.arrive.noinc.shared.b64", "");
  copy("cp.async.mbarrier.arrive.shared.b64", "mbarrier.arrive.shared.b64 _, [shared];");
}

// The low bits of where ptxas puts three arrays, and dynamic shared memory after them.
void add_shared_layouts(Catalogue& all) {
  using Array = std::pair<int, int>;  // alignment and size
  const std::vector<std::array<Array, 3>> layouts{
      {{{4, 12}, {4, 64}, {4, 4}}},   {{{4, 12}, {16, 64}, {4, 4}}},  {{{1, 3}, {2, 6}, {8, 24}}},
      {{{8, 24}, {2, 6}, {1, 3}}},    {{{4, 260}, {4, 4}, {4, 100}}}, {{{1, 1}, {64, 8}, {1, 5}}},
      {{{16, 48}, {4, 20}, {16, 16}}}};
  for (const auto& layout : layouts) {
    std::string name = "mov.u32 of shared arrays";
    std::string body = "OP d3, dynamic; and.b32 d3, d3, 1023;";
    for (std::size_t index = 0; index < layout.size(); ++index) {
      const auto [alignment, size] = layout[index];
      name += fmt::format(" {}/{}", size, alignment);
      body += fmt::format(
          ".shared .align {1} .b8 array{0}[{2}]; st.volatile.shared.u8 [array{0}], 1; "
          "OP d{0}, array{0}; and.b32 d{0}, d{0}, 127;",
          index, alignment, size);
    }
    all.custom(name, body, Types(4, "T"), {});
  }
}

}  // namespace

std::vector<Form> all_forms() {
  Catalogue all;
  for (const auto add :
       {add_integers, add_bits, add_floats, add_contractions, add_approximations, add_comparisons,
        add_conversions, add_memory, add_collectives, add_video, add_mbarriers, add_shared_layouts,
        add_matrices, add_wmma, add_hopper_arithmetic, add_clusters, add_bulk_copies, add_wgmma}) {
    add(all);
  }
  return std::move(all.forms);
}

}  // namespace conformance
