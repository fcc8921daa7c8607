#include "quant/placement/weight_rounding.h"

#include "graph/ops/quantization.h"

namespace kiln {
namespace {

/// A weight's error in steps, and its position, which settles ties.
using Candidate = std::pair<float, size_t>;

/// `candidates` is working memory.
void balance(std::span<const float> reals, float scale, std::span<int8_t> steps,
             std::vector<Candidate>& candidates) {
  candidates.clear();
  double excess = 0;
  for (size_t i = 0; i < steps.size(); ++i)
    excess += candidates.emplace_back(static_cast<float>(steps[i]) - reals[i] / scale, i).first;
  // No error is beyond half a step, so enough of them lean the wrong way, and no step leaves the range.
  const auto count = static_cast<size_t>(std::abs(std::nearbyint(excess)));
  if (count == 0) return;
  if (excess > 0) {
    for (Candidate& candidate : candidates) candidate.first = -candidate.first;
  }
  std::ranges::nth_element(candidates, candidates.begin() + static_cast<ptrdiff_t>(count));
  for (const auto& [error, i] : std::span(candidates).first(count))
    steps[i] = static_cast<int8_t>(steps[i] + (excess > 0 ? -1 : 1));
}

}  // namespace

std::array<Tensor, 3> round_weights(const Tensor& weights) {
  const Tensor reals = weights.converted(DataType::kFloat32);
  auto [steps, scales, zero_points] = quantize_filters(reals);
  const int64_t filter_size = reals.size() / reals.shape()[0];
  const int64_t taps = filter_size / reals.shape()[1];
  const int64_t run = taps > 1 ? taps : filter_size;
  std::vector<Candidate> candidates;
  for (int64_t start = 0; start < reals.size(); start += run) {
    balance(reals.values<float>().subspan(start, run), scales.values<float>()[start / filter_size],
            steps.values<int8_t>().subspan(start, run), candidates);
  }
  return {steps, scales, zero_points};
}

}  // namespace kiln
