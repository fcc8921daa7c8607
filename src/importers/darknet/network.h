// The graph of a cfg while it grows, layer by layer.
#pragma once

#include "importers/darknet/weights.h"

namespace kiln::darknet {

/// A [yolo] or [region] section.
struct Head {
  ValueId input = 0;
  int64_t classes = 0;
  /// The width and height of each anchor that this head uses.
  std::vector<std::pair<double, double>> anchors;
  bool anchors_in_cells = false;
  double scale_xy = 1;
  bool new_coords = false;
  bool softmax = false;
};

/// It follows the shapes of one sample at the cfg's own size, since they decide how many weights a layer has.
/// The nodes themselves must suit any batch and size.
class Network {
 public:
  Network(int64_t channels, int64_t height, int64_t width);

  void begin_layer(std::string name);
  /// Gives `output`, which the layer must have made, the layer's name.
  void end_layer(ValueId output);

  /// The output of the last layer, or the input.
  ValueId previous() const { return layers_.empty() ? graph_.inputs[0].value : layers_.back(); }
  /// The output of an earlier layer: counted from 0 after [net], or back from this one if negative.
  ValueId layer(int64_t reference) const;
  Shape shape_of(ValueId value) const { return graph_.values[value].shape; }

  /// Adds a node that is called, like its output, LAYER/`part`. An empty `part` is the layer's main node.
  ValueId add(std::string_view part, const Op& op, const ValueIds& inputs);
  /// Adds a Reshape to whatever shape `model` has.
  ValueId add_reshape_like(std::string_view part, ValueId value, ValueId model);
  ValueId add_scalar(double value);
  /// Claims the next weights of the file.
  ValueId add_weights(std::string_view part, Shape shape, float centre, float spread);
  /// Scales the random weights of the last layer's filters.
  void damp_previous_layer(float factor);
  void add_head(Head head) { heads_.push_back(std::move(head)); }

  Graph& graph() { return graph_; }
  const std::vector<WeightSlot>& weights() const { return weights_; }
  const std::vector<Head>& heads() const { return heads_; }

 private:
  Graph graph_;
  ValueIds layers_;
  std::vector<WeightSlot> weights_;
  std::vector<Head> heads_;
  std::string layer_name_;
  size_t layer_start_ = 0;
};

}  // namespace kiln::darknet
