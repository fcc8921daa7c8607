// kilninfer's properties, and the settings that they and the config file add up to.
#pragma once

#include <gst/gst.h>

#include <map>

#include "vision/streams/stream.h"

namespace kiln::gst {

struct InferSettings {
  InferConfig config;
  StreamPace pace;
  int threads = 0;
  std::filesystem::path results_file;
};

/// A property that was set beats the file, in whichever order the two came.
class InferProperties {
 public:
  /// What setting a property does to an element that is running.
  enum class Effect { kChangesPace, kSwapsModel, kWaitsForLoad, kNone };

  /// Under ids from 1 up. Returns the first free one.
  static guint install(GObjectClass* type);

  Effect set(guint id, const GValue* value, bool is_running);
  void get(guint id, GValue* value) const;

  /// Fails if the config file or a property is at fault.
  InferSettings settings();
  StreamPace pace() const;
  /// The config file, or the engine that was swapped in since.
  std::string model_path() const;
  /// The properties that were set, but cannot apply here, each with the reason.
  std::vector<std::string> ignored() const;

 private:
  std::string text(guint id) const;
  void read_file();

  std::map<guint, std::shared_ptr<GValue>> given_;
  /// Nothing if there is no file, or it could not be read.
  std::optional<InferConfig> file_;
  /// Empty once it has been called.
  std::function<void(const InferConfig&)> log_idle_keys_;
  /// An engine that is swapped in is loaded as it is, not judged by the config's model and built over.
  bool is_engine_swapped_in_ = false;
};

}  // namespace kiln::gst
