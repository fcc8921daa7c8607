// Each type of network has a reader for its outputs.
#pragma once

#include "vision/decoders/box_decoder.h"
#include "vision/results/conventions.h"
#include "vision/results/findings.h"
#include "vision/results/geometry.h"
#include "vision/results/labels.h"

namespace kiln {

/// More than any network tells apart. It bounds the tables that have an entry for each class.
constexpr int kMostClasses = 1 << 20;

/// What a reader is made from.
struct ReaderSetup {
  NetworkInfo network;
  /// By output: as an nvinfer parser sees it, for one sample and with no batch axis.
  std::vector<Shape> shapes;
  ResultSettings settings;
  LabelRows labels;
  Conventions conventions = Conventions::kNvinfer;
  /// The config's; empty without one.
  std::filesystem::path folder;
};

/// Any number of threads may share it.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual OutputRequest request() const { return {.wants_tensors = true}; }
  virtual Findings read(const SampleOutputs& outputs, const FrameMapping& mapping) const = 0;
};

/// Each fails if the outputs do not suit it.
std::unique_ptr<Reader> create_object_reader(const ReaderSetup& setup);
std::unique_ptr<Reader> create_classifier_reader(const ReaderSetup& setup);
std::unique_ptr<Reader> create_plate_reader(const ReaderSetup& setup);
std::unique_ptr<Reader> create_segmentation_reader(const ReaderSetup& setup);

/// The shape of one sample's share of an output, without the axis of size 1 that the batch has left.
Shape without_batch(Shape shape, const TensorInfo& output);
/// Whether an output holds floats along one axis at most.
bool is_list_of_scores(const ReaderSetup& setup, size_t output);
/// For messages: "'scores' float32 10x4, 'count' int32 1".
std::string list_outputs(const ReaderSetup& setup);

}  // namespace kiln
