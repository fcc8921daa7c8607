// What `kiln calibrate` and `kiln build` share: the flags for measuring, and the summary.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/results.h"
#include "kiln/calibrate.h"

namespace kiln::cli {

class CalibrationFlags {
 public:
  /// `usage`, with the flags for measuring and pre-processing after its --data.
  Usage add_to(Usage usage);
  /// Whether there is data, or a table whose choice of layers is to be dropped, which takes none.
  bool calibrates(const BuildOptions& build) const;
  /// Fails on a flag that would have no effect.
  void check(const BuildOptions& build) const;

  CalibrationOptions options;

 private:
  std::vector<std::string> given_;
};

Json json_of(const Int8Summary& summary);
std::string text_of(const Int8Summary& summary);

}  // namespace kiln::cli
