// ptxas fuses a product only if that makes its rounded value needless, so only if all that use it
// are sums. Where a sum has two products, one that nothing else uses wins, and then the first.
#include <algorithm>
#include <set>
#include <tuple>

#include "isa/floats.hpp"
#include "isa/passes.hpp"
#include "machine/limits.hpp"

namespace kassay::emulator {
namespace {

// A sum that has a product, or its negative, as one of its two terms.
struct Use {
  u32 sum = 0;
  unsigned side = 0;
  u32 product = 0;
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
    std::vector<std::vector<Use>> candidates;
    for (u32 pc = 0; pc < code_.size(); ++pc) {
      if (code_[pc].role != Role::product || code_[pc].guard != kZeroRow) continue;
      std::vector<Use> uses;
      if (find_uses({.product = pc}, pc, uses) && !uses.empty())
        candidates.push_back(std::move(uses));
    }
    std::ranges::sort(candidates, {}, [](const std::vector<Use>& uses) {
      return std::tuple{uses.size() > 1, uses.front().side, uses.front().product};
    });
    std::set<u32> taken;
    for (const std::vector<Use>& uses : candidates) {
      if (std::ranges::any_of(uses, [&](const Use& use) { return taken.contains(use.sum); }))
        continue;
      for (const Use& use : uses) {
        taken.insert(use.sum);
        fuse(use);
      }
    }
    insert_copies();
  }

 private:
  // Follows the value that `writer` leaves through copies and negations. Returns false if anything
  // but a sum in the same basic block needs it.
  bool find_uses(Use use, u32 writer, std::vector<Use>& uses, int hops = 0) const {
    constexpr std::size_t kMostUses = 256;
    const RowIndex row = code_[writer].out[0];
    u32 end = code_.size();
    for (const RowIndex part : code_[writer].outputs()) {
      const auto rewrite = std::ranges::upper_bound(writers_[part], writer);
      if (rewrite != writers_[part].end()) end = std::min(end, *rewrite);
    }
    const u32 mode = code_[use.product].mode;
    const std::vector<u32>& readers = readers_[row];
    for (auto pc = std::ranges::upper_bound(readers, writer); pc != readers.end() && *pc <= end;
         ++pc) {
      const Instruction& reader = code_[*pc];
      if (blocks_[*pc] != blocks_[writer] || uses.size() >= kMostUses || hops > 4) return false;
      if (reader.role == Role::sum || reader.role == Role::difference) {
        const bool twice = reader.in[0] == reader.in[reader.output_count] ||
                           std::ranges::count(uses, *pc, &Use::sum) != 0;
        if (twice || (reader.mode & ~kSaturate) != mode) return false;
        uses.push_back({*pc, reader.in[0] == row ? 0U : 1U, use.product, use.negated});
        continue;
      }
      const bool negates =
          reader.role == Role::negation && (reader.mode & ~kFlush) == (mode & ~kFlush);
      const bool passes_on = (negates || reader.flow == Flow::copy) && reader.guard == kZeroRow &&
                             std::ranges::equal(reader.inputs(), code_[writer].outputs());
      if (!passes_on || !find_uses({.product = use.product, .negated = use.negated != negates}, *pc,
                                   uses, hops + 1)) {
        return false;
      }
    }
    return true;
  }

  // The product's factors may be overwritten before the sum, so it saves them in fresh rows.
  void fuse(const Use& use) {
    Instruction& sum = code_[use.sum];
    const unsigned side = use.side;
    const Instruction& multiply = code_[use.product];
    if (!copies_.contains(use.product)) {
      if (program_.row_count + multiply.input_count > kMaxRows) return;
      Instruction& copy = copies_[use.product] = multiply;
      copy.execute = copier_of(copy.input_count);
      copy.flow = Flow::copy;
      copy.role = Role::other;
      copy.output_count = copy.input_count;
      for (unsigned i = 0; i < copy.output_count; ++i) copy.out[i] = program_.row_count++;
    }
    const Instruction& factors = copies_[use.product];
    const std::size_t width = sum.output_count;
    const bool subtracts = sum.role == Role::difference;
    const std::array addend{sum.in[(1 - side) * width], sum.in[(1 - side) * width + width - 1]};
    sum.execute =
        fused_handler(sum.mode, use.negated != (subtracts && side == 1), subtracts && side == 0);
    sum.input_count = 3 * width;
    std::copy_n(factors.out.begin(), 2 * width, sum.in.begin());
    std::copy_n(addend.begin(), width, sum.in.begin() + 2 * width);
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
  std::map<u32, Instruction> copies_;  // to go before the product at this address
};

}  // namespace

void fuse_products(Program& program) { Fusion(program).run(); }

}  // namespace kassay::emulator
