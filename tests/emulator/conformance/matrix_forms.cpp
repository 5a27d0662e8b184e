// The forms that all lanes of a warp run as one.
#include <algorithm>

#include "catalogue.hpp"

namespace conformance {
namespace {

struct WmmaShape {
  unsigned m;
  unsigned n;
  unsigned k;

  [[nodiscard]] std::string name() const { return fmt::format("m{}n{}k{}", m, n, k); }
};

struct WmmaMatrix {
  char part;
  unsigned rows;
  unsigned columns;
  std::string type;

  [[nodiscard]] unsigned bytes() const { return type.ends_with('8') ? 1 : bits_in(type) / 8; }
  [[nodiscard]] unsigned count() const {
    return type == "f16" && part != 'c' ? 8
                                        : rows * columns * bytes() / (type == "f64" ? 256 : 128);
  }
  [[nodiscard]] Types held() const {
    const std::string word = bytes() == 2 ? type + "x2" : bytes() == 1 ? "b32" : type;
    return Types(count(), word);  // NOLINT(modernize-return-braced-init-list): not a list
  }
};

// These show which lane holds which element. The warp's 2048 bytes hold the matrix, with gaps.
void add_wmma_transfers(Catalogue& all, WmmaShape shape, const WmmaMatrix& matrix) {
  for (const std::string order : {"row", "col"}) {
    const unsigned line = (order == "row" ? matrix.columns : matrix.rows) * matrix.bytes();
    const unsigned stride = (std::max(line, 16U) + 16) / matrix.bytes();
    const std::string form =
        fmt::format("sync.aligned.{}.{}.shared.{}", order, shape.name(), matrix.type);
    std::string fill;
    std::string clear;
    std::string read;
    for (unsigned word = 0; word < 8; ++word) {
      fill += fmt::format("st.shared.b64 [shared+{}], a{};", 8 * word, word);
      clear += fmt::format("st.shared.b64 [shared+{}], 0;", 8 * word);
      read += fmt::format("ld.shared.b64 d{}, [shared+{}];", word, 8 * word);
    }
    all.custom(fmt::format("wmma.load.{}.{}", matrix.part, form),
               fmt::format("{} bar.sync 0; OP {}, [tile], {};", fill,
                           registers('d', 0, matrix.count()), stride),
               matrix.held(), Types(8, "b64"));
    if (matrix.part != 'c') continue;
    all.custom("wmma.store.d." + form,
               fmt::format("{} bar.sync 0; OP [tile], {}, {}; bar.sync 0; {}", clear,
                           registers('a', 0, matrix.count()), stride, read),
               Types(8, "b64"), matrix.held());
  }
}

void add_wmma_product(Catalogue& all, WmmaShape shape, const std::string& input,
                      const std::string& sum, const std::string& types) {
  const WmmaMatrix a{'a', shape.m, shape.k, input};
  const WmmaMatrix b{'b', shape.k, shape.n, input};
  const WmmaMatrix c{'c', shape.m, shape.n, sum};
  Types sources;
  for (const WmmaMatrix& matrix : {a, b, c})
    std::ranges::copy(matrix.held(), std::back_inserter(sources));
  all.custom(
      fmt::format("wmma.mma.sync.aligned.{{row,col}}.{{row,col}}.{}.{}", shape.name(), types),
      fmt::format("OP {}, {}, {}, {};", registers('d', 0, c.count()), registers('a', 0, a.count()),
                  registers('a', a.count(), b.count()),
                  registers('a', a.count() + b.count(), c.count())),
      c.held(), sources, {}, 60);
}

void add_wmma_shape(Catalogue& all, WmmaShape shape, const Types& inputs, const Types& sums) {
  for (const std::string& input : inputs) {
    add_wmma_transfers(all, shape, {'a', shape.m, shape.k, input});
    add_wmma_transfers(all, shape, {'b', shape.k, shape.n, input});
  }
  for (const std::string& sum : sums) add_wmma_transfers(all, shape, {'c', shape.m, shape.n, sum});
}

}  // namespace

void add_matrices(Catalogue& all) {
  for (const unsigned count : {1, 2, 4}) {
    all.custom(fmt::format("ldmatrix.sync.aligned.m8n8.x{}{{,.trans}}.shared.b16", count),
               "st.shared.v2.b64 [shared], {a0, a1}; bar.sync 0; OP " + registers('d', 0, count) +
                   ", [shared];",
               Types(count, "b32"), {"b64", "b64"});
  }
  for (const unsigned count : {1, 2, 4}) {
    all.custom(fmt::format("stmatrix.sync.aligned.m8n8.x{}{{,.trans}}.shared.b16", count),
               "st.shared.v2.b64 [shared], {0, 0}; bar.sync 0; OP [shared], " +
                   registers('a', 0, count) + "; bar.sync 0; ld.shared.v2.b64 {d0, d1}, [shared];",
               {"b64", "b64"}, Types(count, "b32"));
  }
  all.plain("movmatrix.sync.aligned.m8n8.trans.b16", "b32", {"b32"});

  const auto multiply = [&](const std::string& pattern, const std::string& input, unsigned a,
                            unsigned b, const std::string& sum, unsigned c,
                            const Allowance& allowance = {}, double limit = 0) {
    Types sources(a + b, input);
    sources.resize(a + b + c, sum);
    all.custom("mma.sync.aligned." + pattern,
               fmt::format("OP {}, {}, {}, {};", registers('d', 0, c), registers('a', 0, a),
                           registers('a', a, b), registers('a', a + b, c)),
               Types(c, sum), sources, allowance, limit);
  };
  // PTX promises only the precision of the sum's type. With all values below 2, each of k + 1 terms
  // and the result may be cut off at one unit of a sum that is below 4k + 2.
  const auto tensor = [&](const std::string& shape, unsigned k, const std::string& input,
                          unsigned a, const std::string& types, const std::string& sum) {
    const double bound = (k + 2) * (4 * k + 2) * (sum == "f32" ? 0x1p-23 : 0x1p-10);
    const std::string name = shape + ".row.col." + types;
    const unsigned c = sum == "f32" ? 4 : 2;
    multiply(name, input, a, a / 2, sum, c, [=](double, double) { return bound; }, 2);
    multiply(name + " as an H100 rounds", input, a, a / 2, sum, c, {}, 60);
    multiply(name + " as an H100 rounds, any values", input, a, a / 2, sum, c);
    multiply(name + " as an H100 rounds, tiny values", input, a, a / 2, sum, c, {}, 1e-4);
  };
  tensor("m16n8k8", 8, "f16x2", 2, "f32.f16.f16.f32", "f32");
  tensor("m16n8k16", 16, "f16x2", 4, "f32.f16.f16.f32", "f32");
  tensor("m16n8k8", 8, "f16x2", 2, "f16.f16.f16.f16", "f16x2");
  tensor("m16n8k16", 16, "f16x2", 4, "f16.f16.f16.f16", "f16x2");
  tensor("m16n8k8", 8, "bf16x2", 2, "f32.bf16.bf16.f32", "f32");
  tensor("m16n8k16", 16, "bf16x2", 4, "f32.bf16.bf16.f32", "f32");
  tensor("m16n8k4", 4, "tf32", 2, "f32.tf32.tf32.f32", "f32");
  tensor("m16n8k8", 8, "tf32", 4, "f32.tf32.tf32.f32", "f32");
  multiply("m8n8k4.row.col.f64.f64.f64.f64", "f64", 1, 1, "f64", 2, {}, 1e6);
  for (const unsigned k : {4, 8, 16})
    multiply(fmt::format("m16n8k{}.row.col.f64.f64.f64.f64", k), "f64", k / 2, k / 4, "f64", 4, {},
             1e6);
  for (const std::string a : {"e4m3", "e5m2"}) {
    for (const unsigned k : {16, 32}) {
      const auto eights = [&](const std::string& sum, const std::string& held, unsigned count) {
        const std::string name =
            fmt::format("m16n8k{0}.row.col.{1}.{2}.{{e4m3,e5m2}}.{1}", k, sum, a);
        multiply(name, a + "x4", k / 8, k / 16, held, count, {}, 60);
        multiply(name + " of any values", a + "x4", k / 8, k / 16, held, count);
      };
      eights("f32", "f32", 4);
      eights("f16", "f16x2", 2);
    }
  }
  const std::string bytes = ".row.col{,.satfinite}.s32.{s8.s8,u8.s8,u8.u8}.s32";
  multiply("m8n8k16" + bytes, "b32", 1, 1, "s32", 2);
  multiply("m16n8k16" + bytes, "b32", 2, 1, "s32", 4);
  multiply("m16n8k32" + bytes, "b32", 4, 2, "s32", 4);
}

void add_wmma(Catalogue& all) {
  for (const WmmaShape shape : {WmmaShape{16, 16, 16}, {32, 8, 16}, {8, 32, 16}}) {
    add_wmma_shape(all, shape, {"f16", "bf16", "s8", "u8"}, {"f16", "f32", "s32"});
    add_wmma_product(all, shape, "f16", "f16", "f16.f16");
    add_wmma_product(all, shape, "f16", "f32", "f32.f32");
    add_wmma_product(all, shape, "bf16", "f32", "f32.bf16.bf16.f32");
    add_wmma_product(all, shape, "s8", "s32", "s32.{s8.s8,u8.u8}.s32{,.satfinite}");
  }
  add_wmma_shape(all, {16, 16, 8}, {"tf32"}, {"f32"});
  add_wmma_product(all, {16, 16, 8}, "tf32", "f32", "f32.tf32.tf32.f32");
  add_wmma_shape(all, {8, 8, 4}, {"f64"}, {"f64"});
  add_wmma_product(all, {8, 8, 4}, "f64", "f64", "f64.f64.f64.f64");
}

}  // namespace conformance
