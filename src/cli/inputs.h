// --input: an engine's inputs from .npy files.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "kiln/description.h"

namespace kiln::cli {

Argument input_flag(std::vector<std::string>& words);

/// A tensor for each of `inputs`, from the flag's words. Floating-point data takes its input's type.
std::vector<Tensor> load_inputs(const std::vector<std::string>& words, const std::vector<TensorInfo>& inputs);

}  // namespace kiln::cli
