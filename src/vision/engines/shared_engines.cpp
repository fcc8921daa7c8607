#include "vision/engines/shared_engines.h"

#include <map>

#include "engine/engine_state.h"

namespace kiln {
namespace {

/// What someone else keeps alive, by a key.
template <class Key, class T>
struct Registry {
  std::mutex mutex;
  std::map<Key, std::weak_ptr<T>> entries;

  std::shared_ptr<T> find(const Key& key) {
    const std::lock_guard lock(mutex);
    const auto entry = entries.find(key);
    return entry != entries.end() ? entry->second.lock() : nullptr;
  }

  /// The one that has this key, or else `candidate`, which gets it.
  std::shared_ptr<T> share(const Key& key, std::shared_ptr<T> candidate) {
    const std::lock_guard lock(mutex);
    std::erase_if(entries, [](const auto& entry) { return entry.second.expired(); });
    if (std::shared_ptr<T> held = entries[key].lock()) return held;
    entries[key] = candidate;
    return candidate;
  }
};

auto& turns() {
  static Registry<std::string, std::mutex> registry;
  return registry;
}

/// By the checksums of their files.
auto& engines() {
  static Registry<uint64_t, const EngineState> registry;
  return registry;
}

}  // namespace

Turn::Turn(const std::string& key)
    : mutex_(turns().share(key, std::make_shared<std::mutex>())), lock_(*mutex_) {}

std::optional<Engine> find_shared_engine(const std::function<bool(const std::string& recipe)>& fits) {
  const std::lock_guard lock(engines().mutex);
  for (const auto& [checksum, entry] : engines().entries) {
    std::shared_ptr<const EngineState> state = entry.lock();
    if (state && fits(state->contents().recipe)) return Engine(std::move(state));
  }
  return std::nullopt;
}

Engine share_engine(const Engine& engine) {
  return Engine(engines().share(file_checksum(state_of(engine)->contents()), state_of(engine)));
}

Engine share_engine(EngineContents contents) {
  if (std::shared_ptr<const EngineState> held = engines().find(file_checksum(contents)))
    return Engine(std::move(held));
  return share_engine(Engine(std::make_shared<const EngineState>(std::move(contents))));
}

}  // namespace kiln
