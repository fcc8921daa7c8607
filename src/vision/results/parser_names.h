// The names of nvinfer's parsers that need no library.
#pragma once

#include <optional>
#include <string_view>

#include "vision/config/infer_config.h"

namespace kiln {

constexpr std::string_view kPlateParser = "NvDsInferParseCustomNVPlate";

/// The type of network that a built-in parser is for; kDetector stands for instance segmentation too.
std::optional<NetworkType> type_of_built_in_parser(std::string_view name);

/// Whether a parse-*-func-name for this type of network needs no library.
bool is_built_in_parser(NetworkType type, std::string_view name);

}  // namespace kiln
