// The user's own parsers, in the forms that readers use. Any number of threads may call them.
#pragma once

#include <functional>

#include "vision/results/reader.h"

namespace kiln {

/// An answer's label is empty if the parser gave none.
using ClassifierParser = std::function<std::vector<Classification>(std::span<const Tensor> outputs)>;
/// A class for each pixel of the network's input.
using SegmentationParser = std::function<std::vector<int32_t>(std::span<const Tensor> outputs)>;

/// For boxes, or for boxes and masks, by the type of network.
std::unique_ptr<BoxDecoder> load_box_parser(const ReaderSetup& setup);
ClassifierParser load_classifier_parser(const ReaderSetup& setup);
SegmentationParser load_segmentation_parser(const ReaderSetup& setup);

}  // namespace kiln
