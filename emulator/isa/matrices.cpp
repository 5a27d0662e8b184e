// ldmatrix, stmatrix and movmatrix.
#include "isa/matrices.hpp"

#include <cstring>
#include <optional>

#include "isa/collectives.hpp"
#include "isa/memory.hpp"

namespace kassay::emulator {
namespace {

void write_fragment(Warp& warp, RowIndex row, const PerLane<Word>& words, bool transposed) {
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    Word word = words[lane];
    if (transposed) {
      const Word& low = words[lane % 4 * 8 + lane / 8];
      const Word& high = words[lane % 4 * 8 + 4 + lane / 8];
      const auto pair = [&](u32 Word::* part) {
        const unsigned shift = lane / 4 % 2 * 16;
        return (low.*part >> shift & 0xffff) | high.*part >> shift << 16;
      };
      word = {pair(&Word::value), pair(&Word::unwritten), std::max(low.source, high.source)};
    }
    warp[row][lane] = word.value;
    warp.shadow.set(row, lane, word.unwritten, word.source);
  }
}

// The same for words that are all written.
void write_fragment(Warp& warp, RowIndex row, const Row& words, bool transposed) {
  warp.shadow.clear(row, kAllLanes);
  if (!transposed) return assign(warp[row], words, kAllLanes);
  const auto elements = std::bit_cast<std::array<std::array<u16, 8>, 8>>(words);
  std::array<std::array<u16, 8>, 8> turned;
  for (std::size_t line = 0; line < 8; ++line) {
    for (std::size_t place = 0; place < 8; ++place) turned[line][place] = elements[place][line];
  }
  warp[row] = std::bit_cast<Row>(turned);
}

// Lanes 8m to 8m + 7 give the addresses of the rows of matrix m. `mode` is 1 for .trans.
void load_matrices(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_whole_warp(instruction, warp, lanes);
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  const Mask givers = kAllLanes >> (kLanes - 8 * instruction.output_count);
  monitor.unwritten.steers(site, warp.shadow.lanes(instruction.in[1]) & givers,
                           warp.shadow.source(instruction.in[1]), "an address");
  std::array<Row, 4> values;
  std::optional<std::array<PerLane<Word>, 4>> shadows;  // only once something is unwritten
  Access access = access_of(Access::Kind::load, 16 | kWarpWide << kSemanticsShift);
  const auto read = [&] {
    monitor.accessed(site, access);
    for (const unsigned lane : Lanes{access.lanes})
      std::memcpy(&values[lane / 8][std::size_t{lane} % 8 * 4], access.data(lane), 16);
    for (const unsigned lane : Lanes{lanes_not_written(access)}) {
      if (!shadows) shadows.emplace();
      for (unsigned start = 0; start < 16; start += 4) {
        (*shadows)[lane / 8][lane % 8 * 4 + start / 4] =
            monitor.unwritten.inspect(site, access, lane, start, 4);
      }
    }
  };
  monitor.for_each_region(site, instruction.space, addresses_of(instruction, warp, 1), givers,
                          access, read);
  for (unsigned i = 0; i < instruction.output_count; ++i) {
    if (!shadows) {
      write_fragment(warp, instruction.out[i], values[i], instruction.mode != 0);
      continue;
    }
    for (unsigned lane = 0; lane < kLanes; ++lane) (*shadows)[i][lane].value = values[i][lane];
    write_fragment(warp, instruction.out[i], (*shadows)[i], instruction.mode != 0);
  }
}

// The registers follow the address among the inputs.
void store_matrices(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_whole_warp(instruction, warp, lanes);
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  const std::span<const RowIndex> rows = instruction.inputs().subspan(3);
  const Mask givers = kAllLanes >> (kLanes - 8 * rows.size());
  monitor.unwritten.steers(site, warp.shadow.lanes(instruction.in[1]) & givers,
                           warp.shadow.source(instruction.in[1]), "an address");
  Mask spoiled = 0;
  for (unsigned i = 0; i < rows.size(); ++i) {
    const RowIndex row = rows[i];
    PerLane<Word> words;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      words[lane] = {warp[row][lane], warp.shadow.bits(row, lane), warp.shadow.source(row)};
    write_fragment(warp, kScratchRow + i, words, instruction.mode != 0);
    if (warp.shadow.lanes(row) != 0) spoiled |= 0xffU << 8 * i;
  }
  Access access = access_of(Access::Kind::store, 16 | kWarpWide << kSemanticsShift);
  monitor.for_each_region(
      site, instruction.space, addresses_of(instruction, warp, 1), givers, access, [&] {
        for (const unsigned lane : Lanes{access.lanes}) {
          const u32* const line = &warp[kScratchRow + lane / 8][std::size_t{lane} % 8 * 4];
          access.changed |= Mask{std::memcmp(access.data(lane), line, 16) != 0} << lane;
          std::memcpy(access.data(lane), line, 16);
        }
        monitor.stored(site, access, {});
        for (const unsigned lane : Lanes{access.lanes & spoiled}) {
          const RowIndex row = kScratchRow + lane / 8;
          for (unsigned word = 0; word < 4; ++word)
            monitor.unwritten.mark(
                site, access, lane, 4 * word, 4,
                {0, warp.shadow.bits(row, lane % 8 * 4 + word), warp.shadow.source(row)});
        }
      });
}

void move_matrix(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_whole_warp(instruction, warp, lanes);
  const RowIndex row = instruction.in[1];
  PerLane<Word> words;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    words[lane] = {warp[row][lane], warp.shadow.bits(row, lane), warp.shadow.source(row)};
  }
  write_fragment(warp, instruction.out[0], words, true);
}

