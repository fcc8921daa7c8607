#include "importers/darknet/import.h"

#include <fmt/format.h>

#include "importers/darknet/heads.h"
#include "importers/darknet/layers.h"
#include "importers/darknet/support.h"

namespace kiln::darknet {
namespace {

/// No published network has a larger total stride.
constexpr int64_t kLargestStride = 256;

struct Size {
  int64_t height = 0;
  int64_t width = 0;
};

Network start_network(Section& net, const std::optional<Size>& size) {
  if (net.type != "net" && net.type != "network") {
    fail("line {}: a Darknet cfg starts with [net], not [{}]", net.line, net.type);
  }
  return with_subject(fmt::format("line {}: [{}]", net.line, net.type), [&] {
    const int64_t width = net.integer("width", std::nullopt);
    const int64_t height = net.integer("height", std::nullopt);
    const int64_t channels = net.integer("channels", std::nullopt);
    return size ? Network(channels, size->height, size->width) : Network(channels, height, width);
  });
}

void add_layers(std::span<Section> layers, Network& network) {
  for (size_t i = 0; i < layers.size(); ++i) {
    const LayerKind& kind = *find_layer_kind(layers[i].type);
    const std::string name = fmt::format("{}_{}", kind.prefix, i + 1);
    network.begin_layer(name);
    with_subject(fmt::format("line {}: {}", layers[i].line, name),
                 [&] { network.end_layer(kind.add(layers[i], network)); });
  }
}

bool works_at(std::vector<Section> sections, Size size) {
  if (size.height < 1 || size.width < 1) return false;
  try {
    Network network = start_network(sections[0], size);
    add_layers(std::span(sections).subspan(1), network);
    return true;
  } catch (const Error& error) {
    if (error.fault() != Fault::kInput) throw;
    return false;
  }
}

/// The end of the message for a cfg whose only fault is its size; else nothing.
std::string suggest_sizes(const std::vector<Section>& sections, Size own) {
  for (int64_t stride = 2; stride <= kLargestStride; stride *= 2) {
    const Size below = {own.height / stride * stride, own.width / stride * stride};
    const Size above = {round_up(own.height, stride), round_up(own.width, stride)};
    if (!works_at(sections, below) || !works_at(sections, above)) continue;
    return fmt::format("; it works with height={} and width={}, or with height={} and width={}", below.height,
                       below.width, above.height, above.width);
  }
  return {};
}

Network read_network(const ModelSource& source) {
  std::vector<Section> sections = parse_cfg(source.bytes);
  const std::span<Section> layers = std::span(sections).subspan(1);
  Network network = start_network(sections[0], std::nullopt);
  if (layers.empty()) fail("it has no layers after [net]");
  check_support(layers);
  const Shape input = network.shape_of(network.previous());
  try {
    add_layers(layers, network);
  } catch (const Error& error) {
    fail(error.fault(), "{}{}", error.what(), suggest_sizes(sections, {input[2], input[3]}));
  }
  warn_of_ignored_options(source.path, layers);
  return network;
}

/// The class names that lie beside the cfg, one to a line. Empty if there are none.
std::string read_labels(std::filesystem::path path) {
  std::error_code absent;
  path.replace_extension(".names");
  if (!std::filesystem::is_regular_file(path, absent) || std::filesystem::is_empty(path, absent)) return {};
  const FileContents file = read_file(path);
  std::vector<std::string_view> names;
  for (std::string_view rest = file.bytes; !rest.empty();) names.push_back(take_line(rest));
  while (!names.empty() && names.back().empty()) names.pop_back();
  return fmt::format("{}", fmt::join(names, "\n"));
}

}  // namespace

bool recognises(std::string_view bytes) { return starts_with_section(bytes); }

ImportedModel read_model(const ModelSource& source) {
  Network network = with_subject(source.path.string(), [&] { return read_network(source); });
  Graph& graph = network.graph();
  std::string weights_hash = load_weights(source, network.weights(), graph);

  for (const Head& head : network.heads()) graph.add_output(head.input);
  if (network.heads().empty()) {
    graph.add_output(network.previous());
  } else {
    graph.metadata["yolo_heads"] = describe_heads(network.heads(), graph);
  }
  if (const std::string labels = read_labels(source.path); !labels.empty()) graph.metadata["labels"] = labels;

  // These were the shapes at the cfg's size, which need not be the engine's.
  for (Value& value : graph.values) {
    if (!value.constant) value.shape.clear();
  }
  return {
      .graph = std::move(graph),
      .weights_hash = std::move(weights_hash),
      .has_random_weights = source.weights_path.empty() && source.missing_weights == MissingWeights::kRandom};
}

}  // namespace kiln::darknet
