// The gathers and the scatters.
#include "graph/ops/gathering.h"

#include <fmt/ranges.h>

#include <bit>

#include "backends/cuda/tactics/tactics.h"
#include "graph/ops/indexing.h"
#include "graph/ops/movement.h"

namespace kiln::cuda {
namespace {

Lookup lookup_of(const Step& step) {
  return Lookup::of(step.op, step.input_types(step.max_batch)).value_or(Lookup());
}

/// An operand over another shape, given its own axis for each of that.
Layout laid_over(const Extents& shape, const Layout& operand, const Ints& axes) {
  return {operand.type, shape, Lookup::spread(operand.strides, axes), operand.offset, operand.buffer};
}

std::span<const Extent> chosen(const Lookup& lookup, const Extents& by_axis) {
  return std::span(by_axis).subspan(lookup.first_axis, lookup.depth);
}

std::string spell_array(std::span<const Extent> extents) {
  std::vector<std::string> items;
  for (const Extent extent : extents) items.push_back(spell(extent));
  return fmt::format("Array<Extent, {}>{{{{{}}}}}", items.size(), fmt::join(items, ", "));
}

KernelWriter lookup_writer(const Step& step, const Lookup& lookup, std::string function) {
  KernelWriter writer(step, "gathering.cuh", std::move(function));
  writer.value_type(is_float(step.inputs[0].type));
  writer.number("kDepth", static_cast<int64_t>(lookup.depth));
  writer.constant("kChosenSizes", spell_array(chosen(lookup, step.inputs[0].shape)));
  writer.constant("kIndexStride", spell(lookup.depth > 1 ? step.inputs[1].strides.back() : Extent()));
  return writer;
}

Kernel make_gather(const Step& step) {
  const Lookup lookup = lookup_of(step);
  const Layout& output = step.outputs[0];
  const std::vector<Layout> layouts =
      coalesce({output, laid_over(output.shape, step.inputs[0], lookup.data_axes),
                laid_over(output.shape, step.inputs[1], lookup.index_axes)});
  Walk walk(layouts[0]);
  const bool lanes_share_indices = layouts[2].strides[walk.lanes().axis] == Extent(0);
  if (lanes_share_indices) walk.widen(output.type);
  // The chosen axes add to every offset, so they must keep the vectors aligned too.
  const std::span<const Extent> strides = chosen(lookup, step.inputs[0].strides);
  const auto is_aligned = [&](Extent stride) { return stride.is_multiple_of(walk.lane_count); };
  const bool vectors = std::ranges::all_of(strides, is_aligned) && has_vectors(layouts[1], walk.lanes());

  KernelWriter writer = lookup_writer(step, lookup, "gather");
  writer.constant("kOutput", spell(layouts[0], walk.lanes()));
  writer.constant("kData", spell(layouts[1], walk.lanes(), vectors));
  writer.constant("kIndices", spell(layouts[2], {}));
  writer.constant("kChosenStrides", spell_array(strides));
  return writer.finish(walk);
}

std::string_view spell_update(ScatterReduction reduction) {
  switch (reduction) {
    case ScatterReduction::kNone: break;
    case ScatterReduction::kAdd: return "element + update";
    case ScatterReduction::kMul: return "element * update";
    case ScatterReduction::kMax: return "update > element || update != update ? update : element";
    case ScatterReduction::kMin: return "update < element || update != update ? update : element";
  }
  return "update";
}

/// Every owner reads all indices, so more than keep the device busy only add work.
int64_t owner_count(const Step& step, const Lookup& lookup) {
  constexpr int64_t kEnoughThreads = 1 << 15;
  const Shape shape = step.output_shape();
  const int64_t choices = element_count(std::span(shape).subspan(lookup.first_axis, lookup.depth));
  const int64_t wanted = ceil_div(kEnoughThreads, element_count(shape) / choices);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(wanted, choices))));
}

Kernel make_scatter(const Step& step) {
  const Lookup lookup = lookup_of(step);
  const Layout& output = step.outputs[0];
  const Layout& indices = step.inputs[1];
  const Layout& updates = step.inputs[2];

  // Each axis of the updates runs along one of the data, or else belongs to the list.
  Ints index_axes(output.rank(), Lookup::kNoAxis);
  Ints update_axes = index_axes;
  Ints listed_index_axes = {Lookup::kNoAxis};
  Ints listed_update_axes = listed_index_axes;
  Extents list = {1};
  for (int64_t axis = 0; axis < std::ssize(updates.shape); ++axis) {
    if (const int64_t data_axis = lookup.data_axes[axis]; data_axis != Lookup::kNoAxis) {
      index_axes[data_axis] = lookup.index_axes[axis];
      update_axes[data_axis] = axis;
    } else {
      listed_index_axes.push_back(lookup.index_axes[axis]);
      listed_update_axes.push_back(axis);
      list.push_back(updates.shape[axis]);
    }
  }
  const Extents reach = Lookup::spread(updates.shape, update_axes);
  const int64_t owners = owner_count(step, lookup);
  Walk walk(output);
  for (size_t i = 0; i < lookup.depth; ++i) walk.steps[lookup.first_axis + i] = i == 0 ? owners : 1;

  KernelWriter writer = lookup_writer(step, lookup, "scatter");
  writer.number("kRank", std::ssize(output.shape));
  writer.number("kFirstAxis", static_cast<int64_t>(lookup.first_axis));
  writer.number("kOwners", owners);
  writer.constant("kOutput", spell(output, {}));
  writer.constant("kData", spell(step.inputs[0], {}));
  writer.constant("kReach", spell_array(reach));
  writer.constant("kIndices", spell(laid_over(reach, indices, index_axes), {}));
  writer.constant("kUpdates", spell(laid_over(reach, updates, update_axes), {}));
  writer.constant("kList", spell(Walk(list, identity_permutation(list.size()))));
  writer.constant("kListedIndices", spell(laid_over(list, indices, listed_index_axes), {}));
  writer.constant("kListedUpdates", spell(laid_over(list, updates, listed_update_axes), {}));
  writer.function("Value updated([[maybe_unused]] Value element, Value update)",
                  spell_update(scatter_reduction(step.op).value_or(ScatterReduction::kNone)));
  return writer.finish(walk);
}

}  // namespace

void add_gathering_tactics(Table& table, const Target& target) {
  table.add(only_tactic<Gather, GatherElements, GatherND>("gather", target, make_gather));
  const auto scatter_offer = [target](const Step& step) -> std::optional<Offer> {
    if (!scatter_reduction(step.op)) return std::nullopt;
    Offer offer = {microseconds_for(0, step, target)};
    // A reduction accumulates in the output.
    if (step.op.needs_fp32()) offer.output.type = compute_type(step.outputs[0].type);
    return offer;
  };
  table.add({"scatter", scatter_offer, make_scatter});
}

}  // namespace kiln::cuda
