// What a gst-nvinfer config means, whichever release and syntax it was written for.
#pragma once

#include <array>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <set>

#include "kiln/config.h"
#include "vision/plugin_api.h"

namespace kiln {

enum class NetworkType { kDetector, kClassifier, kSegmentation, kInstanceSegmentation, kOther };

/// In the order of cluster-mode.
enum class Clustering { kGroupRectangles, kDbscan, kNms, kHybrid, kNone };

/// Red, green, blue and alpha, from 0 to 1.
using Color = std::array<float, 4>;

/// Where the engine comes from. Paths are absolute, and empty where the config has none.
struct EngineSettings {
  ModelFiles files;
  std::filesystem::path engine_file;
  std::filesystem::path calibration_table;
  /// As it was asked for, before any fallback.
  Precision precision = Precision::kFp32;
  int batch = 1;
  /// "auto" (the GPU `gpu_id` if the machine has GPUs, else the CPU), "cpu", "cuda" or "cuda:N".
  std::string device = "auto";
  int gpu_id = 0;
  /// Channels, height and width.
  std::optional<std::array<int64_t, 3>> dimensions;
  /// Only if the config says so.
  std::optional<bool> is_channels_last;
  std::string input_name;
  std::vector<std::string> outputs;
  std::map<std::string, Precision> layer_precisions;
  std::optional<int64_t> workspace_bytes;
};

/// A [class-attrs-*] group. Sizes are in the frame's pixels, and a maximum of 0 is no limit.
struct ClassSettings {
  float pre_cluster_threshold = 0.2F;
  float post_cluster_threshold = 0;
  float nms_iou = 0.3F;
  std::optional<int> top_k;
  float eps = 0;
  int group_threshold = 0;
  int min_boxes = 0;
  float dbscan_min_score = 0;
  int min_width = 0;
  int min_height = 0;
  int max_width = 0;
  int max_height = 0;
  int roi_top_offset = 0;
  int roi_bottom_offset = 0;
  /// Only if the config names them.
  std::optional<Color> border_color;
  std::optional<Color> background_color;
};

/// How a network's outputs become results.
struct ResultSettings {
  NetworkType type = NetworkType::kDetector;
  /// num-detected-classes. Without it, the network's own count.
  std::optional<int> class_count;
  std::filesystem::path label_file;
  /// The one of the parse-*-func-name keys that applies to `type`.
  std::string parser_name;
  std::filesystem::path parser_library;

  Clustering clustering = Clustering::kNms;
  /// Whether the config asks for it. If not, a network that gives each object once needs none.
  bool names_clustering = false;
  ClassSettings all_classes;
  /// Complete: they start from `all_classes`.
  std::map<int, ClassSettings> classes;
  std::set<int> filtered_classes;
  bool crops_to_roi = false;
  bool clips_to_frame = true;
  bool outputs_instance_masks = false;

  float classifier_threshold = 0;
  std::string classifier_type;
  float segmentation_threshold = 0;
  bool segmentation_is_channels_last = false;
  /// output-tensor-meta.
  bool outputs_tensors = false;

  const ClassSettings& of_class(int id) const {
    const auto found = classes.find(id);
    return found != classes.end() ? found->second : all_classes;
  }
};

/// Which frames and objects the network sees.
struct ScheduleSettings {
  /// process-mode=2.
  bool is_secondary = false;
  int interval = 0;
  std::optional<int> source_id;
  /// Empty means all.
  std::set<int> source_classes;
  /// A maximum of 0 is no limit.
  int min_width = 0;
  int min_height = 0;
  int max_width = 0;
  int max_height = 0;
  int reinfer_interval = std::numeric_limits<int>::max();
  bool is_async = false;
};

struct InferConfig {
  /// For messages. Empty if the settings come from no file.
  std::filesystem::path path;
  /// gie-unique-id; 0 if it is not set.
  int id = 0;
  /// Whether it names a Darknet cfg and weights.
  bool is_darknet = false;
  EngineSettings engine;
  Preprocessing preprocessing;
  ResultSettings results;
  ScheduleSettings schedule;
};

/// Fails, with the file and line, on what nvinfer would refuse. Logs each key that has no effect. It opens no
/// file that the config names.
KILN_PLUGIN_API InferConfig read_infer_config(const std::filesystem::path& path);

struct OverridableConfig {
  InferConfig config;
  /// Logs the keys that have no effect, given the settings that apply in the end.
  std::function<void(const InferConfig&)> log_idle_keys;
};

/// The same, for a caller that may yet override settings.
KILN_PLUGIN_API OverridableConfig read_overridable_config(const std::filesystem::path& path);

const InferConfig& settings_of(const Config& config);

}  // namespace kiln
