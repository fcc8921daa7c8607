#include "builder/sizes/axis.h"

#include <algorithm>
#include <deque>

namespace kiln::sizes {
namespace {

/// The parts of a sum, or else the axis itself.
std::span<const Axis> parts_of(const Axis& axis) {
  if (axis.factors.size() == 1 && !axis.factors[0].parts.empty()) return axis.factors[0].parts;
  return {&axis, 1};
}

/// Fixed neighbours become one factor, since a reshape may divide them in any way.
std::deque<Factor> merged_factors(const Axes& axes) {
  const auto is_plain = [](const Factor& factor) {
    return factor.origins == 0 && factor.assumptions.empty();
  };
  std::deque<Factor> merged;
  for (const Factor& factor : flattened(axes).factors) {
    if (factor.declared == 1 && factor.size == 1) continue;
    if (!merged.empty() && is_plain(merged.back()) && is_plain(factor)) {
      merged.back().size = merged.back().declared *= factor.declared;
    } else {
      merged.push_back(factor);
    }
  }
  return merged;
}

/// A sum whose parts all end in a fixed multiple of `inner`, without that. The flattened heads of a
/// single-shot detector are joined so, and then reshaped into rows.
std::optional<Factor> divided_sum(const Factor& sum, int64_t inner) {
  if (sum.parts.empty()) return std::nullopt;
  Axes parts;
  for (const Axis& part : sum.parts) {
    std::deque<Factor> factors = merged_factors({part});
    if (factors.empty() || factors.back().origins != 0 || factors.back().size % inner != 0)
      return std::nullopt;
    factors.back().size = factors.back().declared /= inner;
    parts.push_back({{factors.begin(), factors.end()}});
  }
  return Axis::sum(std::move(parts)).factors[0];
}

/// Factors of size 1 that lie between the axes `next` - 1 and `next` fit the end of the one, the start of the
/// other, and whatever follows an axis of size 1.
std::optional<size_t> only_growing_axis(const Shape& declared, const std::vector<bool>& may_grow,
                                        size_t next) {
  std::optional<size_t> found;
  for (size_t axis = next > 0 ? next - 1 : 0; axis < declared.size(); ++axis) {
    if (may_grow[axis] && found) return std::nullopt;
    if (may_grow[axis]) found = axis;
    if (axis >= next && declared[axis] != 1) break;
  }
  return found;
}

}  // namespace

Axis Axis::fixed(int64_t size) { return {{Factor{size, size}}}; }

Axis Axis::sum(Axes parts) {
  if (parts.size() == 1) return parts[0];
  Factor total = {0, 0};
  for (const Axis& part : parts) {
    total.declared += part.declared();
    total.size += part.size();
    total.origins |= part.origins();
    total.assumptions.merge(part.assumptions());
    // Parts of parts are dropped, or a chain of joins could double the description with each link.
    Axis plain = part;
    for (Factor& factor : plain.factors) factor.parts.clear();
    total.parts.push_back(std::move(plain));
  }
  if (total.origins == 0) total.parts.clear();
  return {{total}};
}

int64_t Axis::declared() const {
  int64_t product = 1;
  for (const Factor& factor : factors) product *= factor.declared;
  return product;
}

int64_t Axis::size() const {
  int64_t product = 1;
  for (const Factor& factor : factors) product *= factor.size;
  return product;
}

Origins Axis::origins() const {
  Origins all = 0;
  for (const Factor& factor : factors) all |= factor.origins;
  return all;
}

bool Axis::is_unchanged() const {
  return std::ranges::all_of(factors, [](const Factor& factor) {
    return factor.declared == factor.size && std::ranges::all_of(factor.parts, &Axis::is_unchanged);
  });
}

std::set<int64_t> Axis::assumptions() const {
  std::set<int64_t> all;
  for (const Factor& factor : factors) {
    if (factor.origins != 0) all.insert(factor.assumptions.begin(), factor.assumptions.end());
  }
  return all;
}

Axis Axis::touched() const {
  Axis result = *this;
  for (Factor& factor : result.factors) {
    factor.is_untouched = false;
    factor.padding = {};
    factor.pooled_by.reset();
  }
  return result;
}

Axis Axis::resized(int64_t declared_size, int64_t new_size) const {
  return {{Factor{declared_size, new_size, origins(), {}, assumptions()}}};
}

std::string Axis::describe(int64_t Factor::*which) const {
  Shape shape;
  for (const Factor& factor : factors) shape.push_back(factor.*which);
  return to_string(shape);
}

std::optional<int64_t> Axis::moved(int64_t position) const {
  int64_t before = 0;
  for (const Axis& part : parts_of(*this)) {
    if (position == 0) return before;
    if (position < part.declared()) {
      return position > 0 && part.origins() == 0 ? std::optional(before + position) : std::nullopt;
    }
    position -= part.declared();
    before += part.size();
  }
  return position == 0 ? std::optional(before) : std::nullopt;
}

Axis Axis::between(int64_t start, int64_t end) const {
  Axes taken;
  int64_t first = 0;
  for (const Axis& part : parts_of(*this)) {
    const int64_t overlap = std::min(end, first + part.declared()) - std::max(start, first);
    if (overlap > 0) taken.push_back(overlap == part.declared() ? part : fixed(overlap));
    first += part.declared();
  }
  return sum(std::move(taken));
}

Axis flattened(std::span<const Axis> axes) {
  Axis result;
  for (const Axis& axis : axes) {
    for (const Factor& factor : axis.factors) {
      if (factor.declared != 1 || factor.origins != 0) result.factors.push_back(factor);
    }
  }
  return result;
}

std::optional<Regrouping> regroup(const Axes& input, const Shape& declared,
                                  const std::vector<bool>& may_grow) {
  if (element_count(declared) == 0) return std::nullopt;
  std::deque<Factor> left = merged_factors(input);
  Regrouping result = {Axes(declared.size())};
  const auto place_grown_ones = [&](size_t next) {
    for (; !left.empty() && left.front().declared == 1; left.pop_front()) {
      const std::optional<size_t> axis = only_growing_axis(declared, may_grow, next);
      if (!axis) return false;
      result.axes[*axis].factors.push_back(left.front());
    }
    return true;
  };

  if (!place_grown_ones(0)) return std::nullopt;
  bool is_cut = false;
  size_t cut_axis = 0;
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    std::vector<Factor>& factors = result.axes[axis].factors;
    for (int64_t wanted = declared[axis]; wanted > 1; wanted /= factors.back().declared) {
      Factor& next = left.front();
      if (wanted % next.declared == 0) {
        if (is_cut) result.cuts.push_back({cut_axis, axis, factors.size()});
        is_cut = false;
        factors.push_back(next);
        left.pop_front();
        continue;
      }
      const int64_t inner = next.declared / wanted;
      if (is_cut || next.declared % wanted != 0 || next.size % inner != 0) return std::nullopt;
      const std::optional<Factor> outer = divided_sum(next, inner);
      factors.push_back(outer.value_or(Factor{wanted, next.size / inner, next.origins}));
      if (next.origins != 0) factors.back().assumptions = next.assumptions;
      is_cut = next.origins != 0 && !outer;
      cut_axis = axis;
      next = {inner, inner};
    }
    if (declared[axis] > 1 && !place_grown_ones(axis + 1)) return std::nullopt;
  }
  return result;
}

}  // namespace kiln::sizes
