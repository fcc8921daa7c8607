// What an axis of a tensor is made of, at the size that a model declares and at another.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/shape.h"

namespace kiln::sizes {

/// Bit i stands for axis i of the network's inputs, where the request changes it.
using Origins = int64_t;

struct Axis;
using Axes = std::vector<Axis>;

/// What a Pad with constant amounts has added.
struct Padding {
  int64_t before = 0;
  int64_t after = 0;
  /// That the amounts do not round the size up, where that matters.
  std::optional<int64_t> assumption;
};

/// A size that either follows from the inputs' sizes, or is fixed.
struct Factor {
  int64_t declared = 1;
  int64_t size = 1;
  /// None if it is fixed.
  Origins origins = 0;
  /// The axes that were joined into it, if it is a sum.
  Axes parts;
  /// The numbers of the assumptions that it rests on; see Step::assume().
  std::set<int64_t> assumptions;
  /// It is an input's own axis, and no layer has worked along it.
  bool is_untouched = false;
  /// Until the next layer works along it.
  Padding padding;
  /// The node whose windows tiled a map to give it, as adaptive pooling does, until its cells are mixed.
  std::optional<size_t> pooled_by;
};

/// A product of factors, outermost first: flattening [C, H, W] gives three.
struct Axis {
  std::vector<Factor> factors;

  static Axis fixed(int64_t size);
  static Axis sum(Axes parts);

  int64_t declared() const;
  int64_t size() const;
  Origins origins() const;
  bool is_single() const { return declared() == 1 && size() == 1; }
  /// Whether every position means what it did. An equal size is not enough: 4x6 may have become 6x4.
  bool is_unchanged() const;
  /// Those of the factors that are not fixed.
  std::set<int64_t> assumptions() const;
  /// The same axis after a layer that works along it.
  Axis touched() const;
  /// One factor of these sizes, with the same origins and assumptions.
  Axis resized(int64_t declared_size, int64_t new_size) const;
  /// "20x4x4", with the declared or the new sizes.
  std::string describe(int64_t Factor::*which) const;

  /// Where a declared position lies now. That is known for both ends, and in a sum also between two parts and
  /// within a fixed one.
  std::optional<int64_t> moved(int64_t position) const;
  /// What lies between two positions that moved() knows.
  Axis between(int64_t start, int64_t end) const;
};

/// The product of the axes.
Axis flattened(std::span<const Axis> axes);

struct Regrouping {
  Axes axes;
  /// Where a factor that is not fixed had to be cut in two. The inner piece is taken to be fixed.
  struct Cut {
    size_t outer_axis = 0;
    size_t inner_axis = 0;
    size_t inner_factor = 0;
  };
  std::vector<Cut> cuts;
};

/// The factors of `input`, in their order, as axes of the `declared` sizes. Nothing if there is no such
/// grouping. A factor that grows from 1 would fit several axes; it goes to the only one that `may_grow`.
std::optional<Regrouping> regroup(const Axes& input, const Shape& declared,
                                  const std::vector<bool>& may_grow);

}  // namespace kiln::sizes
