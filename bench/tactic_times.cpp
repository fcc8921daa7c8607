// Times every tactic of every convolution in some engines, beside its estimate: the measurements that the
// cost models are fitted to.
//
//   tactic_times ENGINE... > times.csv
#include <fmt/ranges.h>

#include "engine/tuning.h"
#include "graph/ops/convolution.h"

namespace kiln {
namespace {

constexpr std::string_view kHeading =
    "engine,step,batch,channels,height,width,filters,output_height,output_width,kernel_height,kernel_width,"
    "stride,groups,"
    "skip,activation,tactic,estimated_us,measured_us";

void print_row(const std::string& engine, const Step& step, const Offer& offer, double microseconds) {
  const Conv& conv = *step.op.as<Conv>();
  const Geometry geometry = conv.geometry(step.input_shape(0), step.input_shape(1));
  const WindowAxis& y = geometry.height();
  const WindowAxis& x = geometry.width();
  const Shape input = step.input_shape(0);
  const Ints sizes = {
      input[0], input[1], y.input,  x.input,    step.output_shape()[1],          y.output, x.output,
      y.kernel, x.kernel, x.stride, conv.group, step.inputs.size() > Conv::kSkip};
  fmt::print("{},{},{},{},{},{:.2f},{:.2f}\n", engine, step.name, fmt::join(sizes, ","),
             conv.epilogue.activation.name(), offer.tactic, offer.microseconds, microseconds);
}

void time_tactics(const std::filesystem::path& path) {
  // Those far behind teach nothing, and take most of the time.
  constexpr double kWorstRatio = 3;
  const EngineContents engine = read_engine_file(path);
  const std::unique_ptr<Backend> backend = create_backend(find_run_device("auto", engine.target));
  const BatchedGraph lowered = lower_for_batches(engine.graph, engine.input_shapes, backend->stores_fp16());

  std::vector<OpenChoice> choices = list_choices(lowered, *backend);
  std::erase_if(choices, [](const OpenChoice& choice) { return choice.step.op.as<Conv>() == nullptr; });
  for (OpenChoice& choice : choices) keep_plausible(choice.offers, kWorstRatio);
  const std::vector<Timing> timings = time_choices(lowered, *backend, choices);
  for (size_t i = 0; i < choices.size(); ++i) {
    for (const Offer& offer : choices[i].offers)
      print_row(path.stem(), choices[i].step, offer, timings[i].microseconds.at(offer.tactic));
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
