// Walks the bodies of a kernel and its callees, and hands each instruction to its family.
#include "isa/decoder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "isa/calls.hpp"
#include "isa/passes.hpp"
#include "machine/limits.hpp"
#include "ptx/error.hpp"
#include "ptx/names.hpp"

namespace kassay::emulator {
namespace {

void decode_operation(Form& form) {
  struct Decoders {
    void (*general)(Form&) = nullptr;
    void (*floating)(Form&) = nullptr;
  };
  static const auto table = [] {
    std::unordered_map<std::string_view, Decoders> decoders;
    for (const auto family :
         {integer_opcodes,    approximate_opcodes, bit_opcodes,      comparison_opcodes,
          conversion_opcodes, move_opcodes,        memory_opcodes,   atomic_opcodes,
          async_copy_opcodes, collective_opcodes,  matrix_opcodes,   tensor_core_opcodes,
          wmma_opcodes,       video_opcodes,       mbarrier_opcodes, fence_opcodes,
          cluster_opcodes,    tensor_map_opcodes,  wgmma_opcodes,    control_opcodes,
          call_opcodes}) {
      for (const Opcode& opcode : family()) decoders[opcode.name].general = opcode.decode;
    }
    for (const Opcode& opcode : float_opcodes()) decoders[opcode.name].floating = opcode.decode;
    return decoders;
  }();
  const auto found = table.find(form.opcode());
  if (found == table.end()) form.unsupported();
  const auto [general, floating] = found->second;
  if (floating != nullptr && (decode_float_pair(form) || decode_integer_pair(form)))
    return form.finish();
  const bool is_floating =
      floating != nullptr && (general == nullptr || is_float(form.peek_type()));
  (is_floating ? floating : general)(form);
  form.finish();
}

// Where a kernel changes its count of registers, ptxas gives it all that its directives allow.
u32 registers_at_entry(const ptx::Function& kernel, const Gpu& gpu) {
  const std::vector<u64>& required = kernel.required_threads;
  const u64 threads =
      required.empty() ? kernel.max_threads : required[0] * required[1] * required[2];
  if (kernel.max_registers != 0 || threads == 0) return kernel.max_registers;
  return gpu.registers_per_multiprocessor / round_up(threads, kLanes) /
         std::max<u64>(kernel.min_blocks, 1) / 8 * 8;
}

class Decoder final : KernelContext {
 public:
  Decoder(Linker& linker, DecodeOptions options)
      : linker_(linker), options_(options), symbols_(program_, linker) {}

  Program decode(const ptx::Function& kernel) && {
    program_.symbol = kernel.name;
    program_.name = ptx::readable_name(kernel.name);
    program_.files = linker_.module().files;
    program_.registers_at_entry = registers_at_entry(kernel, linker_.gpu());
    queue_.push_back(&kernel);
    for (; current_ < queue_.size(); ++current_) decode_function(*queue_[current_]);
    // Nothing runs this one. It is where counting stops after the last instruction.
    program_.code.push_back({.ordinal = ordinal_});
    program_.origins.emplace_back();
    symbols_.finish();

    for (Instruction& instruction : program_.code) {
      if (instruction.role == Role::branch) instruction.offset = labels_[instruction.offset];
    }
    for (std::vector<u32>& table : program_.jump_tables) {
      for (u32& target : table) target = labels_[target];
    }
    for (const Callee& function : program_.functions) program_.local_bytes += function.frame_size;
    if (may_recurse_ && program_.local_bytes != 0) program_.local_bytes += kRecursionStackBytes;
    program_.local_bytes = std::min(program_.local_bytes, kMaxLocalBytes);

    tell_flags_from_data(program_);
    find_tests_of_swaps(program_);
    find_swaps_within_words(program_);
    fuse_products(program_);
    find_polling_loads(program_);
    share_rows(program_);
    find_unwritten_rows(program_);
    return std::move(program_);
  }

 private:
  struct LabelEntry {
    u32 id = 0;
    const ptx::Label* label = nullptr;
  };
  using Labels = std::unordered_map<std::string_view, LabelEntry>;

  // A label may be used before it appears, so each scope's labels are gathered first.
  std::vector<Labels> gather_labels(const std::vector<ptx::Statement>& body) {
    std::vector<Labels> scopes(1);
    std::vector<std::size_t> open{0};
    for (const ptx::Statement& statement : body) {
      if (std::holds_alternative<ptx::OpenScope>(statement)) {
        open.push_back(scopes.size());
        scopes.emplace_back();
      } else if (std::holds_alternative<ptx::CloseScope>(statement)) {
        open.pop_back();
      } else if (const auto* label = std::get_if<ptx::Label>(&statement)) {
        const LabelEntry entry{static_cast<u32>(labels_.size()), label};
        if (!scopes[open.back()].try_emplace(label->name, entry).second) {
          throw PtxError(label->line, fmt::format("label '{}' is defined twice", label->name));
        }
        labels_.push_back(0);
      }
    }
    return scopes;
  }

