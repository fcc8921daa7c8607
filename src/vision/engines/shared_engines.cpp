#include "vision/engines/shared_engines.h"

#include <map>

#include "engine/engine_state.h"

namespace kiln {
namespace {

/// What someone else keeps alive, by a key.
template <class T>
struct Registry {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<T>> entries;

  /// The one that has this key, or else `candidate`, which gets it.
  std::shared_ptr<T> share(const std::string& key, std::shared_ptr<T> candidate) {
    const std::lock_guard lock(mutex);
    std::erase_if(entries, [](const auto& entry) { return entry.second.expired(); });
    if (std::shared_ptr<T> held = entries[key].lock()) return held;
    entries[key] = candidate;
    return candidate;
  }
};

Registry<std::mutex>& turns() {
  static Registry<std::mutex> registry;
  return registry;
}

Registry<const EngineState>& engines_by_recipe() {
  static Registry<const EngineState> registry;
  return registry;
}

}  // namespace

Turn::Turn(const std::string& key)
    : mutex_(turns().share(key, std::make_shared<std::mutex>())), lock_(*mutex_) {}

std::optional<Engine> find_shared_engine(const std::function<bool(const std::string& recipe)>& fits) {
  const std::lock_guard lock(engines_by_recipe().mutex);
  for (const auto& [recipe, entry] : engines_by_recipe().entries) {
    if (!fits(recipe)) continue;
    if (std::shared_ptr<const EngineState> state = entry.lock()) return Engine(std::move(state));
  }
  return std::nullopt;
}

Engine share_engine(const Engine& engine) {
  return Engine(engines_by_recipe().share(state_of(engine)->contents().recipe, state_of(engine)));
}

Engine share_engine(EngineContents contents) {
  const std::optional<Engine> held =
      find_shared_engine([&](const std::string& recipe) { return recipe == contents.recipe; });
  return held ? *held : share_engine(Engine(std::make_shared<const EngineState>(std::move(contents))));
}

}  // namespace kiln
