#include "backends/cuda/tactics/depthwise_schedule.h"

#include "backends/cuda/tactics/quantized_filters.h"

namespace kiln::cuda::depthwise {
namespace {

/// Whether a part multiplies terms of this type, as its input is stored.
bool multiplies(const Step& part, DataType terms) {
  if (!is_packable_conv(part) || part.inputs[Conv::kWeights].type != terms) return false;
  const bool is_int8 = static_cast<bool>(part.inputs[Conv::kWeights].filters);
  return terms == (is_int8 ? DataType::kInt8 : DataType::kFloat16) &&
         is_int8 == static_cast<bool>(part.inputs[Conv::kData].quantization) && ConvProblem(part).inputs > 0;
}

/// Whether its result is rounded to such terms, with no skip.
bool yields(const Step& part, DataType terms) {
  return part.inputs.size() <= Conv::kSkip && part.outputs[0].type == terms;
}

bool is_pointwise(const Step& part, DataType terms) {
  if (!multiplies(part, terms) || passes_of(part) > 1 || !has_exact_sums(part)) return false;
  const ConvProblem conv(part);
  return conv.groups == 1 && conv.geometry.height().is_pointwise() && conv.geometry.width().is_pointwise();
}

/// The size of the fewest equal pieces of at most `most` that cover `whole`.
int64_t even_share(int64_t whole, int64_t most) { return ceil_div(whole, ceil_div(whole, most)); }

bool has_form(const Step& step, Form form) {
  constexpr int64_t kMostTaps = 81;
  constexpr int64_t kMostSide = 1 << 20;
  const std::span<const Step> all = step.all_parts();
  if (std::ssize(all) != 1 + int{form.expands} + int{form.projects}) return false;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!is_packable_conv(all[i]) || (i > 0 && !step.is_link(i, Conv::kData))) return false;
  }
  const Parts parts(step, form);
  const DataType terms = parts.terms();
  const ConvProblem conv(parts.filter);
  // The padding of a pixel may hold NaN, which a weight of 0 would not cancel.
  if (terms == DataType::kFloat16 && ConvProblem(all[0]).inputs % parts.cell_channels() != 0) return false;
  for (const WindowAxis& axis : conv.geometry.axes) {
    if (std::max({axis.input, axis.output, axis.stride, axis.span()}) > kMostSide) return false;
  }
  return multiplies(parts.filter, terms) && yields(parts.filter, terms) && conv.groups == conv.inputs &&
         conv.groups == conv.outputs && conv.geometry.taps() <= kMostTaps &&
         (!form.expands || (is_pointwise(*parts.expansion, terms) && yields(*parts.expansion, terms))) &&
         (!form.projects || is_pointwise(*parts.projection, terms));
}

}  // namespace

bool is_clamp(const Activation& activation) {
  return activation.is_identity() || activation.function == UnaryFunction::kRelu ||
         (activation.function == UnaryFunction::kClip && activation.alpha < activation.beta);
}

Schedule::Schedule(const Step& step, Form form, const Tile& tile)
    : form(form), conv(Parts(step, form).filter) {
  const Parts parts(step, form);
  const WindowAxis& y = conv.geometry.height();
  const WindowAxis& x = conv.geometry.width();
  slices = ceil_div(conv.outputs, 2 * parts.cell_channels());
  input_planes = ceil_div(step.inputs[Conv::kData].shape[1].fixed, parts.cell_channels());

  tile_width = even_share(x.output, tile.width);
  bands = kStrips / tile.width;
  strip_height = ceil_div(even_share(y.output, tile.height), bands);
  patch_width = (tile_width - 1) * x.stride + x.span();
  patch_height = (bands * strip_height - 1) * y.stride + y.span();
  if (form.expands)
    source_groups = ceil_div(std::min(patch_width, x.input) * std::min(patch_height, y.input), kStrips);
  if (form.projects) {
    const int64_t outputs = round_up(step.outputs[0].shape[1].fixed, 16);
    projection_lanes = outputs % 32 == 0 ? 8 : 4;
    projection_runs = outputs / (4 * projection_lanes);
  }
}

void Schedule::share_among(int64_t warp_count) {
  warps = warp_count;
  block_slices = form.projects ? slices : warps;
  if (form.projects) {
    // More rows share their weights, but half of the warps should have work.
    const auto suits = [&](int64_t rows) {
      return strip_height % rows == 0 && 2 * projection_runs * strip_height / rows >= warps;
    };
    projection_rows = 16 / projection_lanes;
    while (projection_rows > 1 && !suits(projection_rows)) --projection_rows;
  }

  // The distances keep the cells that a warp reads or writes together off each other's banks.
  const int64_t pixels = patch_height * round_up(patch_width, conv.geometry.width().stride);
  if (form.expands) {
    // Each warp has a slice of its own, whose planes end in a spare cell.
    pixel_cells = 1;
    plane_cells = round_up(pixels + 1 + 4, 8) - 4;
    source_start = 2 * plane_cells * warps;
  } else {
    pixel_cells = 2 * block_slices + 1;
    plane_cells = 1;
    source_start = pixels * pixel_cells;
  }
  places_start = source_start + source_groups * kStrips * (input_planes | 1);
  results_start = places_start + source_groups * kStrips * int64_t{sizeof(int32_t)} / kCellBytes;
  cells = results_start + (form.projects ? slices * strip_height * kLanesInWarp : 0);
}

int64_t Schedule::blocks(int64_t batch) const {
  return conv.samples.at(batch) * ceil_div(conv.geometry.height().output, bands * strip_height) *
         ceil_div(conv.geometry.width().output, tile_width) * ceil_div(slices, block_slices);
}

std::optional<Choice> choose_schedule(const Step& step, Form form, const Tile& tile, const Target& target) {
  // More would leave each too few registers.
  constexpr int64_t kMostWarps = 12;
  // More take so much shared memory that too few warps are left to hide each other's latency.
  constexpr int64_t kMostSourceGroups = 24;
  if (!has_form(step, form)) return std::nullopt;
  Schedule schedule(step, form, tile);
  if (schedule.source_groups > kMostSourceGroups) return std::nullopt;
  std::optional<Choice> best;
  for (int64_t warps = 1; warps <= std::min(schedule.slices, kMostWarps); ++warps) {
    // Of those that need as many rounds, the fewest idle least, and the most load the quarters evenly.
    if (warps != even_share(schedule.slices, warps) && warps != kMostWarps) continue;
    schedule.share_among(warps);
    const std::optional<double> microseconds = estimate(schedule, step, target);
    if (microseconds && (!best || *microseconds < best->microseconds)) best = {schedule, *microseconds};
  }
  return best;
}

}  // namespace kiln::cuda::depthwise
