// Times every plausible tactic of every step and chain in some engines, beside its estimate: the measurements
// that the cost models are fitted to.
//
//   tactic_times ENGINE... > times.tsv
#include <set>

#include "engine/tuning.h"

namespace kiln {
namespace {

/// Sets of chains that share no part, so that one plan can have a whole set.
std::vector<std::vector<OpenChoice>> without_overlaps(std::vector<OpenChoice> chains) {
  std::vector<std::vector<OpenChoice>> sets;
  std::vector<std::set<std::string>> taken;
  for (OpenChoice& chain : chains) {
    const auto free = std::ranges::find_if(taken, [&](const std::set<std::string>& names) {
      return std::ranges::none_of(chain.step.parts,
                                  [&](const Step& part) { return names.contains(part.name); });
    });
    const size_t index = free - taken.begin();
    taken.resize(std::max(taken.size(), index + 1));
    sets.resize(taken.size());
    for (const Step& part : chain.step.parts) taken[index].insert(part.name);
    sets[index].push_back(std::move(chain));
  }
  return sets;
}

void time_tactics(const std::filesystem::path& path) {
  // Those far behind teach nothing, and take most of the time.
  constexpr double kWorstRatio = 1.8;
  const EngineContents engine = read_engine_file(path);
  const std::unique_ptr<Backend> backend = create_backend(find_run_device("auto", engine.target));
  const BatchedGraph lowered = lower_for_batches(engine.graph, engine.input_shapes, backend->stores_fp16());

  std::vector<std::vector<OpenChoice>> sets = without_overlaps(list_chains(lowered, *backend));
  sets.push_back(list_choices(lowered, *backend, Chaining::kForbidden));
  for (std::vector<OpenChoice>& choices : sets) {
    for (OpenChoice& choice : choices) keep_plausible(choice.offers, kWorstRatio);
    const std::vector<Timing> timings = time_choices(lowered, *backend, choices);
    for (size_t i = 0; i < choices.size(); ++i) {
      const Step& step = choices[i].step;
      for (const Offer& offer : choices[i].offers) {
        fmt::print("{}\t{}\t{}\t{}\t{:.2f}\t{:.2f}\t{}\n", path.stem().string(), step.name,
                   step.all_parts()[0].name, offer.tactic, offer.microseconds,
                   timings[i].microseconds.at(offer.tactic), problem_of(step));
      }
    }
  }
}

}  // namespace
}  // namespace kiln

int main(int count, char** arguments) try {
  fmt::print("engine\tstep\tfirst_part\ttactic\testimated_us\tmeasured_us\tproblem\n");
  for (int i = 1; i < count; ++i) kiln::time_tactics(arguments[i]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