void decode_matrix_transfer(Form& form) {
  const bool stores = form.opcode() == "stmatrix";
  form.require_one({"m8n8"});
  const unsigned count = 1U << form.require_one({"x1", "x2", "x4"});
  const bool transposed = form.take("trans");
  form.take_type({Type::b16});
  const Location address = form.address(stores ? 0 : 1, form.take_space());
  std::vector<Value> registers;
  for (const ptx::Operand& part : fragment(form, stores ? 1 : 0, count))
    registers.push_back(stores ? form.read(part, Type::b32) : form.target(part, Type::b32));
  Instruction& instruction = emit_aligned(form, stores ? store_matrices : load_matrices);
  instruction.space = address.space;
  instruction.offset = address.offset;
  instruction.mode = transposed;
  add_input(instruction, address.base);
  for (const Value value : registers) (stores ? add_input : add_output)(instruction, value);
}

void decode_movmatrix(Form& form) {
  if (!form.take("m8n8") || !form.take("trans")) form.unsupported();
  form.take_type({Type::b16});
  const Value source = form.read(1, Type::b32);
  Instruction& instruction = emit_aligned(form, move_matrix);
  add_input(instruction, source);
  add_output(instruction, form.target(form.operand(0), Type::b32));
}

}  // namespace

void require_whole_warp(const Instruction& instruction, Warp& warp, Mask lanes) {
  if (lanes == kAllLanes) return;
  warp.launch->monitor.findings.stop(Fault::divergent_barrier,
                                     "a matrix instruction is run by only part of a warp",
                                     {instruction, warp}, first_lane(lanes));
}

void take_aligned(Form& form) {
  if (!form.take("sync") || !form.take("aligned") || form.modifiers_left() != 0) form.unsupported();
}

Instruction& emit_aligned(Form& form, Handler handler) {
  take_aligned(form);
  return emit_collective(form, handler, form.constant(kAllLanes));
}

std::vector<ptx::Operand> fragment(Form& form, std::size_t operand, std::size_t registers) {
  std::vector<ptx::Operand> parts = form.parts(operand);
  if (parts.size() != registers)
    form.malformed("has a fragment with the wrong number of registers");
  return parts;
}

Opcodes matrix_opcodes() {
  return {{"ldmatrix", decode_matrix_transfer},
          {"stmatrix", decode_matrix_transfer},
          {"movmatrix", decode_movmatrix}};
}

}  // namespace kassay::emulator
