#include "vision/results/conventions.h"

#include "base/log.h"

namespace kiln {

Preprocessing with_darknet_scale(Preprocessing preprocessing) {
  if (preprocessing.scale != 1 || !preprocessing.deviation.empty()) return preprocessing;
  log_note("net-scale-factor is 1 for a Darknet model, as in DeepStream 4, so pixels are divided by 255");
  preprocessing.scale = 1.0 / 255;
  return preprocessing;
}

}  // namespace kiln
