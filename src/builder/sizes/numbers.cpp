#include "builder/sizes/numbers.h"

#include "builder/sizes/rules.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matrix.h"
#include "graph/ops/ordering.h"
#include "graph/ops/reshaping.h"

namespace kiln::sizes {
namespace {

/// Smaller numbers are too common, as scales and limits, to be taken for an input's size.
constexpr double kSmallestTellingSize = 32;
/// Up to here lie the scales of activations and attention, which any small map may happen to match.
constexpr double kLargestCommonScale = 8;
/// Pictures are scaled by numbers up to about this, whatever their size.
constexpr double kBrightest = 255;
/// A sum over the positions may be divided by their number times that of the channels.
constexpr double kMostChannels = 4096;

bool is_near(double a, double b) { return std::abs(a - b) < 1e-6 * a; }

bool is_multiple(double number, double of) { return is_near(number, std::round(number / of) * of); }

bool counts_terms(double count, const Terms& terms) {
  if (terms.changing < 2) return false;
  if (count <= kMostChannels * terms.changing && is_multiple(count, terms.changing)) return true;
  const auto is_their_number = [&](double number) {
    return is_multiple(number, terms.changing) && is_multiple(terms.all, number);
  };
  return is_their_number(count + 1) || (count > kLargestCommonScale && is_their_number(count * count));
}

/// Whether it is the product of the factors that change, or of some neighbours of which one does.
bool counts_positions(double count, const Axes& axes) {
  const std::vector<Factor> factors = flattened(axes).factors;
  double changing = 1;
  for (size_t first = 0; first < factors.size(); ++first) {
    if (factors[first].origins != 0) changing *= static_cast<double>(factors[first].declared);
    int64_t declared = 1;
    int64_t size = 1;
    for (const Factor& factor : std::span(factors).subspan(first)) {
      declared *= factor.declared;
      size *= factor.size;
      if (declared != size && is_near(count, static_cast<double>(declared))) return true;
    }
  }
  return is_near(count, changing);
}

/// Coordinates are scaled by the last position along an axis, and dot products by the root of its size.
bool derives_from(double count, const Axis& axis) {
  const auto declared = static_cast<double>(axis.declared());
  if (axis.declared() == axis.size()) return false;
  return is_near(count * count, declared) || (is_near(count + 1, declared) && !is_near(count, kBrightest));
}

bool has_weights(const Step& step) {
  const Op& op = step.op();
  if (op.as<MatMul>() != nullptr) return step.input(0).is_baked() || step.input(1).is_baked();
  return op.as<Conv>() != nullptr || op.as<ConvTranspose>() != nullptr || op.as<Linear>() != nullptr;
}

/// Those that this node itself adds up.
Terms own_terms(const Step& step) {
  const Axes& axes = step.input(0).axes;
  const auto* reduce = step.op().as<Reduce>();
  const bool is_mean = reduce != nullptr && reduce->reduction == Reduction::kMean;
  const bool adds = is_mean || (reduce != nullptr && reduce->reduction == Reduction::kSum);
  Terms terms;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const bool is_summed = adds ? reduces(*reduce, axis, axes.size())
                                : step.op().as<MatMul>() != nullptr && axis + 1 == axes.size();
    if (!is_summed) continue;
    for (const Factor& factor : axes[axis].factors) {
      terms.all *= static_cast<double>(factor.declared);
      if (factor.origins != 0) terms.changing *= static_cast<double>(factor.declared);
    }
  }
  // A mean is seldom scaled by its count again, so a small match is chance.
  return is_mean && terms.changing <= kLargestCommonScale ? Terms() : terms;
}

}  // namespace

void check_number(const Step& step, const Trace& data, double number) {
  const double count = std::max(std::abs(number), 1 / std::abs(number));
  if (step.change() == Change::kBatch || step.is_literal() || !std::isfinite(count)) return;
  if (data.is_feature && count >= kSmallestTellingSize && step.is_input_size(count))
    fail("its constant {:g} may stand for the size of the input", number);
  if (counts_terms(count, data.terms))
    fail("its constant {:g} may stand for the number of positions that were summed", number);
  if (count <= (data.is_feature ? kLargestCommonScale : kBrightest + 1)) return;
  if (counts_positions(count, data.axes) ||
      std::ranges::any_of(data.axes, [&](const Axis& axis) { return derives_from(count, axis); })) {
    fail("its constant {:g} may stand for a size of its {} input", number, to_string(data.declared_shape()));
  }
}

bool gives_positions(const Step& step, DataType type) {
  const Op& op = step.op();
  if (step.change() == Change::kBatch || step.is_literal()) return false;
  if (step.input_count() == 0 || op.as<ShapeOf>() != nullptr) return false;
  const Axes& axes = step.input(0).axes;
  const auto ranks_along_change = [&](const auto* ranking) {
    return ranking != nullptr && axes[normalize_axis(ranking->axis, axes.size())].origins() != 0;
  };
  if (!is_float(type) && (ranks_along_change(op.as<TopK>()) || ranks_along_change(op.as<TopIndices>())))
    return true;

  return step.input(0).holds_positions || (op.as<Binary>() != nullptr && step.input(1).holds_positions);
}

Terms summed_terms(const Step& step) {
  if (step.input_count() == 0 || step.op().as<ShapeOf>() != nullptr) return {};
  const Terms own = own_terms(step);
  if (has_weights(step)) return own.changing > 1 ? own : Terms();
  Terms earlier;
  for (size_t i = 0; i < step.input_count(); ++i) earlier = std::max(earlier, step.input(i).terms);
  // A sum of sums is divided by both counts, or by the later one if the earlier has been divided already.
  return {own.changing > 1 ? own.changing : earlier.changing,
          std::min(own.all * earlier.all, static_cast<double>(kMaxElements))};
}

}  // namespace kiln::sizes