  void emit(const ptx::Operation& operation) {
    const std::size_t first = program_.code.size();
    Form form(operation, program_, symbols_, *this);
    decode_operation(form);
    // A hint still needs a step, to be counted and covered.
    if (program_.code.size() == first) form.copy({}, {});
    for (std::size_t pc = first; pc < program_.code.size(); ++pc) {
      program_.code[pc].ordinal = ordinal_;
    }
  }

  void add_operation(const ptx::Operation& operation) {
    if (options_.seen != nullptr) options_.seen->push_back(operation);
    if (options_.replacement == nullptr || options_.replacement->instruction != ordinal_) {
      emit(operation);
    } else if (options_.replacement->operations.empty()) {
      Form(operation, program_, symbols_, *this).copy({}, {});
      program_.code.back().ordinal = ordinal_;
    } else {
      for (const ptx::Operation& other : options_.replacement->operations) emit(other);
    }
    ++ordinal_;
  }

  void decode_function(const ptx::Function& function) {
    const std::vector<ptx::Statement> body = ptx::parse_body(function);
    program_.digest = 31 * program_.digest + std::hash<std::string_view>()(*function.body);
    statements_ += body.size();
    if (statements_ > kMaxStatements) {
      throw PtxError(function.line,
                     fmt::format("a kernel may have {} statements at most", kMaxStatements));
    }
    Callee callee{.address = Linker::address_of(linker_.module(), function),
                  .entry = static_cast<u32>(program_.code.size())};
    symbols_.open_function();
    if (current_ == 0) {
      symbols_.declare_kernel_parameters(function);
    } else {
      callee.results = declare_slots(symbols_, function.results);
      callee.parameters = declare_slots(symbols_, function.parameters);
    }
    symbols_.open_scope();

    const std::vector<Labels> labels = gather_labels(body);
    std::size_t scopes_seen = 0;
    label_scopes_ = {labels.data()};
    for (const ptx::Statement& statement : body) {
      if (const auto* operation = std::get_if<ptx::Operation>(&statement)) {
        add_operation(*operation);
      } else if (const auto* variable = std::get_if<ptx::Variable>(&statement)) {
        symbols_.declare(*variable);
      } else if (const auto* defined = std::get_if<ptx::Label>(&statement)) {
        labels_[label(defined->name)] = program_.code.size();
      } else if (std::holds_alternative<ptx::OpenScope>(statement)) {
        symbols_.open_scope();
        label_scopes_.push_back(&labels[++scopes_seen]);
      } else {
        symbols_.close_scope();
        label_scopes_.pop_back();
      }
    }
    emit({.opcode = "ret", .line = std::max(function.line, symbols_.line)});
    callee.end = program_.code.size();
    callee.frame_size = symbols_.close_function();
    program_.functions.push_back(std::move(callee));
  }

  const LabelEntry& find_label(std::string_view name) const {
    for (const Labels* scope : std::views::reverse(label_scopes_)) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    throw PtxError(symbols_.line, fmt::format("label '{}' is not defined", name));
  }

  u32 label(std::string_view name) override { return find_label(name).id; }

  std::vector<u32> label_list(std::string_view name) override {
    std::vector<u32> ids;
    for (const std::string_view target : find_label(name).label->targets) {
      ids.push_back(label(target));
    }
    return ids;
  }

  [[nodiscard]] const ptx::Function* function(std::string_view name) const override {
    const auto found = linker_.module().functions.find(name);
    return found == linker_.module().functions.end() ? nullptr : &found->second;
  }

  u64 require(const ptx::Function& function) override {
    if (function.body && !function.is_kernel) {
      const auto position = std::ranges::find(queue_, &function);
      may_recurse_ = may_recurse_ || std::cmp_less_equal(position - queue_.begin(), current_);
      if (position == queue_.end()) queue_.push_back(&function);
    }
    return Linker::address_of(linker_.module(), function);
  }

  // Those named in this kernel's code are queued already. Tables of them may be anywhere.
  void require_address_taken_functions() override {
    may_recurse_ = true;
    for (const auto& [name, variable] : linker_.module().variables) {
      for (const ptx::Relocation& relocation : variable.relocations) {
        if (const ptx::Function* target = function(relocation.symbol)) require(*target);
      }
    }
  }

  [[nodiscard]] std::size_t current_function() const override { return current_; }

  Linker& linker_;
  DecodeOptions options_;
  Program program_;
  Symbols symbols_;
  std::vector<const ptx::Function*> queue_;
  std::size_t current_ = 0;
  std::vector<u32> labels_;  // addresses, by id
  std::vector<const Labels*> label_scopes_;
  std::size_t statements_ = 0;
  u32 ordinal_ = 0;
  bool may_recurse_ = false;
};

}  // namespace

Program decode(const ptx::Function& kernel, Linker& linker, DecodeOptions options) {
  return Decoder(linker, options).decode(kernel);
}

}  // namespace kassay::emulator
