// Shuffles, votes and reductions across a warp. Each lane first puts what it offers in the exchange
// rows, since the members may come from different instructions.
#include "isa/collectives.hpp"

#include <algorithm>

#include "check/monitor.hpp"
#include "isa/interpreter.hpp"

namespace kassay::emulator {
namespace {

enum class Shuffle : u8 { up, down, butterfly, index };

struct Partner {
  u32 lane;
  bool is_in_range;
};

template <Shuffle Kind>
Partner partner_of(u32 lane, u32 steps, u32 limits) {
  const u32 step = steps & 31;
  const u32 segment = limits >> 8 & 31;
  const auto bound = static_cast<s32>((lane & segment) | (limits & 31 & ~segment));
  auto source = static_cast<s32>((lane & segment) | (step & ~segment));
  if (Kind == Shuffle::up) source = static_cast<s32>(lane - step);
  if (Kind == Shuffle::down) source = static_cast<s32>(lane + step);
  if (Kind == Shuffle::butterfly) source = static_cast<s32>(lane ^ step);
  const bool valid = Kind == Shuffle::up ? source >= bound : source <= bound;
  return {valid ? source : lane, valid};
}

// A shuffle's predicate is a step of its own, since it does not depend on what the lanes offer.
template <Shuffle Kind>
void test_range(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Row& steps = warp[instruction.in[0]];
  const Row& limits = warp[instruction.in[1]];
  Row in_range;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    in_range[lane] = partner_of<Kind>(lane, steps[lane], limits[lane]).is_in_range ? ~0U : 0;
  assign(warp[instruction.out[0]], in_range, lanes);
}

template <Shuffle Kind>
void shuffle(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Row& members = warp[instruction.in[0]];
  const Row& steps = warp[instruction.in[1]];
  const Row& limits = warp[instruction.in[2]];
  const Row& offered = warp[kExchangeRow];
  Row sources;
  u32 doubtful = 0;  // bit 0: some lane reads one that is absent or offers unwritten data
  const Mask sound = warp.live & ~warp.shadow.lanes(kExchangeRow);
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    sources[lane] = partner_of<Kind>(lane, steps[lane], limits[lane]).lane;
    doubtful |= lanes >> lane & ~((members[lane] & sound) >> sources[lane]);
  }
  Row values;
  for (unsigned lane = 0; lane < kLanes; ++lane) values[lane] = offered[sources[lane]];

