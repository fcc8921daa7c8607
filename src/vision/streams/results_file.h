// A stream's results as JSON lines, for those who run a pipeline without a program of their own.
#pragma once

#include <cstdio>
#include <span>

#include "vision/streams/frame_objects.h"

namespace kiln {

class KILN_PLUGIN_API ResultsFile {
 public:
  /// Creates or empties the file.
  explicit ResultsFile(std::filesystem::path path);

  /// One line for the next frame, which reaches the file at once so that a reader can follow it.
  void write(std::optional<double> seconds, std::span<const RegionFindings> regions);

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  int64_t frame_ = 0;
};

}  // namespace kiln
