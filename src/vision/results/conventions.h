// Where nvinfer's habits differ from those of a model's own tools.
#pragma once

#include "kiln/data.h"

namespace kiln {

enum class Conventions {
  /// A box has one class. Scores are as the network gives them. Darknet takes DeepStream 4's scale.
  kNvinfer,
  /// A Darknet box has every class that scores enough. Logits become probabilities.
  kModel,
};

/// A config's pre-processing as it applies to a Darknet model. DeepStream 4 divided by 255 inside such a
/// network, so its configs have a scale of 1, which no Darknet model is trained with. Notes what it changes.
Preprocessing with_darknet_scale(Preprocessing preprocessing);

}  // namespace kiln
