#include "backends/harness.h"

#include <cstring>

#include "engine/planner.h"
#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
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
};

Sample make_sample(const Graph& graph, const std::vector<Shape>& shapes, int64_t batch) {
  Sample sample = {batch};
  for (size_t i = 0; i < shapes.size(); ++i) {
    sample.inputs.push_back(random_tensor(graph.inputs[i].type, shapes[i], 100 * batch + i));
  }
  sample.expected = evaluate(graph, sample.inputs);
  return sample;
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
    EXPECT_TRUE(is_close(results[i], sample.expected[i], tolerance))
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

std::set<std::string> expect_tactics_match_reference(const Backend& backend, const GraphWriter& writer,
                                                     bool fp16, bool run) {
  Graph graph = writer.graph();
  const std::vector<Shape>& shapes = writer.input_shapes();
  infer_shapes(graph, shapes);
  if (fp16) assign_fp16(graph);
  const BatchedGraph lowered = lower_for_batches(graph, shapes, backend.stores_fp16());

  std::map<std::string, PinnedTactics> trials;
  const Plan untuned = make_plan(lowered, backend);
  for (const Step& step : untuned.steps) {
    for (const Offer& offer : backend.offers(step)) trials[offer.tactic][step.name] = offer.tactic;
  }
  std::vector<Sample> samples;
  if (run) samples.push_back(make_sample(graph, shapes, untuned.max_batch));
  if (run && untuned.max_batch > 1) samples.push_back(make_sample(graph, with_batch(graph, shapes, 1), 1));
  const bool rounds = fp16 || std::ranges::count(graph.outputs, DataType::kFloat16, &Port::type) > 0;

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
