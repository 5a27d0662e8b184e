// Forms that an H100 lacks, so that no recording has them. NVIDIA's host headers stand in for a
// GPU.
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include <bit>
#include <cmath>

#include "support.hpp"

using namespace kassay::emulator;
using namespace kassay::emulator::test;

namespace {

using Words = std::vector<unsigned>;

struct LaterTargets : Fixture {
  // Each word is in %r0 and %f0, the one after it in %f1, and the result is %r1.
  void agrees(const std::string& body, const Words& words,
              const std::function<unsigned(unsigned, unsigned)>& want) {
    Words wanted;
    for (std::size_t i = 0; i + 1 < words.size(); ++i)
      wanted.push_back(want(words[i], words[i + 1]));
    auto* const results = output<unsigned>("results", wanted.size());
    const void* kernel = load_kernel(
        kernel_with_body(".reg .b8 byte; mov.u32 %r0, %ctaid.x; mad.wide.u32 %a, %r0, 4, %a; "
                         "mad.wide.u32 %b, %r0, 4, %b;"
                         "ld.global.b32 %r0, [%a]; mov.b32 %f0, %r0; ld.global.b32 %f1, [%a+4];" +
                         body + "st.global.b32 [%b], %r1;"));
    BOOST_TEST_CONTEXT(body) {
      BOOST_TEST(is_quiet(
          run(kernel, {static_cast<unsigned>(wanted.size()), 1}, input("words", words), results)));
      BOOST_TEST(holds(results, wanted));
    }
  }
};

float number(unsigned bits) { return std::bit_cast<float>(bits); }

// Every exponent and sign, with each tie of a few fraction bits and its two neighbours.
Words ties() {
  Words words;
  for (unsigned top = 0; top < 1U << 13; ++top) {
    for (const unsigned step : {-1U, 0U, 1U}) words.push_back((top << 19) + step);
  }
  return words;
}

Words pairs_of_bytes(unsigned mask) {
  Words words;
  for (unsigned byte = 0; byte <= 256; ++byte) words.push_back((byte | (byte * 37) << 8) & mask);
  return words;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(later_targets, LaterTargets)

BOOST_AUTO_TEST_CASE(fp4_and_fp6_agree_with_the_host_headers) {
  const auto bits = [](__half2_raw pair) { return pair.x | unsigned{pair.y} << 16; };
  agrees("cvt.rn.satfinite.e2m1x2.f32 byte, %f1, %f0; cvt.u32.u8 %r1, byte;", ties(),
         [](unsigned low, unsigned high) {
           return __nv_cvt_float2_to_fp4x2({number(low), number(high)}, __NV_E2M1,
                                           cudaRoundNearest);
         });
  agrees(
      "cvt.u8.u32 byte, %r0; cvt.rn.f16x2.e2m1x2 %r1, byte;", pairs_of_bytes(0xff),
      [&](unsigned word, unsigned) { return bits(__nv_cvt_fp4x2_to_halfraw2(word, __NV_E2M1)); });
  for (const __nv_fp6_interpretation_t format : {__NV_E2M3, __NV_E3M2}) {
    const std::string name = format == __NV_E2M3 ? "e2m3x2" : "e3m2x2";
    agrees("cvt.rn.satfinite." + name + ".f32 %h0, %f1, %f0; cvt.u32.u16 %r1, %h0;", ties(),
           [&](unsigned low, unsigned high) {
             return __nv_cvt_float2_to_fp6x2({number(low), number(high)}, format, cudaRoundNearest);
           });
    agrees("cvt.u16.u32 %h0, %r0; cvt.rn.f16x2." + name + " %r1, %h0;", pairs_of_bytes(0x3f3f),
           [&](unsigned word, unsigned) { return bits(__nv_cvt_fp6x2_to_halfraw2(word, format)); });
  }
}

BOOST_AUTO_TEST_CASE(scales_agree_with_the_host_headers) {
  for (const cudaRoundMode rounding : {cudaRoundZero, cudaRoundPosInf}) {
    for (const __nv_saturation_t saturation : {__NV_NOSAT, __NV_SATFINITE}) {
      const std::string how = std::string(rounding == cudaRoundZero ? "rz" : "rp") +
                              (saturation == __NV_NOSAT ? "" : ".satfinite");
      agrees("cvt." + how + ".ue8m0x2.f32 %h0, %f1, %f0; cvt.u32.u16 %r1, %h0;", ties(),
             [&](unsigned low, unsigned high) {
               return __nv_cvt_float2_to_e8m0x2({number(low), number(high)}, saturation, rounding);
             });
    }
  }
  agrees("cvt.u16.u32 %h0, %r0; cvt.rn.bf16x2.ue8m0x2 %r1, %h0;", pairs_of_bytes(0xffff),
         [](unsigned word, unsigned) {
           const __nv_bfloat162_raw pair = __nv_cvt_e8m0x2_to_bf162raw(word);
           return pair.x | unsigned{pair.y} << 16;
         });
}

BOOST_AUTO_TEST_CASE(pairs_of_f32_and_three_way_extremes_are_plain_arithmetic) {
  Words words;
  for (const float value : random_floats(200)) words.push_back(std::bit_cast<unsigned>(value));
  const auto on_pairs = [&](const std::string& instruction, float (*want)(float, float)) {
    agrees("mov.b64 %rd0, {%f0, %f1}; mov.b64 %rd1, {%f1, %f1};" + instruction +
               "mov.b64 {%r2, %r3}, %rd2; sub.u32 %r1, %r2, %r3;",
           words, [&](unsigned a, unsigned b) {
             return std::bit_cast<unsigned>(want(number(a), number(b))) -
                    std::bit_cast<unsigned>(want(number(b), number(b)));
           });
  };
  on_pairs("add.rn.f32x2 %rd2, %rd0, %rd1;", [](float a, float b) { return a + b; });
  on_pairs("sub.f32x2 %rd2, %rd0, %rd1;", [](float a, float b) { return a - b; });
  on_pairs("mul.rn.ftz.f32x2 %rd2, %rd0, %rd1;", [](float a, float b) { return a * b; });
  on_pairs("fma.rn.f32x2 %rd2, %rd0, %rd1, %rd0;",
           [](float a, float b) { return std::fma(a, b, a); });
  agrees("max.abs.f32 %r1, %f0, 1.0, %f1;", words, [](unsigned a, unsigned b) {
    return std::bit_cast<unsigned>(std::max({std::abs(number(a)), 1.0F, std::abs(number(b))}));
  });
}

BOOST_AUTO_TEST_SUITE_END()