  RegisterShadow& shadow = warp.shadow;
  const Mask lost = (shadow.lanes(instruction.in[1]) | shadow.lanes(instruction.in[2])) & lanes;
  shadow.clear(instruction.out[0], lanes);
  for (const unsigned lane : Lanes{(doubtful & 1) != 0 ? lanes : 0}) {
    if (has_lane(members[lane] & warp.live, sources[lane]) || sources[lane] == lane) {
      shadow.set(instruction.out[0], lane, shadow.bits(kExchangeRow, sources[lane]),
                 shadow.source(kExchangeRow));
    } else {
      shadow.spoil(instruction.out[0], lane_bit(lane),
                   warp.launch->monitor.unwritten.absent_lane({instruction, warp}));
    }
  }
  shadow.spoil(instruction.out[0], lost, shadow.source(instruction.in[1]));
  assign(warp[instruction.out[0]], values, lanes);
}

struct Outcome {
  u32 value;
  bool predicate = false;
};
// What `lane` gets, given its members.
using Combine = Outcome (*)(const Warp&, Mask members, unsigned lane);

template <Combine With, bool SameForAll = true>
void combine(const Instruction& instruction, Warp& warp, Mask lanes) {
  RegisterShadow& shadow = warp.shadow;
  const Mask spoiled =
      shadow.lanes(kExchangeRow) | (instruction.mode != 0 ? shadow.lanes(kExchangeRow + 1) : 0);
  for (Mask rest = lanes; rest != 0;) {
    const unsigned lane = first_lane(rest);
    const Mask members = warp[instruction.in[0]][lane] & warp.live;
    const Mask group = lane_bit(lane) | (SameForAll ? members & rest : 0);
    const Outcome outcome = With(warp, members, lane);
    const std::array<u32, 2> results{outcome.value, outcome.predicate ? ~0U : 0};
    for (unsigned i = 0; i < instruction.output_count; ++i) {
      assign(warp[instruction.out[i]], results[i], group);
      shadow.clear(instruction.out[i], group);
      for (const unsigned reader : Lanes{(spoiled & members) != 0 ? group : 0}) {
        // A ballot keeps each lane's vote apart, so the votes of the others can still be used.
        const bool by_lane = instruction.offset != 0;
        shadow.set(instruction.out[i], reader, by_lane ? spoiled & members : ~0U,
                   shadow.source(kExchangeRow));
      }
    }
    rest &= ~group;
  }
}

Mask votes(const Warp& warp, Mask members) { return true_lanes(warp[kExchangeRow]) & members; }
Outcome truth(bool holds) { return {holds ? ~0U : 0}; }

Outcome vote_all(const Warp& warp, Mask members, unsigned) {
  return truth(votes(warp, members) == members);
}
Outcome vote_any(const Warp& warp, Mask members, unsigned) {
  return truth(votes(warp, members) != 0);
}
Outcome vote_uniform(const Warp& warp, Mask members, unsigned) {
  return truth(votes(warp, members) == 0 || votes(warp, members) == members);
}
Outcome ballot(const Warp& warp, Mask members, unsigned) { return {votes(warp, members)}; }

Outcome match_any(const Warp& warp, Mask members, unsigned lane) {
  Mask same = 0;
  for (const unsigned other : Lanes{members}) {
    same |= Mask{warp.wide(kExchangeRow, kExchangeRow + 1, other) ==
                 warp.wide(kExchangeRow, kExchangeRow + 1, lane)}
            << other;
  }
  return {same};
}
Outcome match_all(const Warp& warp, Mask members, unsigned lane) {
  const bool all = match_any(warp, members, lane).value == members;
  return {all ? members : 0, all};
}

template <u32 (*Fold)(u32, u32)>
Outcome reduce(const Warp& warp, Mask members, unsigned lane) {
  u32 total = warp[kExchangeRow][lane];
  for (const unsigned other : Lanes{members & ~lane_bit(lane)})
    total = Fold(total, warp[kExchangeRow][other]);
  return {total};
}
template <class T>
u32 least(u32 a, u32 b) {
  return std::min<T>(a, b);
}
template <class T>
u32 greatest(u32 a, u32 b) {
  return std::max<T>(a, b);
}

void elect(const Instruction& instruction, Warp& warp, Mask lanes) {
  for (const unsigned lane : Lanes{lanes}) {
    const unsigned leader = first_lane(warp[instruction.in[0]][lane] & warp.live);
    warp[instruction.out[0]][lane] = leader;
    warp[instruction.out[1]][lane] = lane == leader ? ~0U : 0;
  }
  for (const RowIndex row : instruction.outputs()) warp.shadow.clear(row, lanes);
}

void active_lanes(const Instruction& instruction, Warp& warp, Mask lanes) {
  assign(warp[instruction.out[0]], lanes, lanes);
}

// The forms without .sync, of old PTX, are for whichever lanes are active.
Value take_members(Form& form, std::size_t operand) {
  if (form.take("sync")) return form.read(operand, Type::b32);
  return form.apply({active_lanes, false}, {});
}

void offer(Form& form, Value value) {
  form.copy({{kExchangeRow, kExchangeRow + 1, value.wide}}, {value});
}

// Adds `d` or `d|p`.
void add_results(Form& form, Instruction& instruction, Type type) {
  const std::vector<ptx::Operand> results = form.parts(0);
  add_output(instruction, form.target(results[0], type));
  if (results.size() > 1) add_output(instruction, form.target(results[1], Type::pred));
}

void decode_shfl(Form& form) {
  constexpr std::array kHandlers{shuffle<Shuffle::up>, shuffle<Shuffle::down>,
                                 shuffle<Shuffle::butterfly>, shuffle<Shuffle::index>};
  constexpr std::array kTests{test_range<Shuffle::up>, test_range<Shuffle::down>,
                              test_range<Shuffle::butterfly>, test_range<Shuffle::index>};
  const unsigned kind = form.require_one({"up", "down", "bfly", "idx"});
  const Type type = form.take_type({Type::b32});
  const Value step = form.read(2, type);
  const Value limits = form.read(3, type);
  const std::vector<ptx::Operand> results = form.parts(0);
  std::optional<Value> in_range;
  if (results.size() > 1) in_range = form.apply({kTests[kind], false}, {step, limits});
  offer(form, form.read(1, type));
  Instruction& instruction = emit_collective(form, kHandlers[kind], take_members(form, 4));
  add_input(instruction, step);
  add_input(instruction, limits);
  add_output(instruction, form.target(results[0], type));
  if (in_range) form.copy({form.target(results[1], Type::pred)}, {*in_range});
}

void decode_vote(Form& form) {
  constexpr std::array kHandlers{combine<vote_all>, combine<vote_any>, combine<vote_uniform>,
                                 combine<ballot>};
  const unsigned kind = form.require_one({"all", "any", "uni", "ballot"});
  const Type type = form.take_type({kind == 3 ? Type::b32 : Type::pred});
  offer(form, form.read(1, Type::pred));
  Instruction& instruction = emit_collective(form, kHandlers[kind], take_members(form, 2));
  instruction.offset = kind == 3;
  add_results(form, instruction, type);
}

void decode_match(Form& form) {
  const Handler handler =
      form.require_one({"any", "all"}) == 0 ? combine<match_any, false> : combine<match_all>;
  offer(form, form.read(1, form.take_type({Type::b32, Type::b64})).widened());
  Instruction& instruction = emit_collective(form, handler, take_members(form, 2));
  instruction.mode = 1;  // both exchange rows
  add_results(form, instruction, Type::b32);
}

void decode_redux(Form& form) {
  const Type type = form.take_type({Type::b32, Type::u32, Type::s32});
  const std::array handlers{
      combine<reduce<sum>>,
      combine<reduce<both>>,
      combine<reduce<either>>,
      combine<reduce<differ>>,
      is_signed(type) ? combine<reduce<least<s32>>> : combine<reduce<least<u32>>>,
      is_signed(type) ? combine<reduce<greatest<s32>>> : combine<reduce<greatest<u32>>>};
  const Handler handler = handlers[form.require_one({"add", "and", "or", "xor", "min", "max"})];
  offer(form, form.read(1, type));
  add_results(form, emit_collective(form, handler, take_members(form, 2)), type);
}

void decode_elect(Form& form) {
  form.require_one({"sync"});
  if (form.parts(0).size() != 2) form.malformed("needs a lane and a predicate, as in _|p");
  add_results(form, emit_collective(form, elect, form.read(1, Type::b32)), Type::b32);
}

void decode_activemask(Form& form) {
  const Type type = form.take_type({Type::b32});
  form.result(type, form.apply({active_lanes, false}, {}));
}

}  // namespace

Instruction& emit_collective(Form& form, Handler handler, Value members) {
  Instruction& instruction = form.emit(gather, Flow::lanes, {}, {members});
  instruction.inner = handler;
  return instruction;
}

Opcodes collective_opcodes() {
  return {{"shfl", decode_shfl},   {"vote", decode_vote},   {"match", decode_match},
          {"redux", decode_redux}, {"elect", decode_elect}, {"activemask", decode_activemask}};
}

}  // namespace kassay::emulator
