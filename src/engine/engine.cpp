#include "kiln/engine.h"

#include "engine/engine_state.h"

namespace kiln {

Engine::Engine(std::shared_ptr<const EngineState> state) : state_(std::move(state)) {}

Engine Engine::load(const std::filesystem::path& path) {
  EngineContents contents = read_engine_file(path);
  return with_subject(path.string(),
                      [&] { return Engine(std::make_shared<const EngineState>(std::move(contents))); });
}

void Engine::save(const std::filesystem::path& path) const { write_engine_file(path, state_->contents()); }

const std::vector<TensorInfo>& Engine::inputs() const { return state_->inputs(); }

const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs(); }

int64_t Engine::max_batch() const { return state_->planned().max_batch; }

const std::map<std::string, std::string>& Engine::metadata() const {
  return state_->contents().graph.metadata;
}

Description Engine::describe() const {
  const PlannedNetwork& planned = state_->planned();
  Description description = {inputs(), outputs(), {}, state_->contents().recipe, planned.plan.arena_bytes};
  for (const Step& step : planned.plan.steps)
    description.layers.push_back(planned.describe(step, max_batch()));
  return description;
}

}  // namespace kiln
