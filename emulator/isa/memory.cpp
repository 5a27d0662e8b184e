// Loads and stores.
#include "isa/memory.hpp"

#include <cstring>

#include "isa/bulk_copies.hpp"
#include "isa/passes.hpp"
#include "machine/dataflow.hpp"

namespace kassay::emulator {
namespace {

// Moves data between rows and memory. Each of a lane's `Count` pieces has a row of its own.
template <class Piece, unsigned Count>
struct Mover {
  static constexpr std::size_t kSize = sizeof(Piece) * Count;
  using Rows = std::array<Row, Count>;
  using Packed = std::array<u8, kLanes * kSize>;  // lane after lane

  static Rows unpack(const u8* packed) {
    Rows rows;
#ifdef __AVX2__
    // GCC would copy these 16 bytes at a time, and the next 32-byte load would have to wait.
    if constexpr (sizeof(Piece) == 4 && Count == 1) {
      for (std::size_t eight = 0; eight < kLanes / 8; ++eight) {
        reinterpret_cast<__m256i*>(rows[0].data())[eight] =
            _mm256_loadu_si256(reinterpret_cast<const __m256i*>(packed) + eight);
      }
      return rows;
    }
#endif
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < Count; ++i) {
        Piece piece;
        std::memcpy(&piece, packed + lane * kSize + i * sizeof piece, sizeof piece);
        rows[i][lane] = piece;
      }
    }
    return rows;
  }

  static Packed pack(const Warp& warp, const RowIndex* rows) {
    Packed packed;
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < Count; ++i) {
        const auto piece = static_cast<Piece>(warp[rows[i]][lane]);
        std::memcpy(&packed[lane * kSize + i * sizeof piece], &piece, sizeof piece);
      }
    }
    return packed;
  }

  static Rows read(const Access& access) {
    const u8* const start = access.region->data.get() + access.span.start;
    if (access.dense) return unpack(start);
    alignas(Row) Packed packed;
    if (access.span.size() == kSize) {
      for (std::size_t lane = 0; lane < kLanes; ++lane)
        std::memcpy(&packed[lane * kSize], start, kSize);
    } else {
#pragma GCC unroll 8
      for (std::size_t lane = 0; lane < kLanes; ++lane) {
        std::memcpy(&packed[lane * kSize], start + access.distances[lane], kSize);
      }
    }
    return unpack(packed.data());
  }

  // Returns the lanes that changed memory. Of lanes that store the same value, only the first does.
  static Mask write(const Access& access, const Packed& packed) {
    u8* const start = access.region->data.get() + access.span.start;
    if (access.dense) {
      const Rows before = unpack(start);
      const Rows after = unpack(packed.data());
      Row differs{};
      for (unsigned i = 0; i < Count; ++i) {
        for (unsigned lane = 0; lane < kLanes; ++lane)
          differs[lane] |= before[i][lane] != after[i][lane] ? ~0U : 0;
      }
      std::memcpy(start, packed.data(), packed.size());
      return true_lanes(differs);
    }
    Mask changed = 0;
    for (const unsigned lane : Lanes{access.lanes}) {
      u8* const target = start + access.distances[lane];
      changed |= Mask{std::memcmp(target, &packed[lane * kSize], kSize) != 0} << lane;
      std::memcpy(target, &packed[lane * kSize], kSize);
    }
    return changed;
  }
};

template <class Piece, unsigned Count>
void load(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  Access access = access_of(Access::Kind::load, instruction.mode);
  const Addresses addresses = addresses_of(instruction, warp);
  monitor.for_each_region(site, instruction.space, addresses, lanes, access, [&] {
    const auto rows = Mover<Piece, Count>::read(access);
    for (unsigned i = 0; i < Count; ++i) assign(warp[instruction.out[i]], rows[i], access.lanes);
    monitor.loaded(site, access, {instruction.outputs(), sizeof(Piece)});
  });
  if ((instruction.mode & kPolls) == 0) return;
  warp.poll();
  if (instruction.is_tested && access.region != nullptr && access.region->space == Space::global)
    warp.look_outside();
}

