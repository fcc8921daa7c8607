#include "quant/ranges/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace kiln {
namespace {

constexpr size_t kPieceSize = 16384;

/// Calls visit(piece, result) on all threads, and returns each thread's result.
template <class Result, class Visit>
std::vector<Result> fold_pieces(std::span<const float> values, ThreadPool& pool, const Visit& visit) {
  const auto pieces = static_cast<int64_t>((values.size() + kPieceSize - 1) / kPieceSize);
  std::vector<Result> results(pieces > 1 ? pool.size() : 1);
  if (pieces <= 1) {
    visit(values, results[0]);
    return results;
  }
  pool.for_each(pieces, [&](int64_t piece, int thread) {
    const std::span<const float> rest = values.subspan(piece * kPieceSize);
    visit(rest.first(std::min(kPieceSize, rest.size())), results[thread]);
  });
  return results;
}

}  // namespace

float peak_of(std::span<const float> values, ThreadPool& pool) {
  // Without the sign, floats are ordered as their bits are, with infinity and then NaN on top.
  const auto peaks = fold_pieces<int32_t>(values, pool, [](std::span<const float> piece, int32_t& result) {
    int32_t peak = result;
    for (const float value : piece) peak = std::max(peak, std::bit_cast<int32_t>(value) & INT32_MAX);
    result = peak;
  });
  return std::bit_cast<float>(std::ranges::max(peaks));
}

void Histogram::add(std::span<const float> values, ThreadPool& pool) {
  const double bins_per_unit = kBins / double{peak};
  const auto count = [bins_per_unit](std::span<const float> piece, Counts& result) {
    for (const float value : piece) {
      const double position = std::min<double>(kBins - 1, std::abs(value) * bins_per_unit);
      result[static_cast<int>(position)] += value != 0 ? 1 : 0;
    }
  };
  for (const Counts& part : fold_pieces<Counts>(values, pool, count))
    std::ranges::transform(counts, part, counts.begin(), std::plus());
}

}  // namespace kiln
