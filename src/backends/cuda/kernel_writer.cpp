#include "backends/cuda/kernel_writer.h"

#include <fmt/ranges.h>

#include <bit>
#include <cctype>

namespace kiln::cuda {
namespace {

std::string_view plain_type(DataType type) {
  switch (type) {
    case DataType::kFloat32: return "float";
    case DataType::kFloat16: return "Half";
    case DataType::kInt64: return "int64_t";
    case DataType::kInt32: return "int32_t";
    case DataType::kInt8: return "int8_t";
    case DataType::kUint8: return "uint8_t";
    case DataType::kBool: return "bool";
  }
  return {};
}

std::string spell_all(const Extents& extents) {
  std::vector<std::string> items;
  for (const Extent extent : extents)
    items.push_back(fmt::format("{{{}, {}}}", extent.fixed, extent.per_sample));
  return fmt::format("{{{}}}", fmt::join(items, ", "));
}

/// Whether an int could overflow in a count of its elements or an offset into it. The margin is for the
/// positions beyond its edges that tiles and padding have.
bool is_huge(const Operand& operand, int64_t batch) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  int64_t reach = 0;
  for (size_t axis = 0; axis < operand.strides.size(); ++axis) {
    reach += (operand.shape[axis].at(batch) - 1) * std::abs(operand.strides[axis].at(batch));
  }
  return std::max(reach, element_count(at_batch(operand.shape, batch))) >= kLimit;
}

}  // namespace

std::string_view element_type(const Layout& layout) {
  return layout.quantization ? "Quantized" : plain_type(layout.type);
}

std::string spell(Extent extent) { return fmt::format("Extent{{{}, {}}}", extent.fixed, extent.per_sample); }

std::string spell(float value) {
  return fmt::format("__uint_as_float({:#x} /* {} */)", std::bit_cast<uint32_t>(value), value);
}

std::string spell(const Walk& walk) {
  return fmt::format("Walk<{}>{{.steps = {}, .order = {{{}}}, .lanes = {}}}", walk.steps.size(),
                     spell_all(walk.steps), fmt::join(walk.order, ", "), walk.lane_count);
}

std::string spell(const Layout& layout, Lanes lanes) {
  return spell(layout, lanes, has_vectors(layout, lanes));
}

std::string spell(Layout layout, Lanes lanes, bool vectors) {
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] == Extent(1)) layout.strides[axis] = axis == lanes.axis ? 1 : 0;
  }
  return fmt::format("Layout<{}, {}>{{.strides = {}, .lane_axis = {}, .vectors = {}}}", element_type(layout),
                     layout.rank(), spell_all(layout.strides), lanes.axis, vectors);
}

std::string math_function(std::string_view name) {
  const bool is_keyword = name == "And" || name == "Or" || name == "Not";
  std::string snake_case = is_keyword ? "logical" : "";
  for (const unsigned char letter : name) {
    if (std::isupper(letter) != 0 && !snake_case.empty()) snake_case += '_';
    snake_case += static_cast<char>(letter | ('a' - 'A'));
  }
  return "math::" + snake_case;
}

std::string spell(const Activation& activation, std::string_view operand, DataType stored) {
  const bool may_be_rough =
      (activation.function == UnaryFunction::kSilu || activation.function == UnaryFunction::kGelu) &&
      size_of(stored) < sizeof(float);
  return fmt::format("{}{}({}, {{{}, {}}})", math_function(activation.name()),
                     may_be_rough ? "_for_fp16" : "", operand, spell(activation.alpha),
                     spell(activation.beta));
}

KernelWriter::KernelWriter(const Step& step, std::string header, std::string function, int threads)
    : header_(std::move(header)),
      function_(std::move(function)),
      threads_(threads),
      is_chain_(!step.parts.empty()) {
  const auto huge = [&](const Operand& operand) { return is_huge(operand, step.max_batch); };
  needs_wide_index_ = std::ranges::any_of(step.inputs, huge) || std::ranges::any_of(step.outputs, huge);
  number("kThreads", threads);
}

void KernelWriter::constant(std::string_view name, std::string_view expression) {
  members_ += fmt::format("  static constexpr auto {} = {};\n", name, expression);
}

