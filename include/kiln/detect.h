#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/config.h"
#include "kiln/data.h"
#include "kiln/engine.h"
#include "kiln/image.h"

namespace kiln {

/// In a picture's pixels, from its top left corner: the whole picture is 0, 0, width, height.
struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;
};

/// How likely each part of an object's box is to show the object. It is stretched over the box.
struct Mask {
  int width = 0;
  int height = 0;
  /// Row by row, from 0 to 1.
  std::vector<float> values;
};

struct Detection {
  int class_id = 0;
  /// From 0 to 1.
  float score = 0;
  Box box;
  /// The class's name, or "class 7" if it has none.
  std::string label;
  /// Null unless the network gives masks.
  std::shared_ptr<const Mask> mask;
};

struct DetectorOptions {
  /// Objects must score more than this.
  float threshold = 0.25F;
  /// A box is dropped if its intersection over union with a better one of its class is more than this.
  float nms_iou = 0.45F;
  /// Cut boxes off at the picture's edges.
  bool clip = true;
  /// The classes' names, in place of those that the engine holds.
  std::vector<std::string> labels;
  ContextOptions context;
  /// Boxes are in the picture's own pixels, however it is resized.
  Preprocessing preprocessing;
  /// What the outputs mean: one of the built-in parser names of nvinfer, such as "NvDsInferParseYolo". By
  /// default the network is recognised by its outputs.
  std::string parser;
};

class DetectorState;

/// Finds objects in pictures. Use it from one thread at a time.
///
/// A classifier gives one object that covers the picture, with the class and score of its first answer and
/// the labels of all. A segmentation network gives an object with a mask for each class that it sees.
class KILN_API Detector {
 public:
  explicit Detector(const Engine& engine, const DetectorOptions& options = {});
  /// With the config's engine, which is loaded or built, and its pre- and post-processing. A device other
  /// than "auto" takes the place of the config's.
  explicit Detector(const Config& config, const ContextOptions& options = {});
  Detector(Detector&&) noexcept;
  Detector& operator=(Detector&&) noexcept;
  ~Detector();

  /// The objects in a picture of any size, best first.
  std::vector<Detection> detect(const Image& image);
  /// The same for any number of pictures, in batches as large as the engine allows.
  std::vector<std::vector<Detection>> detect(std::span<const Image> images);

  const Engine& engine() const;
  /// As Context::device_name().
  std::string device_name() const;

 private:
  std::unique_ptr<DetectorState> state_;
};

/// Reads class names from a text file, one to a line.
KILN_API std::vector<std::string> load_labels(const std::filesystem::path& path);

/// Draws each box and mask in its class's colour, with its label and score.
KILN_API void draw_detections(Image& image, std::span<const Detection> detections);

}  // namespace kiln