template <class Piece, unsigned Count>
void store(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  Access access = access_of(Access::Kind::store, instruction.mode);
  const Addresses addresses = addresses_of(instruction, warp);
  const auto packed = Mover<Piece, Count>::pack(warp, &instruction.in[2]);
  monitor.for_each_region(site, instruction.space, addresses, lanes, access, [&] {
    access.changed = Mover<Piece, Count>::write(access, packed);
    monitor.stored(site, access, {instruction.inputs().subspan(2), sizeof(Piece)});
  });
}

// The decoder has checked the bounds.
template <unsigned Count>
void load_parameter(const Instruction& instruction, Warp& warp, Mask lanes) {
  std::array<u32, Count> words;
  std::memcpy(words.data(), &warp.launch->parameters.data[instruction.offset], sizeof words);
  for (unsigned i = 0; i < Count; ++i) assign(warp[instruction.out[i]], words[i], lanes);
}

struct Handlers {
  Handler load;
  Handler store;
};
template <class Piece>
constexpr std::array<Handlers, 3> kHandlers{{{load<Piece, 1>, store<Piece, 1>},
                                             {load<Piece, 2>, store<Piece, 2>},
                                             {load<Piece, 4>, store<Piece, 4>}}};

// What ld and st have in common.
struct Transfer {
  Transfer(Form& form, std::size_t data_operand) {
    Semantics semantics = take_ordering(form);
    const bool is_load = data_operand == 0;
    if (is_load && semantics != 0)
      mode = kPolls | ((semantics & kVolatile) == 0 ? kReadsAtomically : 0);
    if (is_load && form.take("nc")) {
      semantics = kNonCoherent;
    } else if (is_load && form.take_one({"cg", "cv"})) {
      semantics |= kStrong;
    }
    const std::optional<unsigned> vector = form.take_one({"v2", "v4"});
    const bool is_b128 = !vector && form.take("b128");
    const unsigned count = vector ? 2U << *vector : is_b128 ? 2 : 1;
    const Space space = form.take_space();
    const bool has_policy = take_cache_hints(form);
    type = is_b128 ? Type::b64 : form.take_type();
    const unsigned size = count * size_of(type);
    if (size > 16 || type == Type::pred || form.modifiers_left() != 0) form.unsupported();
    if (has_policy) form.read(2, Type::b64);
    address = form.address(1 - data_operand, space);
    elements = form.parts(data_operand);
    if (elements.size() != count)
      form.malformed("needs as many registers as its vector has elements");
    mode |= size | semantics << kSemanticsShift;
    const unsigned piece = std::min(size_of(type), 4U);
    handlers =
        std::array{kHandlers<u8>, kHandlers<u16>, kHandlers<u32>}[piece / 2][size / piece / 2];
  }

  Type type;
  Location address;
  std::vector<ptx::Operand> elements;
  u32 mode = 0;
  Handlers handlers;
};

bool is_whole_parameter(const Transfer& transfer, const ptx::Operand& written) {
  const u64 size = transfer.mode & kSizeBits;
  const Location& address = transfer.address;
  return address.space == Space::parameter && size_of(transfer.type) >= 4 && size <= address.size &&
         written.literal.bits <= address.size - size;
}

void decode_load(Form& form) {
  const Transfer transfer(form, 0);
  std::vector<Value> targets;
  targets.reserve(transfer.elements.size());
  for (const ptx::Operand& element : transfer.elements) {
    targets.push_back(form.target(element, transfer.type, Fit::wider));
  }
  Instruction& instruction =
      emit_access(form, transfer.handlers.load, transfer.address, transfer.mode);
  if (is_whole_parameter(transfer, form.operand(1))) {
    constexpr std::array kBySize{load_parameter<1>, load_parameter<2>, load_parameter<4>};
    instruction.execute = kBySize.at((transfer.mode & kSizeBits) / 8);
  }
  const unsigned size = size_of(transfer.type);
  for (const Value target : targets)
    add_output(instruction, size == 8 ? target : target.low_half());
  for (const Value target : targets) {
    if (size < 8 && (target.wide || (size < 4 && is_signed(transfer.type)))) {
      form.assign(target, form.extend(target, transfer.type, target.wide));
    }
  }
}

void decode_store(Form& form) {
  if (form.take("async")) return decode_async_store(form);
  const Transfer transfer(form, 1);
  std::vector<Value> values;
  values.reserve(transfer.elements.size());
  for (const ptx::Operand& element : transfer.elements) {
    values.push_back(form.read(element, transfer.type, Fit::wider));
  }
  Instruction& instruction =
      emit_access(form, transfer.handlers.store, transfer.address, transfer.mode);
  for (const Value value : values) add_input(instruction, value);
}

