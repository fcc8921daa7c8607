#pragma once

#include "builder/sizes/walk.h"

namespace kiln::sizes {

/// One node of a walk, as its rule sees it.
class Step {
 public:
  Step(Walk& walk, size_t index);

  /// With its parameters bound for the new sizes, and all that rederive() has changed.
  const Op& op() const { return op_; }
  const Op& declared_op() const { return walk_.declared_.nodes[index_].op; }
  Change change() const { return walk_.change_; }
  /// Whether the model's numbers mean what they say, because no exporter froze them.
  bool is_literal() const { return walk_.is_literal_; }
  size_t index() const { return index_; }
  std::string subject_of(size_t node_index) const { return walk_.graph_.nodes[node_index].subject(); }
  size_t input_count() const { return inputs_.size(); }
  const Trace& input(size_t index) const { return inputs_[index]; }
  /// An empty Tensor unless the input is a constant.
  const Tensor& constant(size_t input) const { return walk_.graph_.values[node().inputs[input]].constant; }
  TensorTypes input_types() const;
  size_t output_count() const { return node().outputs.size(); }
  const Shape& declared_output(size_t index = 0) const;
  /// The outputs at the new sizes.
  TensorTypes infer() const { return op_.infer(input_types()); }
  /// Trace::sources of one item of an attribute; 0 if the model gives it as a constant.
  Origins source(std::string_view attribute, size_t item) const;
  /// The same for all items of all attributes together.
  Origins parameter_sources() const;
  /// Whether `number` is the declared size of an input's axis that changes.
  bool is_input_size(double number) const;
  std::string_view unit(const Axis& axis) const { return walk_.unit(axis.origins()); }

  /// The new sizes of the earlier tensors that were `declared` long on an axis with the origins of `like`.
  std::set<int64_t> sizes_like(const Axis& like, int64_t declared) const;
  /// An axis for a result of the `declared` shape that is uniform along `position`, where the model froze its
  /// size. It is assumed to follow the latest tensor that had the same size there, or is fixed if none had.
  Axis borrow_axis(const Shape& declared, size_t position);
  /// The same where the graph computes the size, from `source`.
  Axis measured_axis(Origins source, int64_t declared, int64_t size) const;

  /// Gives an attribute new items, where they differ from the present ones.
  void rederive(const std::string& attribute, const Ints& items);
  /// Notes a reading that later layers must confirm; `doubt` is the error if none does. Returns its number.
  int64_t assume(const std::string& doubt);
  /// Drops the doubt, and frees the axis from it.
  void confirm(int64_t assumption, Axis& axis);
  /// See Walk::padding_doubt_.
  void doubt_padding(const std::string& doubt);
  void note_uneven_same_padding() { walk_.has_uneven_same_padding_ = true; }

  struct Place {
    size_t input;
    size_t axis;
  };
  /// The axis along which those at `places` are paired, position by position.
  Axis pair(const std::vector<Place>& places, bool broadcasts);
  /// Checks an axis that is summed against weights, which have one number for each declared position.
  void weigh(const Axis& axis);
  /// Fails, naming the constants that the input is made of.
  [[noreturn]] void refuse_constant(size_t input) const;

 private:
  const Node& node() const { return walk_.graph_.nodes[index_]; }
  const Axis& at(Place place) const { return inputs_[place.input].axes[place.axis]; }
  bool stretch_constant(Place place, int64_t size);

  Walk& walk_;
  size_t index_;
  Op op_;
  std::vector<Trace> inputs_;
};

}  // namespace kiln::sizes
