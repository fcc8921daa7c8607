#include "engine/demanding_backend.h"

#include <cstring>
#include <numeric>

#include "graph/ops/convolution.h"
#include "graph/ops/quantization.h"

namespace kiln::test {
namespace {

using Order = Need::Order;

struct Settings {
  uint64_t seed = 0;
  std::optional<ChainTraits> chains;
};

Offer offer_for(const Step& step, uint64_t seed) {
  if (!step.parts.empty()) {
    std::vector<Offer> parts;
    for (const Step& part : step.parts) parts.push_back(offer_for(part, seed));
    Offer offer = chain_offer(step, 0, parts);
    offer.tactic = fmt::format("chain_{}", parts.size());
    return offer;
  }
  if (step.op.as<Conv>() != nullptr) {
    Need pixels = {Order::kChannelsLast, DataType::kFloat16, 8};
    if (step.inputs[Conv::kWeights].type != DataType::kFloat16) pixels.type.reset();
    if (step.is_quantized()) pixels.type.reset();
    return {0, {pixels, {Order::kPacked}, {Order::kPacked}, pixels}, pixels, "any"};
  }
  if (seed == 0 || step.op.as<Cast>() != nullptr) return {.tactic = "any"};
  const auto need = [&](const Operand& operand) {
    if (!operand.holds_reals()) return Need();
    const Need needs[] = {{},
                          {},
                          {Order::kRowMajor},
                          {Order::kAny, DataType::kFloat32},
                          {Order::kChannelsLast},
                          {Order::kChannelsLast, DataType::kFloat16, 8}};
    const bool has_pixels = operand.rank() > 2 && operand.shape[1].is_fixed();
    seed = seed * 31 + product(operand.shape).at(1) + step.name.back();
    Need chosen = needs[seed % 101 % (has_pixels ? 6 : 4)];
    if (operand.quantization) chosen.type.reset();
    return chosen;
  };
  Offer offer = {.output = need(step.outputs[0]), .tactic = "any"};
  for (const Operand& input : step.inputs) offer.inputs.push_back(need(input));
  return offer;
}

void check_need(const Layout& layout, const Need& need) {
  KILN_CHECK(layout.type == need.type.value_or(layout.type));
  KILN_CHECK(need.order != Order::kRowMajor || layout.is_row_major());
  if (need.order != Order::kChannelsLast) return;
  const std::optional<int64_t> pitch = layout.pixel_pitch();
  KILN_CHECK(pitch && layout.offset.is_multiple_of(need.alignment));
  KILN_CHECK(pitch.value_or(0) % need.alignment == 0 || product(layout.shape) == layout.shape[1]);
}

class ReferenceExecutor final : public Executor {
 public:
  ReferenceExecutor(const Plan& plan, Settings settings)
      : plan_(plan), settings_(std::move(settings)), arena_(plan.arena_bytes) {}

  void run(int64_t batch, std::span<const void* const> inputs, std::span<void* const> outputs) override {
    run_watched(batch, inputs, outputs, {.wants = [](size_t /*step*/) { return false; }});
  }

  void run_watched(int64_t batch, std::span<const void* const> inputs, std::span<void* const> outputs,
                   const StepWatcher& watcher) override {
    batch_ = batch;
    memory_.clear();
    for (const Buffer& buffer : plan_.buffers) {
      const void* start = buffer.contents.data();
      int64_t bytes = buffer.bytes.at(batch);
      if (buffer.kind == Buffer::Kind::kInput) start = inputs[buffer.place];
      if (buffer.kind == Buffer::Kind::kOutput) start = outputs[buffer.place];
      if (buffer.kind == Buffer::Kind::kArena) {
        start = arena_.data() + buffer.place;
        bytes = round_up(bytes, kArenaAlignment);
      }
      memory_.emplace_back(static_cast<char*>(const_cast<void*>(start)), bytes);
    }
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      with_subject(step.name, [&] { run_step(step); });
      if (!watcher.wants(i)) continue;
      Operand stored = step.outputs[0];
      stored.quantization = {};
      watcher.see(i, read(stored, {}));
    }
  }

  double time_runs(int64_t /*repeats*/) override { return 0; }
  std::vector<double> time_steps() override {
    std::vector<double> milliseconds;
    for (const Step& step : plan_.steps)
      milliseconds.push_back(
          (step.parts.empty() ? 1 : settings_.chains.value_or(ChainTraits()).measured(step)) / 1000);
    return milliseconds;
  }
  void poison() override { std::ranges::fill(arena_, kNanByte); }
  std::string device_name() const override { return "reference"; }

 private:
  static constexpr char kNanByte = '\xFF';

  /// Calls visit(element, bytes) in row-major order, with the channels rounded up to `alignment`.
  template <class Visit>
  void for_each_element(const Layout& layout, int64_t alignment, const Visit& visit) const {
    Shape shape = at_batch(layout.shape, batch_);
    Ints strides = at_batch(layout.strides, batch_);
    if (alignment > 1) {
      shape[1] = round_up(shape[1], alignment);
      strides[1] = 1;
    }
    const std::span<char> memory = memory_.at(layout.buffer);
    const auto bytes = static_cast<int64_t>(size_of(layout.type));
    Ints index(shape.size());
    do {
      const int64_t at =
          bytes * std::inner_product(index.begin(), index.end(), strides.begin(), layout.offset.at(batch_));
      KILN_CHECK(at >= 0 && at + bytes <= std::ssize(memory));
      visit(&memory[at], bytes);
    } while (next_index(index, shape));
  }