void decode_prefetch(Form& form) {
  const Space space = form.take_space();
  form.take_one({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
  form.address(0, space);
}

void decode_createpolicy(Form& form) {
  form.require_one({"fractional"});
  take_cache_hints(form);
  if (form.operand_count() > 1) form.operand(1);
  form.result(form.take_type({Type::b64}), {.wide = true});
}

}  // namespace

Semantics take_ordering(Form& form) {
  form.take("weak");
  constexpr std::array<Semantics, 4> kScopes{0, 0, kBlockScope, kClusterScope};
  const Semantics scope = kScopes[form.take_one({"gpu", "sys", "cta", "cluster"}).value_or(0)];
  constexpr std::array<Semantics, 5> kKinds{kVolatile, 0, kAcquires, kReleases,
                                            kAcquires | kReleases};
  const auto kind = form.take_one({"volatile", "relaxed", "acquire", "release", "acq_rel"});
  return scope | (kind ? kStrong | kKinds[*kind] : 0);
}

Semantics take_arrival_ordering(Form& form, Semantics scope) {
  if (const auto named = form.take_one({"cta", "cluster"}))
    scope = *named == 0 ? kBlockScope : kClusterScope;
  const bool is_relaxed = form.take_one({"relaxed", "release"}) == 0U;
  form.program.has_relaxed_arrivals = form.program.has_relaxed_arrivals || is_relaxed;
  return kStrong | scope | (is_relaxed ? 0 : kReleases);
}

void find_polling_loads(Program& program) {
  for (u32 pc = 0; pc < program.code.size(); ++pc) {
    Instruction& load = program.code[pc];
    if (load.flow == Flow::memory && load.input_count == 2 &&
        (load.mode & kStrong << kSemanticsShift) != 0 && decides_a_loop(program, pc)) {
      load.mode = (load.mode | kPolls) & ~(kVolatile << kSemanticsShift);
    }
  }
}

bool take_cache_hints(Form& form) {
  while (form.take_one({"ca", "cg", "cs", "lu", "wb", "wt", "L1::evict_normal",
                        "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
                        "L1::no_allocate", "L2::evict_normal", "L2::evict_unchanged",
                        "L2::evict_first", "L2::evict_last", "L2::64B", "L2::128B", "L2::256B"})) {
  }
  return form.take("L2::cache_hint");
}

Instruction& emit_access(Form& form, Handler handler, const Location& address, u32 mode) {
  Instruction& instruction = form.emit(handler, Flow::memory, {}, {address.base});
  instruction.space = address.space;
  instruction.offset = address.offset;
  instruction.mode = mode;
  return instruction;
}

Value emit_load_of_word(Form& form, const Location& address) {
  const Value word = form.symbols.temporary(false);
  add_output(emit_access(form, load<u32, 1>, address, 4), word);
  return word;
}

void emit_store(Form& form, const Location& address, u32 size, Value value) {
  add_input(emit_access(form,
                        size == 1   ? store<u8, 1>
                        : size == 4 ? store<u32, 1>
                                    : store<u32, 2>,
                        address, size),
            value);
}

Access locate_one(Site site, unsigned lane, Space space, u64 address, u32 size) {
  Addresses addresses{};
  addresses.set(lane, address);
  Access access = access_of(Access::Kind::load, size);
  locate(site.warp.launch->monitor.findings, site, space, addresses, lane_bit(lane), access);
  return access;
}

void require_written(Site site, Mask lanes, const char* what) {
  const RegisterShadow& shadow = site.warp.shadow;
  for (const RowIndex row : site.instruction.inputs().subspan(2))
    site.warp.launch->monitor.unwritten.steers(site, shadow.lanes(row) & lanes, shadow.source(row),
                                               what);
}

Opcodes memory_opcodes() {
  return {{"ld", decode_load},
          {"ldu", decode_load},
          {"st", decode_store},
          {"prefetch", decode_prefetch},
          {"prefetchu", decode_prefetch},
          {"createpolicy", decode_createpolicy}};
}

}  // namespace kassay::emulator
