// What is left of a prototxt for inference: its inputs, and the layers that run in the TEST phase.
#pragma once

#include <set>

#include "importers/caffe/prototxt.h"

namespace kiln::caffe {

struct InputText {
  std::string name;
  /// Empty if the prototxt does not give it.
  Shape shape;
};

struct LayerText {
  Field* block = nullptr;
  std::string name;
  std::string type;
  std::vector<std::string> bottoms;
  std::vector<std::string> tops;

  /// "line 12: Convolution 'conv1'", to start a message with.
  std::string subject() const;
};

struct Deployment {
  /// Only those that a layer reads.
  std::vector<InputText> inputs;
  std::vector<LayerText> layers;
  /// Blobs that are not outputs although no layer reads them.
  std::set<std::string> silenced;
  /// What the user should know of the layers that were left out.
  std::vector<std::string> notes;
};

/// The result points into `net`.
Deployment deploy(Field& net);

/// A type as it compares: V1's INNER_PRODUCT and the later "InnerProduct" are both innerproduct.
std::string type_key(std::string_view type);

/// Fails on the fields of a block that nothing has read, unless they are known to matter only in training.
void refuse_unread_fields(const Field& block);

}  // namespace kiln::caffe
