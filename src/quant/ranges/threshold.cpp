// Positions are in bins. A search tries every cut, and running sums make each a loop over the levels only.
#include "quant/ranges/threshold.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kiln {
namespace {

constexpr int kBins = Histogram::kBins;
/// From 0 to 127.
constexpr int kLevels = 128;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Sums of term(count, centre of the bin) over any stretch of bins.
class BinSums {
 public:
  template <class Term>
  BinSums(const Histogram& histogram, const Term& term) {
    for (int bin = 0; bin < kBins; ++bin)
      sums_[bin + 1] = sums_[bin] + term(static_cast<double>(histogram.counts[bin]), bin + 0.5);
  }

  double operator()(int first, int end) const { return sums_[end] - sums_[first]; }

 private:
  std::array<double, kBins + 1> sums_ = {};
};

/// The number of bins to keep. Of cuts that are equally good, the widest clips the least.
template <class Loss>
int best_cut(const Loss& loss_of) {
  constexpr double kRoundingNoise = 1e-10;
  int best = kBins;
  double least = kInfinity;
  for (int cut = kBins; cut >= kLevels; --cut) {
    const double loss = loss_of(cut);
    if (loss >= least - kRoundingNoise) continue;
    best = cut;
    least = loss;
  }
  return best;
}

double x_log_x(double x) { return x > 0 ? x * std::log(x) : 0; }

double magnitude_at(const Histogram& histogram, double position) { return position * histogram.peak / kBins; }

}  // namespace

double entropy_threshold(const Histogram& histogram) {
  const BinSums mass(histogram, [](double count, double) { return count; });
  const BinSums filled(histogram, [](double count, double) { return count > 0 ? 1 : 0; });
  const BinSums information(histogram, [](double count, double) { return x_log_x(count); });
  const double total = mass(0, kBins);

  // P is the kept bins, with the tail added to the last. Q has no tail, and spreads each level's mass evenly
  // over those of its bins that P fills.
  const auto divergence = [&](int cut) {
    const double tail = mass(cut, kBins);
    const double last = mass(cut - 1, cut);
    double sum = information(0, cut - 1) + x_log_x(last + tail);
    for (int level = 0; level < kLevels; ++level) {
      const int first = level * cut / kLevels;
      const int end = (level + 1) * cut / kLevels;
      const bool has_tail = end == cut && tail > 0;
      const double q = mass(first, end);
      if (q == 0 && has_tail) return kInfinity;
      if (q == 0) continue;
      const double bins = filled(first, end) + (has_tail && last == 0 ? 1 : 0);
      sum -= (has_tail ? q + tail : q) * std::log(q / bins);
    }
    return sum / total + std::log((total - tail) / total);
  };
  return magnitude_at(histogram, best_cut(divergence) + 0.5);
}

double percentile_threshold(const Histogram& histogram, double percentile) {
  const BinSums mass(histogram, [](double count, double) { return count; });
  int cut = 1;
  while (cut < kBins && 100 * mass(0, cut) < percentile * mass(0, kBins)) ++cut;
  return magnitude_at(histogram, cut);
}

double mse_threshold(const Histogram& histogram) {
  const BinSums mass(histogram, [](double count, double) { return count; });
  const BinSums sum(histogram, [](double count, double centre) { return count * centre; });
  const BinSums squares(histogram, [](double count, double centre) { return count * centre * centre; });

  const auto squared_error = [&](int cut) {
    const double step = cut / double{kLevels - 1};
    double error = 0;
    for (int level = 0, first = 0; level < kLevels; ++level) {
      // The bins whose centres round to this level.
      const int end = level + 1 < kLevels ? static_cast<int>(std::ceil((level + 0.5) * step - 0.5)) : kBins;
      const double rounded = level * step;
      error += squares(first, end) - 2 * rounded * sum(first, end) + rounded * rounded * mass(first, end);
      first = end;
    }
    return error / mass(0, kBins);
  };
  return magnitude_at(histogram, best_cut(squared_error));
}

}  // namespace kiln
