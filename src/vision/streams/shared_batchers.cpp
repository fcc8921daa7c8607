#include "vision/streams/shared_batchers.h"

#include "base/log.h"
#include "engine/engine_state.h"

namespace kiln {
namespace {

std::vector<std::unique_ptr<FrameRunner>> create_runners(const Engine& engine, AxisOrder order,
                                                         const ContextOptions& options) {
  std::vector<std::unique_ptr<FrameRunner>> runners;
  runners.push_back(create_frame_runner(engine, order, options));
  // One uploads while the other computes. On a CPU they would only compete for the cores.
  if (runners.front()->is_on_gpu()) runners.push_back(create_frame_runner(engine, order, options));
  return runners;
}

struct SharedBatcher {
  SharedBatcher(const Engine& engine, AxisOrder order, const ContextOptions& options)
      : engine(engine),
        order(order),
        options(options),
        batcher(create_runners(engine, order, options), static_cast<int>(engine.max_batch())) {}

  Engine engine;
  AxisOrder order;
  ContextOptions options;
  Batcher batcher;
};

}  // namespace

std::shared_ptr<Batcher> share_batcher(const Engine& engine, AxisOrder order, const ContextOptions& options) {
  static std::mutex mutex;
  static std::vector<std::weak_ptr<SharedBatcher>> batchers;

  const std::lock_guard lock(mutex);
  std::erase_if(batchers, [](const auto& batcher) { return batcher.expired(); });
  for (const auto& candidate : batchers) {
    const std::shared_ptr<SharedBatcher> shared = candidate.lock();
    if (!shared || state_of(shared->engine) != state_of(engine) || shared->order != order ||
        shared->options.device != options.device) {
      continue;
    }
    if (options.threads != 0 && options.threads != shared->options.threads) {
      log_note("threads={} has no effect: another stream already runs this engine with threads={}",
               options.threads, shared->options.threads);
    }
    return {shared, &shared->batcher};
  }
  const auto shared = std::make_shared<SharedBatcher>(engine, order, options);
  batchers.push_back(shared);
  return {shared, &shared->batcher};
}

}  // namespace kiln
