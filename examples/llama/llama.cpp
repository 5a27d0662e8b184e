// Greedy decoding with a Llama model, on kassay's kernels alone. One step is captured as a
// CUDA graph and replayed for every token, with the keys and values in a paged cache.
//
//   nvcc -std=c++20 -cudart shared llama.cpp -lkassay_kernels -o llama
//   ./llama FOLDER f32|bf16 COUNT TOKEN...
//
// FOLDER has config.json and a model.safetensors in bf16. It prints the COUNT tokens that follow
// the given ones, and then how many steps it took a second. generate.py fetches a model, and holds
// the tokens against PyTorch's.

#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "../tensor.hpp"

namespace {

using Size = std::int64_t;
using Shape = std::vector<Size>;

constexpr DLDataType kI32{kDLInt, 32, 1};
constexpr Size kPageSize = 4;
constexpr Size kWorkspaceWords = 1 << 20;

class Checkpoint {
 public:
  explicit Checkpoint(const std::string& folder)
      : file_(folder + "/model.safetensors", std::ios::binary) {
    std::ifstream settings(folder + "/config.json");
    if (!file_ || !settings)
      throw std::runtime_error(folder + " needs config.json and model.safetensors");
    file_.exceptions(std::ios::failbit);
    config = nlohmann::json::parse(settings);
    // Where transformers 5 saves what earlier versions have at the top.
    config.update(config.value("rope_parameters", nlohmann::json::object()));
    if (config.at("model_type") != "llama" || !config["rope_scaling"].is_null() ||
        config.value("rope_type", "default") != "default" ||
        config.value("hidden_act", "silu") != "silu" || config.value("attention_bias", false) ||
        config.value("mlp_bias", false))
      throw std::runtime_error(
          "the model must be a Llama with SiLU, plain rotary embeddings and no biases");
    file_.read(reinterpret_cast<char*>(&header_bytes_), sizeof header_bytes_);
    if (header_bytes_ < 0 ||
        std::cmp_greater(header_bytes_, std::filesystem::file_size(folder + "/model.safetensors")))
      throw std::runtime_error("model.safetensors is cut short, or is another kind of file");
    std::string header(header_bytes_, ' ');
    file_.read(header.data(), std::ssize(header));
    entries_ = nlohmann::json::parse(header);
  }

  [[nodiscard]] bool has(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] Shape shape_of(const std::string& name) const {
    return entries_.at(name).at("shape");
  }

  std::vector<std::uint16_t> read(const std::string& name) {
    const nlohmann::json& entry = entries_.at(name);
    if (entry.at("dtype") != "BF16") throw std::runtime_error(name + " must be bf16");
    const auto [first, end] = entry.at("data_offsets").get<std::array<Size, 2>>();
    const Shape shape = shape_of(name);
    if (end - first != std::reduce(shape.begin(), shape.end(), Size{2}, std::multiplies()))
      throw std::runtime_error(name + " has more or fewer bytes than its shape");
    std::vector<std::uint16_t> halves((end - first) / 2);
    file_.seekg(8 + header_bytes_ + first)
        .read(reinterpret_cast<char*>(halves.data()), end - first);
    return halves;
  }

  nlohmann::json config;

 private:
  std::ifstream file_;
  Size header_bytes_ = 0;
  nlohmann::json entries_;
};

// Owns the tensors, and records the calls of one step.
class Program {
 public:
  explicit Program(cudaStream_t stream)
      : stream_(stream), workspace_(stream, kF32, {kWorkspaceWords}) {}

  const DLTensor* zeros(const Shape& shape, DLDataType type) {
    return tensors_.emplace_back(stream_, type, shape);
  }
  template <class Element>
  const DLTensor* holding(const std::vector<Element>& elements, const Shape& shape,
                          DLDataType type) {
    const DLTensor* tensor = zeros(shape, type);
    copy(tensor->data, elements.data(), elements.size() * sizeof(Element));
    return tensor;
  }
  // The same memory, seen in another way.
  const DLTensor* view(const DLTensor* of, const Shape& shape, std::optional<DLDataType> type = {},
                       const Shape& strides = {}) {
    return &views_.emplace_back(
        DLTensor{of->data, of->device, static_cast<int>(shape.size()), type.value_or(of->dtype),
                 shapes_.emplace_back(shape).data(),
                 strides.empty() ? nullptr : shapes_.emplace_back(strides).data()});
  }
  void copy(void* to, const void* from, std::size_t bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
    check(cudaStreamSynchronize(stream_));
  }

  template <class Args>
  void add(kassay_status (*op)(const Args*, kassay_stream), Args args) {
    args.workspace = workspace_.data();
    args.workspace_bytes = workspace_.bytes();
    calls_.emplace_back([=, stream = stream_] { check(op(&args, stream)); });
  }

