// Real data to calibrate or verify a network on, and how a picture becomes its input.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

enum class Channels {
  kRgb,
  kBgr,
  kGrey,  ///< The luma, in each channel that the input has.
};

enum class Resizing {
  kStretch,      ///< To the input's size, whatever that does to the proportions.
  kLetterbox,    ///< As large as fits, in the middle, with padding around it.
  kCrop,         ///< Large enough to cover the input, which takes its middle.
  kFit,          ///< nvinfer's letterbox: as large as fits, rounded down, in the top left corner.
  kFitCentered,  ///< The same in the middle, as with nvinfer's symmetric-padding.
};

/// How a resized picture's pixels follow from the original's.
enum class Filter {
  kNearest,
  kBilinear,
  kCubic,        ///< Catmull-Rom.
  kSupersample,  ///< The mean of the area that a pixel covers.
  kLanczos,      ///< With three lobes.
};

/// A pixel's value x, from 0 to 255, becomes scale * (x - mean) / deviation. What is not set follows from the
/// model.
struct Preprocessing {
  std::optional<Channels> channels;
  /// By default 1/255, but 1 with a deviation and for an input of bytes.
  std::optional<double> scale;
  /// One for all channels, or one for each in the input's order.
  std::vector<double> mean;
  std::vector<double> deviation;
  std::optional<Resizing> resizing;
  /// The x around a letterboxed picture. By default 114, but 0 for nvinfer's kinds.
  std::optional<double> padding;
  /// How much of the picture's short side a crop keeps.
  std::optional<double> crop_fraction;
  /// Bilinear by default.
  std::optional<Filter> filter;
  /// A PPM picture of the input's size, with a mean for each pixel and channel. It takes the place of `mean`.
  std::filesystem::path mean_file;

  bool operator==(const Preprocessing&) const = default;
};

struct Data {
  struct Source {
    /// A picture, a .npy file with one sample or a stack of them, or a folder of either kind.
    std::filesystem::path path;
    /// The input that it is for. A network's only input needs no name.
    std::string input;
  };

  /// Those of one input follow one another. None means that there is no data.
  std::vector<Source> sources;
  /// For pictures. Arrays are taken as they are.
  Preprocessing preprocessing;
};

}  // namespace kiln