  Tensor read(const Operand& operand, const Need& need) const {
    check_need(operand, need);
    Tensor tensor(operand.type, at_batch(operand.shape, batch_));
    auto* to = static_cast<char*>(tensor.data());
    for_each_element(operand, 1,
                     [&](const char* element, int64_t bytes) { to = std::copy_n(element, bytes, to); });
    return operand.quantization ? dequantized(tensor, operand.quantization) : tensor;
  }

  Tensor as_link(const Tensor& exact, const Operand& link) const {
    if (!link.quantization) return exact.converted(link.type);
    const float error = settings_.chains.value_or(ChainTraits()).link_error * link.quantization.scale;
    std::vector<float> numbers = to_vector<float>(exact);
    for (float& x : numbers) x = link.quantization.real(link.quantization.stored(x + error));
    return make_tensor(exact.shape(), numbers);
  }

  Tensor compute(const Step& step, const Offer& offer) const {
    const std::span<const Step> parts = step.all_parts();
    Tensor result;
    for (size_t part = 0, next = 0; part < parts.size(); ++part) {
      std::vector<Tensor> inputs;
      for (size_t i = 0; i < parts[part].inputs.size(); ++i) {
        const Operand& input = parts[part].inputs[i];
        if (step.is_link(part, i)) {
          inputs.push_back(as_link(result, input));
        } else {
          const Need& need = offer.inputs[next++];
          inputs.push_back(need.order == Order::kPacked ? input.real_constant() : read(input, need));
        }
      }
      result = parts[part].op.evaluate(inputs)[0];
    }
    return result;
  }

  void run_step(const Step& step) const {
    Offer offer = offer_for(step, settings_.seed);
    offer.inputs.resize(step.inputs.size());
    const Operand& output = step.outputs[0];
    check_need(output, offer.output);
    KILN_CHECK(plan_.buffers[output.buffer].kind == Buffer::Kind::kArena ||
               plan_.buffers[output.buffer].kind == Buffer::Kind::kOutput);
    // Before the reads, so that an output which overlaps an input shows.
    for_each_element(output, offer.output.alignment,
                     [](char* element, int64_t bytes) { std::memset(element, kNanByte, bytes); });

    Tensor result = compute(step, offer);
    result = output.quantization ? quantized(result, output.quantization) : result.converted(output.type);
    KILN_CHECK(result.shape() == at_batch(output.shape, batch_));
    const auto* from = static_cast<const char*>(result.data());
    for_each_element(output, 1, [&](char* element, int64_t bytes) {
      std::memcpy(element, from, bytes);
      from += bytes;
    });
  }

  const Plan& plan_;
  Settings settings_;
  std::vector<char> arena_;
  int64_t batch_ = 0;
  /// By buffer.
  std::vector<std::span<char>> memory_;
};

class ReferenceProgram final : public Program {
 public:
  ReferenceProgram(const Plan& plan, Settings settings) : plan_(plan), settings_(std::move(settings)) {}

  std::unique_ptr<Executor> create_executor(int /*threads*/) const override {
    return std::make_unique<ReferenceExecutor>(plan_, settings_);
  }

 private:
  const Plan& plan_;
  Settings settings_;
};

class DemandingBackend final : public Backend {
 public:
  explicit DemandingBackend(Settings settings) : settings_(std::move(settings)) {}

  bool stores_fp16() const override { return true; }
  int64_t pixel_alignment() const override { return settings_.seed % 2 == 0 ? 16 : 4; }
  std::vector<std::string> tactic_names() const override { return {"any"}; }
  std::vector<Offer> offers(const Step& step) const override {
    // Some back ends have no INT8 kernel but the copy.
    if (settings_.seed % 3 == (settings_.chains ? 2 : 0) && step.is_quantized() &&
        step.op.as<Cast>() == nullptr)
      return {};
    const std::optional<ChainTraits>& chains = settings_.chains;
    if (step.parts.size() > (chains ? 3 : 0)) return {};
    Offer offer = offer_for(step, settings_.seed);
    if (chains) offer.microseconds = step.parts.empty() ? 1 : chains->estimated(step);
    return {offer};
  }
  int64_t workspace_bytes(const Step& step) const override {
    return settings_.chains && !step.parts.empty() ? settings_.chains->workspace_bytes : 0;
  }
  MachineCode compile(const Plan& /*plan*/, const MachineCode& /*known*/) const override { return {}; }
  std::unique_ptr<Program> load(const Plan& plan, const MachineCode& /*code*/) const override {
    return std::make_unique<ReferenceProgram>(plan, settings_);
  }

 private:
  Settings settings_;
};

}  // namespace

std::unique_ptr<Backend> create_demanding_backend(uint64_t seed) {
  return std::make_unique<DemandingBackend>(Settings{seed});
}

std::unique_ptr<Backend> create_chaining_backend(uint64_t seed, ChainTraits traits) {
  return std::make_unique<DemandingBackend>(Settings{seed, std::move(traits)});
}

}  // namespace kiln::test
