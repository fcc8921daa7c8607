// A stream's results as JSON lines, for those who run a pipeline without a program of their own.
#pragma once

#include <cstdio>
#include <span>

#include "vision/streams/frame_objects.h"

namespace kiln {

class KILN_PLUGIN_API ResultsFile {
 public:
  /// Creates or empties the file, but only adds to one that the process was handed, such as /dev/stdout.
  /// Fails if `config` names the file, or if it is taking other results.
  ResultsFile(std::filesystem::path path, const InferConfig& config);

  /// One line for the next frame, which reaches the file at once so that a reader can follow it.
  /// `object_ids` has an id for each object of each region.
  void write(std::optional<double> seconds, bool is_inferred, std::span<const RegionFindings> regions,
             std::span<const int> object_ids);

 private:
  void claim_and_empty();

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  int64_t frame_ = 0;
};

}  // namespace kiln
