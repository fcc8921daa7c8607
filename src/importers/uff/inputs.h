// The shape and order of a UFF model's input. TensorRT had its caller state both, so a file may give no
// shape, and NVIDIA's samples give a channels-last network a planar one.
#pragma once

#include <optional>

#include "importers/uff/document.h"

namespace kiln::uff {

struct InputForm {
  /// For the Port: the file's sizes, in the order that the caller feeds.
  Shape shape;
  /// Whether the network reads it with the channels last.
  bool is_channels_last = false;
  /// Whether the caller feeds the channels first nevertheless.
  bool is_fed_planar = false;
};

/// `records` are those in use, each after its inputs. `requested` is the user's shape, if any.
InputForm input_form(const Record& input, std::span<const Record* const> records,
                     const std::optional<Shape>& requested);

}  // namespace kiln::uff
