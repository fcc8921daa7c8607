// What each UFF operation and TensorRT plugin becomes. Tensors keep TensorFlow's order of axes; a layer that
// needs another is put between transposes, which a later pass cancels.
#pragma once

#include "importers/uff/layer.h"

namespace kiln::uff {

/// Where the channels of an operation's result are.
enum class Channels {
  kByOrder,  ///< Where its field `inputs_orders` says.
  kAsInput,
  kUnknown,
};

struct Operation {
  std::string_view name;
  /// With a most of 0, any inputs that the node lists are ignored.
  Arity inputs;
  Channels channels;
  ValueIds (*convert)(Layer& layer);
};

/// Null if it is not supported. Input and MarkOutput are not among these.
const Operation* find_operation(std::string_view name);

/// The rows of plugins.cpp.
std::span<const Operation> plugins();

}  // namespace kiln::uff
