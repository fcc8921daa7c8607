#include "engine/device_tensors.h"

#include "backends/cuda/portions.h"

namespace kiln {
namespace {

/// An input or output, as the caller gave it.
struct Given {
  std::string_view kind;
  std::string_view name;
  const std::byte* start;
  size_t bytes;

  Given(std::string_view kind, const TensorInfo& port, const DeviceTensor& tensor)
      : kind(kind),
        name(port.name),
        start(static_cast<const std::byte*>(tensor.data)),
        bytes(element_count(tensor.shape) * size_of(tensor.type)) {}

  uintptr_t address() const { return reinterpret_cast<uintptr_t>(start); }
};

void require_usable(const Given& given, const cuda::Gpu& gpu, bool is_capturing) {
  if (given.bytes == 0) return;
  if (given.start == nullptr) fail(Fault::kCaller, "the {} '{}' has no data", given.kind, given.name);
  if (given.address() % cuda::kPortAlignment != 0) {
    fail(Fault::kCaller, "the {} '{}' must be aligned to {} bytes, but is at {:#x}", given.kind, given.name,
         cuda::kPortAlignment, given.address());
  }
  // What a graph allocates is not there until it runs.
  if (is_capturing) return;
  if (!cuda::is_reachable(given.start) || !cuda::is_reachable(given.start + given.bytes - 1)) {
    fail(Fault::kCaller, "the {} '{}', {} bytes at {:#x}, is not in memory that the {} can reach", given.kind,
         given.name, given.bytes, given.address(), gpu.name());
  }
}

void require_apart(const Given& output, const Given& other) {
  if (std::max(output.address(), other.address()) <
      std::min(output.address() + output.bytes, other.address() + other.bytes))
    fail(Fault::kCaller, "the output '{}' overlaps the {} '{}'", output.name, other.kind, other.name);
}

}  // namespace

void require_usable_memory(const EngineState& engine, const cuda::Gpu& gpu,
                           std::span<const DeviceTensor> inputs, std::span<const DeviceTensor> outputs,
                           cuda::StreamHandle stream) {
  const bool is_capturing = cuda::capture_id(stream).has_value();
  if (!is_capturing && !gpu.owns(stream))
    fail(Fault::kCaller, "the stream is not from the primary context of the {}", gpu.name());
  const auto input = [&](size_t i) { return Given("input", engine.inputs()[i], inputs[i]); };
  const auto output = [&](size_t i) { return Given("output", engine.outputs()[i], outputs[i]); };
  for (size_t i = 0; i < inputs.size(); ++i) require_usable(input(i), gpu, is_capturing);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Given given = output(i);
    require_usable(given, gpu, is_capturing);
    for (size_t other = 0; other < inputs.size(); ++other) require_apart(given, input(other));
    for (size_t other = 0; other < i; ++other) require_apart(given, output(other));
  }
}

}  // namespace kiln
