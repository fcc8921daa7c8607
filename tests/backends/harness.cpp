#include "backends/harness.h"

#include <cstring>

#include "engine/planner.h"
#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "graph/ops/quantization.h"
#include "passes/passes.h"

namespace kiln::test {
namespace {

// Relative to the larger of an element and its tensor's root mean square. One FP16 rounding is 2^-11, and a
// case passes through a few, whose errors a layer adds up over its inputs.
constexpr double kFp32Tolerance = 2e-4;
constexpr double kFp16Tolerance = 6e-3;
constexpr size_t kFenceBytes = 256;
constexpr char kFence = 0x5A;

struct Sample {
  int64_t batch;
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
  /// By output: the scale of those that are rounded to INT8, else 0.
  std::vector<float> steps;
};

Sample make_sample(const Graph& graph, const std::vector<Shape>& shapes, int64_t batch) {
  Sample sample = {batch};
  for (size_t i = 0; i < shapes.size(); ++i) {
    sample.inputs.push_back(random_tensor(graph.inputs[i].type, shapes[i], 100 * batch + i));
  }
  sample.expected = evaluate(graph, sample.inputs);
  for (const Port& port : graph.outputs) {
    const auto producer = std::ranges::find(graph.nodes, ValueIds{port.value}, &Node::outputs);
    const auto* rounding = producer == graph.nodes.end() ? nullptr : producer->op.as<FakeQuantize>();
    sample.steps.push_back(rounding != nullptr ? rounding->quantization.scale : 0);
  }
  return sample;
}

/// A result that is within `tolerance` of a tie may round the other way. Its magnitude is up to 128 steps.
::testing::AssertionResult is_within_a_step(const Tensor& actual, const Tensor& expected, float step,
                                            double tolerance) {
  const std::vector<float> values = to_vector<float>(actual);
  int64_t differing = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const float steps = std::abs(values[i] - expected.values<float>()[i]) / step;
    if (!(steps < 1.1F))
      return ::testing::AssertionFailure() << "element " << i << " is " << steps << " steps off";
    differing += steps > 0.5F ? 1 : 0;
  }
  if (static_cast<double>(differing) <= 2 + 16 * tolerance * static_cast<double>(values.size()))
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << differing << " of " << values.size() << " elements are a step off";
}

void expect_result(Executor& executor, const Plan& plan, const Sample& sample, double tolerance) {
  std::vector<const void*> inputs;
  inputs.reserve(sample.inputs.size());
  for (const Tensor& input : sample.inputs) inputs.push_back(input.data());
  std::vector<Tensor> results;
  std::vector<void*> outputs;
  for (const Layout& layout : plan.outputs) {
    const Shape shape = at_batch(layout.shape, sample.batch);
    const size_t fenced_bytes = element_count(shape) * size_of(layout.type) + kFenceBytes;
    outputs.push_back(results.emplace_back(layout.type, shape, allocate_aligned(fenced_bytes)).data());
    std::memset(outputs.back(), kFence, fenced_bytes);
  }
  executor.poison();
  executor.run(sample.batch, inputs, outputs);
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_TRUE(sample.steps[i] > 0
                    ? is_within_a_step(results[i], sample.expected[i], sample.steps[i], tolerance)
                    : is_close(results[i], sample.expected[i], tolerance))
        << "output " << i << " at batch " << sample.batch;
    const std::string_view fence(static_cast<const char*>(outputs[i]) + results[i].byte_size(), kFenceBytes);
    EXPECT_EQ(fence.find_first_not_of(kFence), fence.npos) << "wrote past output " << i;
  }
}

}  // namespace

