// Paddings that an exporter may have computed from a size. None is re-derived, since networks also write the
// same numbers by hand: a size works if both readings agree on it.
#include <bit>

#include "builder/sizes/rules.h"
#include "graph/ops/indexing.h"

namespace kiln::sizes {
namespace {

/// Networks round sizes up to their total stride, which is a power of two, or to a small window.
constexpr int64_t kLargestStride = 128;
constexpr int64_t kLargestWindow = 16;
constexpr Padding kNoPadding;

/// Whether the padding may fill the axis up to a multiple or to a fixed size, and would not do so now.
bool may_round_up(const Axis& axis, const Padding& padding) {
  const int64_t total = padding.before + padding.after;
  const bool is_one_sided = padding.before == 0;
  if (axis.declared() == axis.size() || (!is_one_sided && padding.after != padding.before + 1)) return false;
  if (total >= kLargestWindow) return true;
  for (int64_t multiple = total + 1; multiple <= kLargestStride; ++multiple) {
    if (multiple > kLargestWindow && !std::has_single_bit(static_cast<uint64_t>(multiple))) continue;
    if ((axis.declared() + total) % multiple == 0 && (axis.size() + total) % multiple != 0) return true;
  }
  return false;
}

Axis padded(Step& step, const Axis& axis, Padding padding) {
  const int64_t total = padding.before + padding.after;
  Axis result = axis.resized(axis.declared() + total, axis.size() + total);
  if (may_round_up(axis, padding)) {
    padding.assumption = step.assume(fmt::format("its padding of {} may be fixed, or round {} {} up to {}",
                                                 total, axis.declared(), step.unit(axis), result.declared()));
    result.factors[0].assumptions.insert(*padding.assumption);
  }
  result.factors[0].padding = padding;
  return result;
}

/// The window as if it did the padding of the Pad before it too.
WindowAxis with_padding(WindowAxis window, const Padding& padding) {
  window.input -= padding.before + padding.after;
  window.pad_before += padding.before;
  window.pad_after += padding.after;
  return window;
}

/// The window with TensorFlow's SAME padding, of which an odd one goes to the end unless `is_lower`.
WindowAxis as_same(WindowAxis window, bool is_lower) {
  window.output = ceil_div(window.input, window.stride);
  const int64_t total =
      std::max<int64_t>(0, (window.output - 1) * window.stride + window.span() - window.input);
  window.pad_before = is_lower ? total - total / 2 : total / 2;
  window.pad_after = total - window.pad_before;
  return window;
}

}  // namespace

Axes follow_pad(Step& step) {
  const Pad& op = *step.op().as<Pad>();
  Axes axes = step.input(0).axes;
  const std::vector<Pad::Margins> margins = op.margins(axes.size());
  const bool may_be_frozen = !step.is_literal() && step.change() == Change::kSizes;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto [before, after] = margins[i];
    if (before == 0 && after == 0) continue;
    const bool is_computed = (step.parameter_sources() & axes[i].origins()) != 0 ||
                             step.declared_output()[i] != axes[i].declared() + before + after;
    axes[i] = may_be_frozen && !is_computed && before >= 0 && after >= 0
                  ? padded(step, axes[i], {before, after})
                  : axes[i].touched();
  }
  return axes;
}

void check_same_padding(Step& step, AutoPad mode, const Geometry& declared, const Geometry& now,
                        Axes& output) {
  if (step.is_literal() || mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower) return;
  const Axes& input = step.input(0).axes;
  for (size_t i = 2; i < input.size(); ++i) {
    const Padding& padding = input[i].factors.size() == 1 ? input[i].factors[0].padding : kNoPadding;
    if (mode == AutoPad::kValid && padding.before + padding.after == 0) continue;
    const size_t index = declared.axes.size() + i - input.size();
    const WindowAxis written = with_padding(declared.axes[index], padding);
    const bool is_lower = written.pad_before > written.pad_after;
    const WindowAxis same = as_same(written, is_lower);
    if (written.pad_before != same.pad_before || written.pad_after != same.pad_after) continue;

    // The window explains the Pad, which therefore does not round up.
    if (padding.assumption) step.confirm(*padding.assumption, output[i]);
    if (written.stride > 1 && written.pad_before != written.pad_after) step.note_uneven_same_padding();
    const WindowAxis kept = with_padding(now.axes[index], padding);
    const WindowAxis derived = as_same(kept, is_lower);
    if (kept.input == written.input ||
        (kept.pad_before == derived.pad_before && kept.output == derived.output))
      continue;
    step.doubt_padding(fmt::format(
        "its padding of {} and {} may be fixed, or TensorFlow's SAME, which is {} and {} for {} {}",
        kept.pad_before, kept.pad_after, derived.pad_before, derived.pad_after, kept.input,
        step.unit(input[i])));
  }
}

}  // namespace kiln::sizes
