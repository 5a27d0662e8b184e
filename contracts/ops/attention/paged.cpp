// Reference: reference/attention/gathered.hpp
// Kernels: cuda/attention/paged.cu, write_kv_cache.cu
// Check: kassay check paged_attention write_kv_cache
#include <numbers>
#include <unordered_set>

#include "contracts/ops/attention/gathered.hpp"
#include "contracts/ops/scaling.hpp"

namespace kassay::ops {
namespace {

using reference::CacheLayout;

CacheLayout layout_of(const Values<double>& v) {
  return {static_cast<CacheLayout::Kind>(v.integer("cache_layout")),
          v.integer("pages"),
          v.integer("page_size"),
          v.integer("kv_heads"),
          v.integer("head_size"),
          v.integer("key_pack")};
}

// None for the storage type.
std::optional<DType> cache_format_of(const Values<double>& v) {
  return std::to_array<std::optional<DType>>({{}, DType::e4m3, DType::e5m2})
      .at(v.integer("cache_format"));
}

reference::Paged paged_of(const Values<double>& v) {
  return {
      v["q"],          v["k_cache"],    v["v_cache"], v["block_table"],    v["lengths"],
      v["k_scale"](0), v["v_scale"](0), layout_of(v), scoring_of(v, true), v.integer("queries")};
}

double unit_of_lse(const Values<double>& v) {
  return v.integer("base2") != 0 ? std::numbers::ln2 : 1;
}

// Without tensor cores, kernels multiply a vector of 8 weights and values in the storage type, and
// add those up in it: four roundings. A scaled key or value may be stored too.
void paged_budget(Budget& b) {
  const reference::Paged op = paged_of(b.truth);
  MoreRoundings more;
  if (b.stores_steps()) more = {op.k_scale != 1 ? 1.0 : 0, op.v_scale != 1 ? 5.0 : 4};
  reference::Table lse = b.truth["lse"] * unit_of_lse(b.truth);
  bound_heads(b, op, reference::view(lse), more);
  b.bounds["lse"] /= unit_of_lse(b.truth);
}

template <class Visit>
void for_each_element_of(const CacheLayout& layout, Index slot, Visit visit) {
  for (Index head = 0; head < layout.kv_heads && slot >= 0; ++head) {
    for (Index c = 0; c < layout.head_size; ++c)
      visit(layout.key_at(slot, head, c), layout.value_at(slot, head, c));
  }
}

void poison_unused_slots(Values<double>& v) {
  reference::Paged op = paged_of(v);
  std::vector<bool> is_used(op.layout.pages * op.layout.page_size);
  for (Index item = 0; item < op.items(); ++item) {
    for (Index key = 0; key < op.length_of(item); ++key) {
      if (const Index slot = op.slot_of(item, key); slot >= 0) is_used[slot] = true;
    }
  }
  for (Index slot = 0; slot < std::ssize(is_used); ++slot) {
    for_each_element_of(op.layout, is_used[slot] ? -1 : slot, [&](Index key, Index value) {
      op.k_cache(key) = op.v_cache(value) = kNaN;
    });
  }
}

std::vector<double> shuffled(Size count, Random& random) {
  std::vector<double> order(count);
  for (Size index = 0; index < count; ++index) {
    order[index] = static_cast<double>(index);
    std::swap(order[index], order[random.between(0, index)]);
  }
  return order;
}

// Clears the values of all but a few slots, and says which those are.
std::vector<bool> thin_values(reference::Paged& op, Random& random) {
  std::vector<bool> stays(op.layout.pages * op.layout.page_size);
  for (Index item = 0; item < op.items(); ++item) {
    for (Index key = 0, keys = op.length_of(item); key < keys; ++key) {
      const Index slot = op.slot_of(item, key);
      if (slot >= 0 && !stays[slot])
        stays[slot] = keeps_value(key, keys, op.scoring.window, random);
    }
  }
  for (Index item = 0; item < op.items(); ++item) {
    for (Index key = 0; key < op.length_of(item); ++key) {
      const Index slot = op.slot_of(item, key);
      if (slot < 0 || stays[slot]) continue;
      for_each_element_of(op.layout, slot,
                          [&](Index /*key*/, Index value) { op.v_cache(value) = 0; });
    }
  }
  return stays;
}

void leave_few_keys(reference::Paged& op, Random& random) {
  const std::vector<bool> stays = thin_values(op, random);
  const double sunk = aim_queries(op.q, op.scoring.scale * op.k_scale);
  for (Index slot = 0; slot < std::ssize(stays); ++slot) {
    for (Index head = 0; head < op.layout.kv_heads; ++head)
      op.k_cache(op.layout.key_at(slot, head, 0)) = stays[slot] ? 0 : sunk;
  }
}

Sums sums_over_pages() {
  return {[](const Scope& settings) {
            if (Expression("max_pages * page_size").integer(settings) <= kLongContext)
              return std::vector<Sum>(1);
            return std::vector<Sum>{{.along = {"max_pages", "page_size"}}};
          },
          [](const Values<double>& v, Size /*counted*/) { return most_terms(paged_of(v)); }};
}

// Normal data gets pages of its own as far as they last; the other kinds pile up on a few.
// Sequences end on and beside the edges of pages, and some share their first page. In a long table,
// the first fills its row.
void arrange_pages(Values<double>& v, Data data, Random& random) {
  reference::Paged op = paged_of(v);
  sink_scores(v, "k_cache", data);
  sink_scores_within_f16(v, "k_cache", data);
  const Size page_size = op.layout.page_size;
  const std::vector<double> pages = shuffled(op.layout.pages, random);
  const bool spreads = data == Data::normal || data == Data::spikes;
  for (Index entry = 0; entry < op.table.size() && spreads; ++entry)
    op.table(entry) = pages[entry % pages.size()];
  const Size most = op.table.cols() * page_size;
  const bool is_drawn = v.integer("has_lengths") != 0;
  for (Index item = 0; item < op.items() && is_drawn; ++item) {
    if (random.chance(0.2)) op.table(item, 0) = op.table(0, 0);
    const Size edge = page_size * random.between(1, op.table.cols()) + random.between(-1, 1);
    if (random.chance(0.5)) op.lengths(item) = static_cast<double>(std::min(edge, most));
  }
  const bool is_long = most > 1024 && op.items() > 0;
  if (is_long && is_drawn) op.lengths(0) = static_cast<double>(most - random.between(0, page_size));
  if (data == Data::spikes) return leave_few_keys(op, random);
  if (!is_drawn) return;
  // One key among thousands must also weigh more than all that the others may lose to underflow.
  if (is_long && data == Data::normal) {
    if (v.may_reach(1024)) op.v_cache *= 1024;
  } else if (!thins_values(data, random)) {
    return;
  }
  thin_values(op, random);
}

// A row of the cache need not be a key, so every element counts as the largest.
void bound_paged_scores(Values<double>& v) {
  const double largest = v["k_cache"].size() > 0 ? v["k_cache"].abs().maxCoeff() : 0;
  halve_until_products_fit(v["q"], v.real("scale") * v["k_scale"](0) * largest *
                                       std::sqrt(static_cast<double>(v.integer("head_size"))));
}

OperandWords cache(const char* name, Operand::Role role, const char* split) {
  return OperandWords(name, role, "pages, page_size, kv_heads, head_size")
      .shaped_by("cache_layout", {"pages, kv_heads, page_size, head_size", split})
      .typed_by("cache_format");
}
OperandWords key_cache(Operand::Role role) {
  return cache("k_cache", role, "pages, kv_heads, head_size / key_pack, page_size, key_pack");
}
OperandWords value_cache(Operand::Role role) {
  return cache("v_cache", role, "pages, kv_heads, head_size, page_size");
}
Operand cache_scale(const char* name) {
  return in(name, "1").f32().scales().within(0x1p-40, 0x1p40).absent_means("1");
}

std::vector<Parameter> cache_parameters(std::initializer_list<Parameter> more) {
  std::vector<Parameter> all{type_choice("cache_format", {"storage", "e4m3", "e5m2"}),
                             choice("cache_layout", {"nhd", "hnd", "split_keys"}),
                             extent("key_pack", "8", {"4", "16", "1"})};
  all.insert(all.end(), more);
  return all;
}

const Dimension page_size{.name = "page_size", .least = 1, .tried_up_to = 33, .outer = true};
constexpr const char* kWholePacks =
    "key_pack >= 1 && (cache_layout != 2 || head_size % key_pack == 0)";
constexpr const char* kCacheWords =
    " A cache holds its values divided by its scale. Its layout is nhd or hnd, as in FlashInfer, "
    "or "
    "split_keys, as in vLLM's paged_attention_v1, where key_pack elements of the cache are 16 "
    "bytes.";

// Several items, heads and pages at once, also for a kernel with one size of page and of head.
std::vector<std::string> paged_cases() {
  std::vector<std::string> all{
      "batch=2 group=4 queries=1 max_pages=70 page_size=16 pages=150 head_size=128",
      "batch=2 group=2 queries=1 max_pages=130 page_size=8 pages=90 head_size=32 values=sparse",
      "batch=2 group=8 queries=3 max_pages=3 page_size=128 pages=7 head_size=64",
      "batch=2 queries=2 max_pages=2 page_size=256 pages=5 head_size=256",
      "batch=3 group=2 queries=1 max_pages=600 page_size=1 pages=900 head_size=64",
      "batch=1 queries=1 max_pages=256 page_size=16 pages=4 head_size=32 values=constant",
      "batch=64 kv_heads=16 queries=1 max_pages=20 page_size=64 pages=3 head_size=8 window=0",
      "batch=2 group=3 queries=40 max_pages=9 page_size=16 pages=20 head_size=32",
      // The contexts, windows and groups of real models.
      "batch=1 queries=1 max_pages=560 page_size=16 pages=560 head_size=8 window=0",
      "batch=1 queries=1 max_pages=560 page_size=16 pages=560 head_size=8 window=4096",
      "batch=1 queries=1 max_pages=4400 page_size=16 pages=1900 head_size=8 window=0",
      "batch=1 queries=1 max_pages=36 page_size=256 pages=36 head_size=8 window=0",
      "batch=2 queries=1 max_pages=70 page_size=16 pages=140 head_size=16 window=300",
      "batch=2 kv_heads=2 group=16 queries=1 max_pages=3 page_size=16 pages=7 head_size=32",
      "batch=1 kv_heads=2 group=71 queries=1 max_pages=3 page_size=16 pages=4 head_size=32"};
  for (const char* values : {"normal", "normal", "sparse", "large", "integers", "positive"}) {
    for (const char* rest : {"queries=1 window=0", "queries=1 window=21", "queries=3"}) {
      all.push_back(std::string("batch=4 kv_heads=2 group=2 max_pages=4 page_size=16 pages=19 "
                                "head_size=32 has_lengths=1 values=") +
                    values + " " + rest);
    }
  }
  return all;
}

constexpr const char* kOfSteps = "batch, queries, heads, head_size";

const Contract& paged_attention = declare({
    .name = "paged_attention",
    .family = "attention",
    .meaning =
        std::string(
            "Causal `attention` for the last `queries` tokens of each item, whose keys and values "
            "are already in the caches. Key t of an item is in slot t % page_size of the page "
            "block_table[item, t / page_size], and the item has lengths[item] keys. Items may "
            "share pages. Slots that no item has are ignored, even if they hold NaN. A page out of "
            "range holds zeros. With `base2`, lse is to base 2.") +
        kCacheWords,
    .dimensions =
        {{.name = "batch", .costly = true, .outer = true},
         kv_heads_dimension(),
         group_dimension(),
         {.name = "queries", .least = 1, .tried_up_to = 33, .costly = true, .outer = true},
         head_size_dimension(),
         page_size,
         {.name = "max_pages", .least = 1, .tried_up_to = 40},
         {.name = "pages", .least = 1, .outer = true, .mostly_above = "max_pages"}},
    .operands = {in("q", kOfSteps), key_cache(Operand::Role::input),
                 value_cache(Operand::Role::input),
                 in("block_table", "batch, max_pages").signed_indices("pages"),
                 in("lengths", "batch")
                     .lengths("max_pages * page_size")
                     .absent_means("max_pages * page_size"),
                 cache_scale("k_scale"), cache_scale("v_scale"), out("y", kOfSteps),
                 out("lse", "batch, queries, heads").f32().optional()},
    .parameters = cache_parameters({derived("heads", "kv_heads * group"),
                                    presence_of("has_lengths", {"lengths"}), score_scale(),
                                    window("max_pages * page_size"), softcap(), flag("base2")}),
    .needs = {"head_size <= 256", kWholePacks, "queries <= max_pages * page_size"},
    .domain = Assumption{"bounded_scores", "scale |q| max |k| sqrt(head_size) is at most 10^4.",
                         bound_paged_scores},
    .arrange = arrange_pages,
    .independent = {{"batch"}, {"kv_heads"}},
    .reference =
        [](Values<double>& v) {
          attend(paged_of(v), v["y"], v["lse"]);
          v["lse"] /= unit_of_lse(v);
        },
    .budget = {"That of `attention`. A scaled key or value may be stored, and so may the products "
               "of weights and values, and sums of 8 of those.",
               paged_budget},
    .poison_ignored = poison_unused_slots,
    .assumptions = {{"live_rows", "every length is at least `queries`",
                     [](Values<double>& v) {
                       v["lengths"] = v["lengths"].max(v.integer("queries"));
                     }}},
    .chain = "max(head_size, 64) + 64 + max_pages * page_size / 64",
    .sums = sums_over_pages(),
    .flops = "4 * batch * heads * queries * max_pages * page_size * head_size",
    .workloads = {"batch=32 kv_heads=8 group=4 queries=1 head_size=128 page_size=16 max_pages=128 "
                  "pages=4096",
                  "batch=1 kv_heads=8 group=4 queries=1 head_size=128 page_size=16 max_pages=4096 "
                  "pages=4096"},
    .required_cases = paged_cases(),
});

void write_cache(Values<double>& v) {
  const std::optional<DType> format = cache_format_of(v);
  for (const std::string name : {"k", "v"}) {
    const auto fresh = v[name];
    auto cache = v[name + "_cache"];
    const double scale = v[name + "_scale"](0);
    for_each_new_element(v["slots"], layout_of(v), [&](Index key, Index value, Index index) {
      const double quotient = fresh(index) / scale;
      cache(name == "k" ? key : value) = format ? saturated(*format, quotient) : quotient;
    });
  }
}

void write_cache_budget(Budget& b) {
  const QuotientError error(b);
  const std::optional<DType> format = cache_format_of(b.truth);
  for (const std::string name : {"k", "v"}) {
    const std::string output = name + "_cache";
    const auto fresh = b.truth[name];
    const auto wanted = b.truth[output];
    auto bounds = b.bounds[output];
    const double scale = b.truth[name + "_scale"](0);
    // Then the bounds below are 0, or say how far apart two sound roundings are.
    if (format || error(1, scale) == 0) b.bit_exact(output);
    for_each_new_element(
        b.truth["slots"], layout_of(b.truth), [&](Index key, Index value, Index index) {
          const Index place = name == "k" ? key : value;
          const double quotient = fresh(index) / scale;
          const double slack = error(quotient, scale);
          const auto moved = [&](double by) {
            return std::abs(saturated(*format, quotient + by) - wanted(place));
          };
          bounds(place) =
              format ? std::max(moved(slack), moved(-slack)) : slack + (slack > 0 ? b.tiny : 0);
        });
  }
}

// Runs of slots, as a prefill has, or slots anywhere, as decoding has. Integer data has ties.
void arrange_slots(Values<double>& v, Data data, Random& random) {
  auto slots = v["slots"];
  const Size count = v.integer("pages") * v.integer("page_size");
  const std::vector<double> order = shuffled(count, random);
  const bool in_runs = random.chance(0.3);
  for (Index token = 0; token < slots.size() && data == Data::normal; ++token) {
    const double slot =
        in_runs ? std::fmod(order[0] + static_cast<double>(token), static_cast<double>(count))
                : order[token % count];
    slots(token) = token % 64 == 2 ? -1 : slot;
  }
  if (slots.size() > 1) slots(0) = static_cast<double>(count - 1);
  const std::optional<DType> format = cache_format_of(v);
  if (!format || data != Data::integers) return;
  for (const std::string name : {"k", "v"}) {
    const double scale = v[name + "_scale"](0);
    for (double& value : v.tensor(name).values)
      value = std::clamp(draw_tie(*format, random) * scale, -1e4, 1e4);
  }
}

void skip_repeated_slots(Values<double>& v) {
  std::unordered_set<double> seen;
  for (double& slot : v.tensor("slots").values) slot = seen.insert(slot).second ? slot : -1;
}

constexpr const char* kNewElements = "tokens * kv_heads * head_size";

const Contract& write_kv_cache = declare({
    .name = "write_kv_cache",
    .family = "attention",
    .meaning =
        std::string("Writes each token's keys and values to slot slots[t] % page_size of the "
                    "page slots[t] / page_size, rounded to nearest and, for fp8, saturating. "
                    "A slot of -1, or out of range, is skipped.") +
        kCacheWords,
    .dimensions = {{.name = "tokens", .costly = true},
                   {.name = "kv_heads", .tried_up_to = 33, .outer = true},
                   {.name = "head_size", .least = 1, .tried_up_to = 576},
                   page_size,
                   {.name = "pages", .least = 1, .outer = true}},
    .operands = {in("k", "tokens, kv_heads, head_size"), in("v", "tokens, kv_heads, head_size"),
                 in("slots", "tokens").indices_or_none("pages * page_size"), cache_scale("k_scale"),
                 cache_scale("v_scale"), key_cache(Operand::Role::updated).traffic(kNewElements),
                 value_cache(Operand::Role::updated).traffic(kNewElements)},
    .parameters = cache_parameters({}),
    .needs = {kWholePacks},
    .domain =
        Assumption{"distinct_slots", "No two tokens have the same slot.", skip_repeated_slots},
    .arrange = arrange_slots,
    .independent = {{"kv_heads"}},
    .reference = write_cache,
    .budget = {"Bit-exact where the scale is a power of two. Otherwise, the rounding of a number "
               "within 12u of the quotient, which may be stored.",
               write_cache_budget},
    .workloads = {"tokens=32768 kv_heads=8 head_size=128 page_size=16 pages=2048"},
    .required_cases = {"tokens=70 kv_heads=8 head_size=128 page_size=16 pages=9",
                       "tokens=40 kv_heads=3 head_size=64 page_size=16 pages=5 values=integers",
                       "tokens=40 kv_heads=2 head_size=64 page_size=8 pages=9 values=large",
                       "tokens=300 kv_heads=2 head_size=80 page_size=128 pages=3",
                       "tokens=40 kv_heads=1 head_size=2 page_size=16 pages=8200"},
});

}  // namespace
}  // namespace kassay::ops