  [[nodiscard]] auto capture() const {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    for (const auto& call : calls_) call();
    check(cudaStreamEndCapture(stream_, &graph));
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph));
    check(cudaGraphDestroy(graph));
    return std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy);
  }

 private:
  cudaStream_t stream_;
  Tensor workspace_;
  std::deque<Tensor> tensors_;
  std::deque<DLTensor> views_;
  std::deque<Shape> shapes_;
  std::vector<std::function<void()>> calls_;
};

// Each function records a call, and returns its result. Activations are one row.
class Llama {
 public:
  Llama(Checkpoint& model, Program& program, DLDataType type, Size tokens)
      : model_(model),
        p_(program),
        type_(type),
        hidden_(model.config.at("hidden_size")),
        heads_(model.config.at("num_attention_heads")),
        kv_heads_(model.config.at("num_key_value_heads")),
        head_size_(model.config.value("head_dim", hidden_ / heads_)),
        pages_((tokens + kPageSize - 1) / kPageSize) {
    look_up_position(tokens);
    const DLTensor* embeddings = weight("model.embed_tokens");
    residual_ = row_of(embeddings, p_.view(token, {1}, kU32));
    const DLTensor* update = nullptr;
    for (int layer = 0; layer < model.config.at("num_hidden_layers"); ++layer) {
      const std::string name = "model.layers." + std::to_string(layer);
      update = attention(name + ".self_attn", add_and_norm(name + ".input_layernorm", update));
      update =
          feed_forward(name + ".mlp", add_and_norm(name + ".post_attention_layernorm", update));
    }
    kassay_argmax_args best = kassay_argmax_init();
    best.x = times(model.has("lm_head.weight") ? weight("lm_head") : embeddings,
                   add_and_norm("model.norm", update));
    best.index = token;
    p_.add(kassay_argmax, best);
    for (const DLTensor* counter : {position_, length_}) {
      kassay_increment_args advance = kassay_increment_init();
      advance.values = counter;
      p_.add(kassay_increment, advance);
    }
  }

 private:
  const DLTensor* weight(const std::string& name) {
    const auto halves = model_.read(name + ".weight");
    const Shape shape = model_.shape_of(name + ".weight");
    if (type_.bits == kBf16.bits) return p_.holding(halves, shape, kBf16);
    // A bf16 is the upper half of an f32.
    Words words(halves.begin(), halves.end());
    for (std::uint32_t& word : words) word <<= 16U;
    return p_.holding(words, shape, kF32);
  }

  const DLTensor* row_of(const DLTensor* table, const DLTensor* index) {
    kassay_gather_rows_args args = kassay_gather_rows_init();
    args.x = table;
    args.index = index;
    args.y = p_.zeros({1, table->shape[1]}, table->dtype);
    p_.add(kassay_gather_rows, args);
    return args.y;
  }

  // The pages are taken from the last to the first. gather_rows moves a slot's bits like any
  // others.
  void look_up_position(Size tokens) {
    const double base = model_.config.at("rope_theta");
    std::vector<float> cosines;
    std::vector<float> sines;
    Words slots;
    Words table;
    for (Size position = 0; position < tokens; ++position) {
      const Size page = pages_ - 1 - position / kPageSize;
      if (position % kPageSize == 0) table.push_back(page);
      slots.push_back(page * kPageSize + position % kPageSize);
      for (Size i = 0; i < head_size_; i += 2) {
        const double angle =
            static_cast<double>(position) *
            std::pow(base, -static_cast<double>(i) / static_cast<double>(head_size_));
        cosines.push_back(static_cast<float>(std::cos(angle)));
        sines.push_back(static_cast<float>(std::sin(angle)));
      }
    }
    table_ = p_.holding(table, {1, pages_}, kI32);
    slot_ = p_.view(row_of(p_.holding(slots, {tokens, 1}, kF32), position_), {1}, kI32);
    cos_ = row_of(p_.holding(cosines, {tokens, head_size_ / 2}, kF32), position_);
    sin_ = row_of(p_.holding(sines, {tokens, head_size_ / 2}, kF32), position_);
  }

  const DLTensor* times(const DLTensor* matrix, const DLTensor* x) {
    const Size rows = matrix->shape[0];
    const Size cols = matrix->shape[1];
    const DLTensor* y = p_.zeros({1, rows}, type_);
    if (type_.bits == kBf16.bits) {
      kassay_matmul_args args = kassay_matmul_init();
      args.a = p_.view(x, {1, 1, cols});
      args.b = p_.view(matrix, {1, rows, cols});
      args.y = p_.view(y, {1, 1, rows});
      args.trans_b = 1;
      p_.add(kassay_matmul, args);
    } else {
      // A row stride of 0 repeats x for every row of the matrix.
      kassay_row_dot_args args = kassay_row_dot_init();
      args.a = matrix;
      args.b = p_.view(x, {rows, cols}, kF32, {0, 1});
      args.y = p_.view(y, {rows});
      p_.add(kassay_row_dot, args);
    }
    return y;
  }

