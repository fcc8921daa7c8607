// Follows a graph at the sizes that it declares and at others, side by side. That shows which of its numbers
// are sizes that an exporter froze, and which constants hold for the declared sizes alone.
#pragma once

#include <map>
#include <set>

#include "builder/sizes/axis.h"
#include "builder/sizes/edit.h"

namespace kiln::sizes {

/// How many numbers were added up to give each element, at the declared sizes.
struct Terms {
  /// Along the axes that change, in the latest sum that had any.
  double changing = 1;
  double all = 1;

  auto operator<=>(const Terms&) const = default;
};

/// What the walk knows of a value.
struct Trace {
  DataType type = DataType::kFloat32;
  Axes axes;
  /// Its contents depend on those of an input.
  bool reads_data = false;
  /// The changing axes whose sizes its contents were computed from.
  Origins reads_sizes = 0;
  /// It has passed a layer with weights, so it is no longer the picture.
  bool is_feature = false;
  /// It holds positions along an axis that changes.
  bool holds_positions = false;
  /// Since the last layer with weights.
  Terms terms;
  /// Unless it reads data, the first few constants that it was made from.
  std::set<ValueId> constants;
  /// Of constants, single numbers made from them, and shape arithmetic: the contents at the new sizes, and
  /// for each element kMeasured and the Origins of the sizes that went into it.
  Tensor contents;
  Tensor sources;

  /// Whether it is the same at every size.
  bool is_baked() const { return !reads_data && reads_sizes == 0; }
  Origins origins() const { return flattened(axes).origins(); }
  Shape shape() const;
  Shape declared_shape() const;
};

/// Marks a number that the graph reads from some tensor's shape, rather than from a constant.
constexpr Origins kMeasured = Origins{1} << kMaxRank;

/// The batch has stricter rules: each sample must stay apart from the others.
enum class Change { kSizes, kBatch };

class Step;

class Walk {
 public:
  /// `declared` is `graph`, specialised for the shapes that it was made for.
  Walk(const Graph& graph, const Graph& declared, Change change);

  /// What makes the graph mean the same for inputs of these shapes. Fails, naming the layer, if that is not
  /// beyond doubt. A Walk runs once.
  std::vector<Edit> run(const std::vector<Shape>& shapes);

 private:
  friend class Step;

  void start(const std::vector<Shape>& shapes);
  void visit(size_t index);
  Trace inherited(const Node& node) const;
  bool computes_scales(const Node& node) const;
  void run_shape_arithmetic(const Node& node, const Op& op);
  void require_samples_apart(const Node& node) const;
  void check_outputs() const;
  /// "the constant 'anchors' (1x2x8400)"
  std::string describe_constants(const Trace& trace) const;
  /// "rows"
  std::string_view unit(Origins origins) const;

  const Graph& graph_;
  const Graph& declared_;
  Change change_;
  bool is_literal_;
  std::vector<Trace> traces_;
  std::vector<bool> is_shape_arithmetic_;
  std::vector<Edit> edits_;
  /// The error for each assumption, until it is confirmed.
  std::map<int64_t, std::string> doubts_;
  int64_t assumption_count_ = 0;
  /// The error for the first window that SAME would now pad otherwise. Even paddings are common everywhere,
  /// so it counts only if some window has SAME's uneven one.
  std::string padding_doubt_;
  bool has_uneven_same_padding_ = false;
  /// The axes met so far that follow the inputs, by their tensor's rank and their declared size.
  struct Sighting {
    size_t position = 0;
    Factor factor;
  };
  std::map<std::pair<size_t, int64_t>, std::vector<Sighting>> sightings_;
};

}  // namespace kiln::sizes
