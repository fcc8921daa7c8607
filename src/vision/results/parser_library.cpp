#include "vision/results/parser_library.h"

#include <dlfcn.h>

#include "base/log.h"
#include "base/tensor.h"

namespace kiln {
namespace {

/// Whether the loader's complaint is about something that comes with NVIDIA's SDKs.
bool is_about_nvidia(std::string_view complaint, const std::string& path) {
  if (complaint.starts_with(path)) complaint.remove_prefix(path.size());
  constexpr std::string_view kSigns[] = {
      "libnv", "libcu", "nvinfer1", "symbol: cuda", "__cuda", "getPluginRegistry", "symbol: createInfer"};
  return std::ranges::any_of(kSigns,
                             [&](std::string_view sign) { return complaint.find(sign) != complaint.npos; });
}

std::shared_ptr<void> open_library(const std::string& path) {
  // It stays in memory, since what it has returned or registered may outlive its last user.
  constexpr int kFlags = RTLD_LOCAL | RTLD_NODELETE;
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | kFlags)) return {handle, dlclose};
  const std::string first_complaint = dlerror();

  // An engine builder beside the parser is never called, so it does not matter what that lacks.
  if (void* handle = dlopen(path.c_str(), RTLD_LAZY | kFlags)) {
    log_warning("{}; the library is used all the same, but the process will end if its parser calls that",
                first_complaint);
    return {handle, dlclose};
  }
  const std::string complaint = dlerror();
  fail("cannot load the parser library {}: {}{}", path, complaint,
       is_about_nvidia(complaint, path) ? "; it needs TensorRT, CUDA or DeepStream, so build the parser's "
                                          "source file alone into a library, "
                                          "or name a built-in parser"
                                        : "");
}

void warn_of_surprises(const ReaderSetup& setup) {
  const std::string& parser = setup.settings.parser_name;
  if (setup.network.metadata.contains("yolo_heads")) {
    log_warning(
        "{} gets the raw outputs of Darknet's heads, and not those of a TensorRT plugin; if it was written "
        "for "
        "one, remove its name from the config, and the built-in decoder will run",
        parser);
  }
  for (size_t i = 0; i < setup.shapes.size(); ++i) {
    const TensorInfo& output = setup.network.outputs[i];
    if (output.type != DataType::kInt64 || element_count(setup.shapes[i]) <= 1) continue;
    log_warning("{} gets the output '{}' as int64, as from TensorRT 10; before that it was int32", parser,
                output.name);
  }
}

Tensor channels_first(const Tensor& tensor) {
  const SampleLayout layout(tensor.shape(), AxisOrder::kNhwc);
  Tensor moved(tensor.type(), {tensor.shape()[0], layout.channels, layout.height, layout.width});
  copy_strided(tensor, 0, {layout.offset(1, 0, 0, 0), 1, layout.offset(0, 0, 1, 0), layout.channels}, moved);
  return moved;
}

nvinfer::ElementType element_type_of(DataType type) {
  switch (type) {
    case DataType::kFloat32: return nvinfer::ElementType::kFloat;
    case DataType::kFloat16: return nvinfer::ElementType::kHalf;
    case DataType::kInt64: return nvinfer::ElementType::kInt64;
    case DataType::kInt32: return nvinfer::ElementType::kInt32;
    case DataType::kInt8: return nvinfer::ElementType::kInt8;
    case DataType::kUint8:
    case DataType::kBool: break;
  }
  return nvinfer::ElementType::kUint8;
}

/// As the model declares it, since parsers cast the elements to what they expect.
Tensor as_parsers_expect(Tensor tensor, const TensorInfo& info, int64_t full_size) {
  if (info.is_moved_to_nhwc) tensor = channels_first(tensor);
  if (is_float(tensor.type())) tensor = tensor.converted(DataType::kFloat32);
  if (tensor.size() >= full_size) return tensor;
  // A parser may read all the rows that there could be.
  const auto memory = allocate_aligned(full_size * size_of(tensor.type()));
  std::copy_n(static_cast<const std::byte*>(tensor.data()), tensor.byte_size(),
              static_cast<std::byte*>(memory.get()));
  return {tensor.type(), tensor.shape(), memory};
}

}  // namespace

ParserFunction::ParserFunction(const ReaderSetup& setup)
    : description_(
          fmt::format("{} in {}", setup.settings.parser_name, setup.settings.parser_library.string())),
      outputs_(setup.network.outputs),
      shapes_(setup.shapes),
      network_{static_cast<uint32_t>(setup.network.input.width),
               static_cast<uint32_t>(setup.network.input.height),
               static_cast<uint32_t>(setup.network.input.channels)},
      library_(open_library(setup.settings.parser_library.string())),
      address_(dlsym(library_.get(), setup.settings.parser_name.c_str())) {
  if (address_ == nullptr) {
    fail("there is no function {}; it must be declared extern \"C\"", description_);
  }
  for (size_t i = 0; i < shapes_.size(); ++i) {
    if (shapes_[i].size() <= nvinfer::Layer().sizes.size()) continue;
    fail("the output '{}' has {} axes, which is more than a parser can be told", outputs_[i].name,
         shapes_[i].size());
  }
  warn_of_surprises(setup);
}

std::unique_lock<std::mutex> ParserFunction::take_turn() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

void ParserFunction::invoke(std::span<const Tensor> outputs,
                            const std::function<bool(const nvinfer::Layers&)>& body) const {
  std::vector<Tensor> tensors;
  nvinfer::Layers layers;
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tensor& tensor =
        tensors.emplace_back(as_parsers_expect(outputs[i], outputs_[i], element_count(shapes_[i])));
    const Shape shape = without_batch(tensor.shape(), outputs_[i]);
    nvinfer::Layer& layer = layers.emplace_back();
    layer.type = element_type_of(tensor.type());
    layer.rank = shape.size();
    std::ranges::copy(shape, layer.sizes.begin());
    layer.element_count = tensor.size();
    layer.binding = i + 1;  // The input is the first.
    layer.name = outputs_[i].name.c_str();
    layer.elements = tensor.data();
  }
  bool succeeded = false;
  try {
    succeeded = body(layers);
  } catch (const std::exception& error) {
    fail("{} threw an exception: {}", description_, error.what());
  } catch (...) {
    fail("{} threw an exception", description_);
  }
  if (!succeeded) fail("{} could not parse the outputs", description_);
}

}  // namespace kiln