  const DLTensor* add_and_norm(const std::string& name, const DLTensor* update) {
    kassay_add_rms_norm_args args = kassay_add_rms_norm_init();
    args.x = args.residual = residual_;
    args.update = update;
    args.gamma = weight(name);
    args.y = p_.zeros({1, hidden_}, type_);
    args.eps = model_.config.at("rms_norm_eps");
    p_.add(kassay_add_rms_norm, args);
    return args.y;
  }

  const DLTensor* rotated(const DLTensor* x, Size heads) {
    kassay_rope_args args = kassay_rope_init();
    args.x = args.y = x;
    args.cos = cos_;
    args.sin = sin_;
    args.heads = heads;
    p_.add(kassay_rope, args);
    return x;
  }

  const DLTensor* attention(const std::string& name, const DLTensor* x) {
    kassay_write_kv_cache_args write = kassay_write_kv_cache_init();
    write.k =
        p_.view(rotated(times(weight(name + ".k_proj"), x), kv_heads_), {1, kv_heads_, head_size_});
    write.v = p_.view(times(weight(name + ".v_proj"), x), {1, kv_heads_, head_size_});
    write.slots = slot_;
    write.k_cache = p_.zeros({pages_, kPageSize, kv_heads_, head_size_}, type_);
    write.v_cache = p_.zeros({pages_, kPageSize, kv_heads_, head_size_}, type_);
    p_.add(kassay_write_kv_cache, write);

    kassay_paged_attention_args attend = kassay_paged_attention_init();
    attend.q =
        p_.view(rotated(times(weight(name + ".q_proj"), x), heads_), {1, 1, heads_, head_size_});
    attend.k_cache = write.k_cache;
    attend.v_cache = write.v_cache;
    attend.block_table = table_;
    attend.lengths = length_;
    attend.y = p_.zeros({1, 1, heads_, head_size_}, type_);
    p_.add(kassay_paged_attention, attend);
    return times(weight(name + ".o_proj"), attend.y);
  }

  const DLTensor* feed_forward(const std::string& name, const DLTensor* x) {
    kassay_swiglu_args args = kassay_swiglu_init();
    args.gate = args.y = times(weight(name + ".gate_proj"), x);
    args.up = times(weight(name + ".up_proj"), x);
    p_.add(kassay_swiglu, args);
    return times(weight(name + ".down_proj"), args.y);
  }

  Checkpoint& model_;
  Program& p_;
  DLDataType type_;
  Size hidden_, heads_, kv_heads_, head_size_, pages_;
  const DLTensor* position_ = p_.zeros({1}, kU32);
  const DLTensor* length_ = p_.holding(Words{1}, {1}, kU32);
  const DLTensor *table_{}, *slot_{}, *cos_{}, *sin_{}, *residual_{};

 public:
  // A step reads it, and leaves the next one there.
  const DLTensor* const token = p_.zeros({1}, kI32);
};

std::int32_t number(const std::string& name, const std::string& word, std::int32_t least,
                    std::int32_t most) {
  std::int32_t value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || *end != 0 || value < least || value > most) {
    throw std::runtime_error(name + " must be from " + std::to_string(least) + " to " +
                             std::to_string(most) + ", not " + word);
  }
  return value;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 4 || (words[1] != "f32" && words[1] != "bf16"))
    throw std::runtime_error("usage: llama FOLDER f32|bf16 COUNT TOKEN...");
  const Size given = std::ssize(words) - 3;
  const Size steps = given - 1 + number("COUNT", words[2], 1, 1 << 20);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  Checkpoint checkpoint(words[0]);
  const int last_token = checkpoint.config.at("vocab_size").get<int>() - 1;
  Program program(stream);
  const Llama llama(checkpoint, program, words[1] == "f32" ? kF32 : kBf16, steps);
  const auto step = program.capture();
  const auto start = std::chrono::steady_clock::now();
  for (Size position = 0; position < steps; ++position) {
    std::int32_t token =
        position < given ? number("a TOKEN", words[3 + position], 0, last_token) : 0;
    if (position < given) program.copy(llama.token->data, &token, sizeof token);
    check(cudaGraphLaunch(step.get(), stream));
    program.copy(&token, llama.token->data, sizeof token);
    if (position + 1 >= given) std::printf("%d\n", token);
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::printf("%g\n", static_cast<double>(steps) / seconds.count());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "llama: %s\n", error.what());
  return 1;
}
