// The ONNX project's conformance cases, from Debian's libonnx-testdata.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "importers/import.h"

namespace kiln::test {

struct OnnxCase {
  /// Such as "node/test_add".
  std::string name;
  /// The inputs that decide a shape or an attribute are constants in it, as they are in real models.
  ImportedModel model;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

using RunOnnxCase = std::function<std::vector<Tensor>(const OnnxCase&)>;

/// Expects of every case that `run` gives its outputs, or else that the importer names what it does not
/// support, and prints the counts. Skips the test if the cases are not installed.
void expect_onnx_cases_pass(const RunOnnxCase& run);

}  // namespace kiln::test
