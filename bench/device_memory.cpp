// The device memory that an engine and one context would allocate on a typical card, in bytes, beside the
// least that the network needs. The engine may be built for any device, and no GPU is needed.
//
//   device_memory ENGINE ARCHITECTURE
#include <numeric>

#include "backends/cuda/memory_map.h"
#include "engine/dataflow.h"
#include "engine/engine_state.h"
#include "engine/file_usage.h"

namespace kiln {
namespace {

/// Without padding. A tensor lives from the step that writes it to the last that reads any of it; the inputs
/// and outputs always do.
int64_t most_live_bytes(const Plan& plan) {
  const auto bytes_of = [&](const Layout& layout) {
    return product(layout.shape).at(plan.max_batch) * static_cast<int64_t>(size_of(layout.type));
  };
  std::vector<size_t> last_readers(plan.steps.size());
  const std::vector<StepSources> sources = trace_dataflow(plan);
  for (size_t step = 0; step < sources.size(); ++step) {
    last_readers[step] = step;
    for (const size_t source : sources[step].steps) last_readers[source] = step;
  }
  Ints growth(plan.steps.size() + 1);
  for (const Layout& input : plan.inputs) growth[0] += bytes_of(input);
  for (const Layout& output : plan.outputs) growth[0] += bytes_of(output);
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const Layout& result = plan.steps[step].outputs[0];
    if (plan.buffers[result.buffer].kind != Buffer::Kind::kArena) continue;
    growth[step] += bytes_of(result);
    growth[last_readers[step] + 1] -= bytes_of(result);
  }
  std::partial_sum(growth.begin(), growth.end(), growth.begin());
  return std::ranges::max(growth);
}

void report(const std::string& path, int architecture) {
  const Engine engine = Engine::load(path);
  const EngineContents& contents = state_of(engine)->contents();
  const cuda::Target target = cuda::typical_target(architecture);
  const PlannedNetwork planned(contents.graph, contents.input_shapes, *create_backend({{target}}));
  const Plan& plan = planned.plan;
  const std::vector<cuda::Kernel> kernels = cuda::make_kernels(plan, target);

  int64_t weights = 0;
  for (const WeightInfo& weight : file_usage(contents).weights) weights += weight.bytes;
  int64_t workspace = 0;
  for (const cuda::Kernel& kernel : kernels) workspace = std::max(workspace, kernel.workspace_bytes);
  fmt::print(R"({{"weights": {}, "live": {}, "workspace": {}, "engine": {}, "context": {}, "lanes": {}}})"
             "\n",
             weights, most_live_bytes(plan), workspace, cuda::WeightMap(plan, kernels).bytes,
             cuda::WorkingMap(plan, workspace).bytes, plan.lanes);
}

}  // namespace
}  // namespace kiln

int main(int count, char** words) {
  if (count != 3) {
    std::fputs("usage: device_memory ENGINE ARCHITECTURE, such as 90 for sm_90\n", stderr);
    return 2;
  }
  try {
    kiln::report(words[1], static_cast<int>(std::strtol(words[2], nullptr, 10)));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "device_memory: %s\n", error.what());
    return 1;
  }
  return 0;
}