std::string obstacle(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

ValueId GraphWriter::input(const Shape& shape, DataType type) {
  input_shapes_.push_back(shape);
  Shape declared = shape;
  if (!declared.empty()) declared[0] = kOpenSize;
  return graph_.add_input(fmt::format("input{}", graph_.inputs.size()), declared, type);
}

ValueId GraphWriter::random(const Shape& shape, float scale) {
  Tensor tensor = random_tensor(DataType::kFloat32, shape, graph_.values.size());
  for (float& value : tensor.values<float>()) value *= scale;
  return constant(tensor);
}

ValueId GraphWriter::add(const Op& op, const ValueIds& inputs) {
  return graph_.add_node(fmt::format("{}{}", op.name(), graph_.nodes.size()), op, inputs);
}

ValueId GraphWriter::conv(const Op& op, ValueId x, const Shape& weights, std::optional<ValueId> skip) {
  const auto* transposed = op.as<ConvTranspose>();
  const int64_t channels = transposed != nullptr ? weights[1] * transposed->group : weights[0];
  const int64_t fan_in = element_count(weights) / channels;
  ValueIds inputs = {x, random(weights, 3 / std::sqrt(static_cast<float>(fan_in))), random({channels})};
  if (skip) inputs.push_back(*skip);
  return add(op, inputs);
}

ValueId GraphWriter::int8_conv(const Conv& op, ValueId x, const Shape& weights, std::optional<ValueId> skip,
                               bool symmetric) {
  conv(op, x, weights, skip);
  Node node = std::move(graph_.nodes.back());
  graph_.nodes.pop_back();
  std::array<Tensor, 3> parts = quantize_filters(graph_.values[node.inputs[Conv::kWeights]].constant);
  if (!symmetric) {
    // The extremes too, where a weight less its zero point is furthest outside INT8.
    constexpr int8_t kZeroPoints[] = {-128, 127, 3, 0, -17};
    for (int64_t i = 0; i < weights[0]; ++i) {
      parts[2].values<int8_t>()[i] = kZeroPoints[i % std::size(kZeroPoints)];
      parts[1].values<float>()[i] *= i % 2 == 0 ? 0.25F : -0.25F;
    }
  }
  node.inputs[Conv::kWeights] =
      add(Dequantize{0}, {constant(parts[0]), constant(parts[1]), constant(parts[2])});
  return graph_.nodes.emplace_back(std::move(node)).outputs[0];
}

ValueId GraphWriter::rounded(ValueId value, Quantization quantization) {
  return add(FakeQuantize{quantization}, {value});
}

std::set<std::string> expect_tactics_match_reference(const Backend& backend, const GraphWriter& writer,
                                                     bool fp16, bool run, bool tf32) {
  Graph graph = writer.graph();
  const std::vector<Shape>& shapes = writer.input_shapes();
  infer_shapes(graph, shapes);
  if (fp16) assign_fp16(graph);
  const BatchedGraph lowered = lower_for_batches(graph, shapes, backend.stores_fp16());

  std::map<std::string, PinnedTactics> trials;
  const Plan untuned = make_plan(lowered, backend, {}, {}, Chaining::kForbidden);
  for (const Step& step : untuned.steps) {
    for (const Offer& offer : backend.offers(step)) trials[offer.tactic][step.name] = offer.tactic;
  }
  for (const auto& [chain, offers] : list_chains(lowered, backend)) {
    for (const Offer& offer : offers) {
      PinnedTactics& pinned = trials[offer.tactic];
      const auto is_pinned = [&](const Step& part) { return pinned.contains(part.name); };
      if (std::ranges::none_of(chain.parts, is_pinned)) pinned[chain.name] = offer.tactic;
    }
  }
  std::vector<Sample> samples;
  if (run) samples.push_back(make_sample(graph, shapes, untuned.max_batch));
  if (run && untuned.max_batch > 1) samples.push_back(make_sample(graph, with_batch(graph, shapes, 1), 1));
  const bool rounds = fp16 || tf32 || std::ranges::count(graph.outputs, DataType::kFloat16, &Port::type) > 0;

  std::set<std::string> tried;
  std::set<std::vector<std::string>> plans_seen;
  for (const auto& [tactic, pinned] : trials) {
    const Plan plan = make_plan(lowered, backend, pinned);
    std::vector<std::string> tactics;
    for (const Step& step : plan.steps) tactics.push_back(step.tactic);
    if (!plans_seen.insert(tactics).second) continue;
    tried.insert(tactics.begin(), tactics.end());

    SCOPED_TRACE("tactic " + tactic);
    const MachineCode code = backend.compile(plan, {});
    if (!run) continue;
    const std::unique_ptr<Program> program = backend.load(plan, code);
    const std::unique_ptr<Executor> executor = program->create_executor(3);
    for (const Sample& sample : samples)
      expect_result(*executor, plan, sample, rounds ? kFp16Tolerance : kFp32Tolerance);
  }
  return tried;
}

}  // namespace kiln::test
