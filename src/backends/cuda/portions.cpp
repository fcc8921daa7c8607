#include "backends/cuda/portions.h"

namespace kiln::cuda {

int64_t choose_portion(const Plan& plan, int multiprocessors,
                       const std::function<int64_t(size_t step, int64_t batch)>& tiles) {
  constexpr double kBytesPerMicrosecond = 25'000;
  constexpr double kMicrosecondsPerPortion = 25;
  constexpr double kQuickestStepMicroseconds = 2;

  int64_t sample_bytes = 0;
  int64_t multiple = 1;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind != Buffer::Kind::kInput && buffer.kind != Buffer::Kind::kOutput) continue;
    sample_bytes += buffer.bytes.per_sample;
    while (buffer.bytes.per_sample * multiple % kPortAlignment != 0) multiple *= 2;
  }

  // The tactics were chosen for the largest batch, so a portion may leave much of their last wave empty.
  const auto computing = [&](int64_t samples) {
    double sum = kMicrosecondsPerPortion;
    for (size_t i = 0; i < plan.steps.size(); ++i) {
      const auto waves = [&](int64_t batch) {
        return static_cast<double>(std::max<int64_t>(1, ceil_div(tiles(i, batch), multiprocessors)));
      };
      const double beyond_launch = std::max(0.0, plan.steps[i].microseconds - kQuickestStepMicroseconds);
      sum += kQuickestStepMicroseconds + beyond_launch * waves(samples) / waves(plan.max_batch);
    }
    return sum;
  };
  const auto whole_run = [&](int64_t samples) {
    const double copying = static_cast<double>(samples * sample_bytes) / kBytesPerMicrosecond;
    const double kernels = computing(samples);
    const auto portions = static_cast<double>(ceil_div(plan.max_batch, samples));
    return copying + kernels + (portions - 1) * std::max(copying, kernels);
  };

  int64_t best = plan.max_batch;
  for (const int64_t portions : {2, 4, 8}) {
    const int64_t samples = round_up(ceil_div(plan.max_batch, portions), multiple);
    if (samples < best && whole_run(samples) < whole_run(best)) best = samples;
  }
  return best;
}

}  // namespace kiln::cuda
