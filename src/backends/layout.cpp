#include "backends/layout.h"

#include <algorithm>

#include "graph/ops/movement.h"

namespace kiln {
namespace {

// Where sizes must be compared or divided, this stands in for the batch. It is a prime above any size of one
// sample, so that a relation which holds for it holds for every batch.
constexpr __int128 kSymbolicBatch = (int64_t{1} << 40) + 15;

__int128 symbolic(Extent extent) { return extent.fixed + extent.per_sample * kSymbolicBatch; }

bool is_unit(Extent size) { return size == Extent(1); }

/// Whether an axis of this size and stride can be merged with the one before it, of `outer_stride`.
bool continues(Extent outer_stride, Extent size, Extent stride) {
  return symbolic(outer_stride) == symbolic(size) * symbolic(stride);
}

}  // namespace

Extent operator*(Extent a, Extent b) {
  KILN_CHECK(a.is_fixed() || b.is_fixed());
  return {a.fixed * b.fixed, a.fixed * b.per_sample + a.per_sample * b.fixed};
}

Ints at_batch(const Extents& extents, int64_t batch) {
  Ints values;
  values.reserve(extents.size());
  for (const Extent extent : extents) values.push_back(extent.at(batch));
  return values;
}

Extent product(const Extents& extents) {
  Extent result = 1;
  for (const Extent extent : extents) result = result * extent;
  return result;
}

Ints channels_last_order(size_t rank) {
  Ints order = identity_permutation(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Layout Layout::dense(DataType type, const Extents& shape, const Ints& order, int64_t alignment) {
  Layout layout = {type, shape, Extents(shape.size())};
  Extent stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    layout.strides[*axis] = stride;
    const Extent size = shape[*axis];
    const bool padded = axis == order.rbegin() && size.is_fixed();
    stride = stride * (padded ? round_up(size.fixed, alignment) : size);
  }
  return layout;
}

bool Layout::is_row_major() const {
  Layout wanted = dense(type, shape, identity_permutation(rank()));
  wanted.buffer = buffer;
  wanted.offset = offset;
  return coincides_with(wanted);
}

std::optional<int64_t> Layout::pixel_pitch() const {
  if (rank() < 2 || !shape[1].is_fixed() || (!is_unit(shape[1]) && strides[1] != Extent(1)))
    return std::nullopt;
  const Layout pixels = sliced(1, 0, 1);
  if (is_unit(product(pixels.shape))) return shape[1].fixed;
  const std::optional<Layout> line = pixels.reshaped({product(pixels.shape)});
  if (!line || !line->strides[0].is_fixed() || line->strides[0].fixed < shape[1].fixed) return std::nullopt;
  return line->strides[0].fixed;
}

Ints Layout::axis_order() const {
  Ints order = identity_permutation(rank());
  const auto distance = [&](int64_t axis) {
    const __int128 stride = symbolic(strides[axis]);
    // A broadcast axis says nothing about the order of the others, and goes outside them.
    return stride == 0 ? kSymbolicBatch * kSymbolicBatch : std::max(stride, -stride);
  };
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return distance(a) > distance(b); });
  return order;
}

bool Layout::coincides_with(const Layout& other) const {
  if (buffer != other.buffer || type != other.type || offset != other.offset || shape != other.shape)
    return false;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (!is_unit(shape[axis]) && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

Layout Layout::transposed(const Ints& permutation) const {
  return {type, permuted(shape, permutation), permuted(strides, permutation), offset, buffer, quantization};
}

Layout Layout::sliced(size_t axis, Extent start, Extent count, int64_t step) const {
  Layout result = *this;
  result.offset = offset + start * strides[axis];
  result.shape[axis] = count;
  result.strides[axis] = strides[axis] * step;
  return result;
}

Layout Layout::broadcast_to(const Extents& target) const {
  Layout result = {type, target, Extents(target.size()), offset, buffer, quantization};
  for (size_t i = 1; i <= rank(); ++i) {
    if (shape[rank() - i] == target[target.size() - i])
      result.strides[target.size() - i] = strides[rank() - i];
  }
  return result;
}

std::optional<Layout> Layout::reshaped(const Extents& target) const {
  Layout result = {type, target, Extents(target.size(), 1), offset, buffer, quantization};
  // From the innermost axis outwards, each target axis takes its elements from a run of evenly spaced ones.
  size_t unread = rank();
  __int128 run_length = 1;
  Extent run_stride = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    const __int128 size = symbolic(target[axis]);
    if (size == 0) return result;
    while (run_length % size != 0) {
      KILN_CHECK(unread > 0);
      --unread;
      if (is_unit(shape[unread])) continue;
      if (run_length == 1) run_stride = strides[unread];
      if (symbolic(strides[unread]) != symbolic(run_stride) * run_length) return std::nullopt;
      run_length *= symbolic(shape[unread]);
    }
    if (!run_stride.is_fixed() && !target[axis].is_fixed()) return std::nullopt;
    result.strides[axis] = run_stride;
    run_stride = run_stride * target[axis];
    run_length /= size;
  }
  return result;
}

std::vector<Layout> coalesce(std::vector<Layout> layouts) {
  const Ints order = layouts[0].axis_order();
  std::vector<Layout> merged;
  for (Layout& layout : layouts) {
    layout = layout.transposed(order);
    merged.push_back({layout.type, {}, {}, layout.offset, layout.buffer, layout.quantization});
  }
  for (size_t axis = 0; axis < order.size(); ++axis) {
    const Extent size = layouts[0].shape[axis];
    if (is_unit(size)) continue;
    bool joins = merged[0].rank() > 0;
    for (size_t i = 0; i < layouts.size() && joins; ++i) {
      joins = continues(merged[i].strides.back(), size, layouts[i].strides[axis]);
    }
    for (size_t i = 0; i < layouts.size(); ++i) {
      if (!joins) {
        merged[i].shape.emplace_back(1);
        merged[i].strides.emplace_back();
      }
      merged[i].shape.back() = merged[i].shape.back() * size;
      merged[i].strides.back() = layouts[i].strides[axis];
    }
  }
  for (Layout& layout : merged) {
    if (layout.rank() == 0) layout.shape = layout.strides = {1};
  }
  return merged;
}

}  // namespace kiln
