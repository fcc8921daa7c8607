// How an input takes pictures: by what the caller asks, and else by the model's conventions.
#pragma once

#include <map>
#include <string>

#include "image/preprocess.h"
#include "kiln/description.h"

namespace kiln {

struct PictureInput {
  AxisOrder order = AxisOrder::kNchw;
  PictureTransform transform;
};

/// How the user gives settings, and so how messages name them.
enum class SettingNames { kFlags, kConfigKeys };

/// Fails if the input cannot hold a picture, or the settings do not suit it. Where the model's metadata does
/// not tell its conventions, a note says what was assumed.
PictureInput picture_input(const TensorInfo& input, const Preprocessing& requested,
                           const std::map<std::string, std::string>& metadata,
                           SettingNames names = SettingNames::kFlags);

}  // namespace kiln