void KernelWriter::type(std::string_view name, std::string_view definition) {
  members_ += fmt::format("  using {} = {};\n", name, definition);
}

void KernelWriter::function(std::string_view signature, std::string_view result) {
  members_ += fmt::format("  static KILN_INLINE {} {{ return {}; }}\n", signature, result);
}

void KernelWriter::nest(std::string_view name, const std::function<void()>& write) {
  members_ += fmt::format("  struct {} {{\n", name);
  write();
  members_ += "  };\n";
}

void KernelWriter::value_type(bool is_float) { type("Value", is_float ? "float" : "int64_t"); }

void KernelWriter::window(const Geometry& geometry) {
  constexpr std::string_view kNames[] = {"kDepthAxis", "kHeightAxis", "kWidthAxis"};
  for (size_t i = 0; i < geometry.axes.size(); ++i) {
    const WindowAxis& axis = geometry.axes[i];
    constant(kNames[i],
             fmt::format("WindowAxis{{.input = {}, .output = {}, .kernel = {}, .stride = {}, .dilation = {}, "
                         ".pad_before = {}, .pad_after = {}}}",
                         axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_before,
                         axis.pad_after));
  }
}

void KernelWriter::epilogue(const Epilogue& epilogue, bool has_skip, DataType stored) {
  flag("kHasSkip", has_skip);
  function("float activation(float x)", spell(epilogue.activation, "x", stored));
  function("float after_skip(float x)", spell(epilogue.after_skip, "x", stored));
}

Kernel KernelWriter::finish(std::function<int64_t(int64_t)> tiles) const {
  Kernel kernel = write("__launch_bounds__(Config::kThreads)", false);
  kernel.tiles = std::move(tiles);
  return kernel;
}

Kernel KernelWriter::finish_resident(std::function<int64_t(int64_t)> tiles, int resident_blocks) const {
  Kernel kernel = write(fmt::format("__launch_bounds__(Config::kThreads, {})", resident_blocks), false);
  kernel.tiles = std::move(tiles);
  return kernel;
}

Kernel KernelWriter::finish(const Walk& walk, int64_t steps_in_block) {
  constant("kWalk", spell(walk));
  const int64_t share = steps_in_block > 0 ? steps_in_block : threads_;
  return finish([walk, share](int64_t batch) { return ceil_div(walk.length(batch), share); });
}

Kernel KernelWriter::finish_persistent(std::function<int64_t(int64_t)> tiles, int resident_blocks) const {
  Kernel kernel = write(fmt::format("__launch_bounds__(Config::kThreads, {})", resident_blocks), true);
  kernel.tiles = std::move(tiles);
  kernel.resident_blocks = resident_blocks;
  return kernel;
}

Kernel KernelWriter::finish_clustered(std::function<int64_t(int64_t)> tiles, int cluster_size,
                                      int resident_blocks) const {
  Kernel kernel = write(fmt::format("__launch_bounds__(Config::kThreads, {}) __cluster_dims__({}, 1, 1)",
                                    resident_blocks, cluster_size),
                        true);
  kernel.tiles = [tiles = std::move(tiles), cluster_size](int64_t batch) {
    return tiles(batch) * cluster_size;
  };
  return kernel;
}

Kernel KernelWriter::write(std::string_view attributes, bool takes_maps) const {
  constexpr std::string_view kSource = R"(using Index = {index};
#include "{header}"
namespace kiln::cuda {{
struct Config {{
{members}}};
extern "C" __global__ void {attributes}
{entry}(const __grid_constant__ {arguments} arguments{parameter}) {{
  {function}<Config>(arguments{argument});
}}
}}
)";
  const std::string entry = "kiln_" + function_;
  return {entry,
          fmt::format(kSource, fmt::arg("index", needs_wide_index_ ? "long long" : "int"),
                      fmt::arg("header", header_), fmt::arg("members", members_),
                      fmt::arg("attributes", attributes),
                      fmt::arg("arguments", is_chain_ ? "ChainArguments" : "Arguments"),
                      fmt::arg("entry", entry), fmt::arg("function", function_),
                      fmt::arg("parameter", takes_maps ? ", const __grid_constant__ TensorMaps maps" : ""),
                      fmt::arg("argument", takes_maps ? ", maps" : "")),
          threads_};
}

}  // namespace kiln::cuda
