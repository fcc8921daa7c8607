// Times every plausible tactic of every step and chain in some engines, beside its estimate: the measurements
// that the cost models are fitted to.
//
//   tactic_times ENGINE... > times.tsv
#include "engine/engine_file.h"
#include "engine/merging.h"
#include "engine/trials.h"

namespace kiln {
namespace {

void time_tactics(const std::filesystem::path& path) {
  // Those far behind teach nothing, and take most of the time.
  constexpr double kWorstRatio = 1.8;
  const EngineContents engine = read_engine_file(path);
  const std::unique_ptr<Backend> backend = create_backend(find_run_device("auto", engine.target));
  BatchedGraph lowered = lower_for_batches(engine.graph, engine.input_shapes, backend->stores_fp16());
  merge_where_faster(lowered, *backend);

  std::vector<OpenChoice> choices = list_choices(lowered, *backend, Chaining::kForbidden);
  std::ranges::move(list_chains(lowered, *backend), std::back_inserter(choices));
  for (OpenChoice& choice : choices) keep_plausible(choice.offers, kWorstRatio);
  const std::vector<Timing> timings = time_choices(lowered, *backend, choices);
  for (size_t i = 0; i < choices.size(); ++i) {
    const Step& step = choices[i].step;
    for (const Offer& offer : choices[i].offers) {
      fmt::print("{}\t{}\t{}\t{:.2f}\t{:.2f}\t{}\n", path.stem().string(), step.name, offer.tactic,
                 offer.microseconds, timings[i].microseconds.at(offer.tactic), problem_of(step));
    }
  }
}

}  // namespace
}  // namespace kiln

int main(int count, char** arguments) try {
  fmt::print("engine\tstep\ttactic\testimated_us\tmeasured_us\tproblem\n");
  for (int i = 1; i < count; ++i) kiln::time_tactics(arguments[i]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
