#include <algorithm>

#include "isa/floats.hpp"
#include "isa/passes.hpp"
#include "machine/limits.hpp"

namespace kassay::emulator {
namespace {

// A value that is a product, or the negative of one.
struct Product {
  u32 pc = 0;
  bool negated = false;
};

class Fusion {
 public:
  explicit Fusion(Program& program)
      : program_(program),
        code_(program.code),
        blocks_(number_basic_blocks(program)),
        writers_(program.row_count),
        readers_(program.row_count) {
    for (u32 pc = 0; pc < code_.size(); ++pc) {
      for (const RowIndex row : code_[pc].outputs()) writers_[row].push_back(pc);
      for (const RowIndex row : code_[pc].inputs()) readers_[row].push_back(pc);
    }
  }

  void run() {
    for (u32 pc = 0; pc < code_.size(); ++pc) {
      if (code_[pc].role != Role::sum && code_[pc].role != Role::difference) continue;
      const unsigned width = code_[pc].output_count;
      for (const unsigned side : {0, 1}) {
        const std::optional<Product> product = product_read_by(pc, code_[pc].in[side * width]);
        if (!product || !only_feeds_sums(product->pc)) continue;
        fusions_.push_back({pc, side, *product});
        break;
      }
    }
    for (const auto& [pc, side, product] : fusions_) fuse(code_[pc], side, product);
    insert_copies();
  }

 private:
  struct Planned {
    u32 pc;
    unsigned side;
    Product product;
  };

  // The one instruction whose value of `row` the instruction at `pc` can see.
  [[nodiscard]] std::optional<u32> writer_seen_by(u32 pc, RowIndex row) const {
    const std::vector<u32>& writers = writers_[row];
    const auto after = std::ranges::lower_bound(writers, pc);
    if (after == writers.begin()) return std::nullopt;
    const u32 writer = *(after - 1);
    if (code_[writer].guard != kZeroRow || blocks_[writer] != blocks_[pc]) return std::nullopt;
    return writer;
  }

  [[nodiscard]] std::optional<Product> product_read_by(u32 pc, RowIndex row) const {
    bool negated = false;
    std::optional<u32> writer = writer_seen_by(pc, row);
    for (int hops = 0; writer && hops < 4; ++hops) {
      const Instruction& instruction = code_[*writer];
      if (instruction.out[0] != row) break;
      if (instruction.role == Role::product && instruction.mode == code_[pc].mode) {
        return Product{*writer, negated};
      }
      if (instruction.role != Role::negation && instruction.flow != Flow::copy) break;
      negated = negated != (instruction.role == Role::negation);
      row = instruction.in[0];
      writer = writer_seen_by(*writer, row);
    }
    return std::nullopt;
  }

  // ptxas keeps a product whose rounded value is needed anyway.
  [[nodiscard]] bool only_feeds_sums(u32 writer, int hops = 0) const {
    const RowIndex row = code_[writer].out[0];
    const auto next_writer = std::ranges::upper_bound(writers_[row], writer);
    const u32 end = next_writer == writers_[row].end() ? code_.size() : *next_writer;
    const std::vector<u32>& readers = readers_[row];
    const auto first = std::ranges::upper_bound(readers, writer);
    const auto last = std::ranges::upper_bound(readers, end);
    return hops < 4 && last - first <= 64 &&
           std::all_of(
               first, last,
               [&](u32 pc) {
                 const Instruction& reader = code_[pc];
                 if (reader.role == Role::sum || reader.role == Role::difference) return true;
                 return (reader.role == Role::negation || reader.flow == Flow::copy) &&
                        only_feeds_sums(pc, hops + 1);
               });
  }

  // The product's factors may be overwritten before the sum, so it saves them in fresh rows.
  void fuse(Instruction& sum, unsigned side, Product product) {
    const Instruction& multiply = code_[product.pc];
    if (!copies_.contains(product.pc)) {
      if (program_.row_count + multiply.input_count > kMaxRows) return;
      Instruction& copy = copies_[product.pc] = multiply;
      copy.execute = copy_rows;
      copy.flow = Flow::copy;
      copy.role = Role::other;
      copy.output_count = copy.input_count;
      for (unsigned i = 0; i < copy.output_count; ++i) copy.out[i] = program_.row_count++;
    }
    const Instruction& factors = copies_[product.pc];
    const unsigned width = sum.output_count;
    const bool subtracts = sum.role == Role::difference;
    const std::array addend{sum.in[(1 - side) * width], sum.in[(1 - side) * width + width - 1]};
    sum.execute = fused_handler(sum.mode, product.negated != (subtracts && side == 1),
                                subtracts && side == 0);
    sum.input_count = 3 * width;
    std::copy_n(factors.out.begin(), 2 * width, sum.in.begin());
    std::copy_n(addend.begin(), width, sum.in.begin() + 2 * std::ptrdiff_t{width});
  }

  void insert_copies() {
    if (copies_.empty()) return;
    std::vector<Instruction> code;
    std::vector<Origin> origins;
    std::vector<u32> moved;
    for (u32 pc = 0; pc < code_.size(); ++pc) {
      moved.push_back(code.size());
      if (const auto copy = copies_.find(pc); copy != copies_.end()) code.push_back(copy->second);
      code.push_back(code_[pc]);
      origins.resize(code.size(), program_.origins[pc]);
    }
    for (Instruction& instruction : code) {
      if (instruction.role == Role::branch) instruction.offset = moved[instruction.offset];
    }
    for (std::vector<u32>& table : program_.jump_tables) {
      for (u32& target : table) target = moved[target];
    }
    for (Callee& function : program_.functions) {
      function.entry = moved[function.entry];
      function.end = moved[function.end];
    }
    program_.code = std::move(code);
    program_.origins = std::move(origins);
  }

  Program& program_;
  std::vector<Instruction>& code_;
  std::vector<u32> blocks_;
  std::vector<std::vector<u32>> writers_;
  std::vector<std::vector<u32>> readers_;
  std::vector<Planned> fusions_;
  std::map<u32, Instruction> copies_;  // to go before the product at this address
};

}  // namespace

void fuse_products(Program& program) { Fusion(program).run(); }

}  // namespace kassay::emulator
