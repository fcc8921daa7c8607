// One layer while it becomes nodes.
#pragma once

#include "graph/ops/elementwise.h"
#include "importers/caffe/deployment.h"
#include "importers/caffe/weights.h"

namespace kiln::caffe {

/// It follows the shapes at the prototxt's own input size, since they decide how many weights a layer has.
/// The nodes themselves must suit any batch and size.
class Layer {
 public:
  Layer(const LayerText& text, ValueIds bottoms, Graph& graph, Weights& weights)
      : text_(text), bottoms_(std::move(bottoms)), graph_(graph), weights_(weights) {}

  /// A block such as "pooling_param".
  Field& parameters(std::string_view name) const { return text_.block->block(name); }
  const ValueIds& bottoms() const { return bottoms_; }
  ValueId bottom(size_t index = 0) const { return bottoms_[index]; }
  int64_t top_count() const { return std::ssize(text_.tops); }
  Shape shape_of(ValueId value) const { return graph_.values[value].shape; }
  int64_t rank_of(ValueId value) const { return std::ssize(graph_.values[value].shape); }
  /// An axis of the first bottom, counted from the end if negative.
  int64_t axis(int64_t number) const { return normalize_axis(number, rank_of(bottom())); }
  /// The size of the first bottom's second axis.
  int64_t channels() const;

  std::span<const Tensor> stored_blobs() const { return weights_.stored(text_.name); }
  /// All of the layer's blobs, in the file's order.
  std::vector<Tensor> take_blobs(const std::vector<BlobNeed>& needs) {
    return weights_.take(text_.name, needs);
  }

  ValueIds add_all(const Op& op, const ValueIds& inputs, const std::vector<Parameter>& parameters = {});
  ValueId add(const Op& op, const ValueIds& inputs, const std::vector<Parameter>& parameters = {}) {
    return add_all(op, inputs, parameters)[0];
  }
  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId scalar(float value) { return constant(make_tensor<float>({}, {value})); }
  ValueId integers(const Ints& values);

  ValueId unary(const Activation& activation, ValueId x) { return add(Unary{activation}, {x}); }
  ValueId binary(BinaryFunction function, ValueId a, ValueId b) { return add(Binary{function}, {a, b}); }
  /// x * scale + shift, with no node for what changes nothing.
  ValueId affine(ValueId x, float scale, float shift = 0);
  /// The sizes of a value from an axis on, at whatever size the engine is built.
  ValueId sizes(ValueId value, int64_t first_axis);
  /// Reshapes to `leading`, with Reshape's 0 and -1, and then the sizes of `model` from `first_axis` on.
  ValueId reshape(ValueId x, const Ints& leading, ValueId model, int64_t first_axis);
  /// Merges the axes from `first` to `last`.
  ValueId flatten(ValueId x, int64_t first, int64_t last);

 private:
  const LayerText& text_;
  ValueIds bottoms_;
  Graph& graph_;
  Weights& weights_;
  /// The results of the layer's shape arithmetic.
  std::map<ValueId, Tensor> sizes_;
};

}  // namespace kiln::caffe
