#include "backends/cuda/backend.h"
namespace kiln::cuda {
bool has_driver() { return false; }
Target target_of_device(int) { fail(Fault::kSystem, "no GPU: NVIDIA's driver is not installed"); }
Target typical_target(int) { return target_of_device(0); }
std::string compiler_version() { return ""; }
std::unique_ptr<Backend> create_backend(const Target&, std::optional<int>) { return nullptr; }
}  // namespace kiln::cuda
