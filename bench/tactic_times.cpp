// Times every tactic of every convolution in some engines, beside its estimate: the measurements that the
// cost models are fitted to.
//
//   tactic_times ENGINE... > times.csv
#include <fmt/ranges.h>

#include "engine/engine_file.h"
#include "graph/ops/convolution.h"

namespace kiln {
namespace {

constexpr std::string_view kHeading =
    "engine,step,batch,channels,height,width,filters,output_height,output_width,kernel_height,kernel_width,"
    "stride,groups,"
    "skip,activation,tactic,estimated_us,measured_us";

std::vector<double> time_steps(const Program& program, const Plan& plan) {
  const std::unique_ptr<Executor> executor = program.create_executor(0);
  std::vector<Tensor> tensors;
  const auto add = [&](const Layout& port) {
    return tensors.emplace_back(random_tensor(port.type, at_batch(port.shape, plan.max_batch), 0)).data();
  };
  std::vector<const void*> inputs(plan.inputs.size());
  std::vector<void*> outputs(plan.outputs.size());
  std::ranges::transform(plan.inputs, inputs.begin(), add);
  std::ranges::transform(plan.outputs, outputs.begin(), add);
  executor->run(plan.max_batch, inputs, outputs);
  return executor->time_steps();
}

void print_row(const std::string& engine, const Step& step, const Offer& offer, double milliseconds) {
  const Conv& conv = *step.op.as<Conv>();
  const Geometry geometry = conv.geometry(step.input_shape(0), step.input_shape(1));
  const WindowAxis& y = geometry.height();
  const WindowAxis& x = geometry.width();
  const Shape input = step.input_shape(0);
  const Ints sizes = {
      input[0], input[1], y.input,  x.input,    step.output_shape()[1],          y.output, x.output,
      y.kernel, x.kernel, x.stride, conv.group, step.inputs.size() > Conv::kSkip};
  fmt::print("{},{},{},{},{},{:.2f},{:.2f}\n", engine, step.name, fmt::join(sizes, ","),
             conv.epilogue.activation.name(), offer.tactic, offer.microseconds, 1000 * milliseconds);
}

void time_tactics(const std::filesystem::path& path) {
  // Those far behind teach nothing, and take most of the time.
  constexpr double kWorstRatio = 3;
  const EngineContents engine = read_engine_file(path);
  const std::unique_ptr<Backend> backend = create_backend(find_run_device("auto", engine.target));
  const BatchedGraph lowered = lower_for_batches(engine.graph, engine.input_shapes, backend->stores_fp16());

  // Trial n gives each convolution its n-th best offer.
  std::map<std::string, std::vector<Offer>> ranked;
  size_t trials = 0;
  for (const Step& step : make_plan(lowered, *backend).steps) {
    if (step.op.as<Conv>() == nullptr) continue;
    std::vector<Offer> offers = backend->offers(step);
    std::ranges::stable_sort(offers, {}, &Offer::microseconds);
    const double limit = kWorstRatio * offers[0].microseconds;
    std::erase_if(offers, [&](const Offer& offer) { return offer.microseconds > limit; });
    trials = std::max(trials, offers.size());
    ranked[step.name] = std::move(offers);
  }
  std::vector<Plan> plans;
  Plan all_steps;
  for (size_t trial = 0; trial < trials; ++trial) {
    PinnedTactics pinned;
    for (const auto& [name, offers] : ranked) pinned[name] = offers[trial < offers.size() ? trial : 0].tactic;
    std::ranges::copy(plans.emplace_back(make_plan(lowered, *backend, pinned)).steps,
                      std::back_inserter(all_steps.steps));
  }
  const MachineCode code = backend->compile(all_steps, {});
  for (size_t trial = 0; trial < trials; ++trial) {
    const Plan& plan = plans[trial];
    const std::vector<double> times = time_steps(*backend->load(plan, code), plan);
    for (size_t i = 0; i < times.size(); ++i) {
      const auto found = ranked.find(plan.steps[i].name);
      if (found != ranked.end() && trial < found->second.size())
        print_row(path.stem(), plan.steps[i], found->second[trial], times[i]);
    }
  }
}

}  // namespace
}  // namespace kiln

int main(int count, char** arguments) try {
  fmt::print("{}\n", kiln::kHeading);
  for (int i = 1; i < count; ++i) kiln::time_tactics(arguments[i]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
