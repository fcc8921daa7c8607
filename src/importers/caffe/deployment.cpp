#include "importers/caffe/deployment.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"

namespace kiln::caffe {
namespace {

/// These steer training, choose among Caffe's implementations, or write files. None changes a result.
constexpr std::string_view kHarmlessFields[] = {
    "backward_math",
    "backward_type",
    "bias_filler",
    "blob_share_mode",
    "blobs_lr",
    "conv_algos_override",
    "cudnn_convolution_algo_seeker",
    "cudnn_math_override",
    "debug",
    "debug_info",
    "default_backward_math",
    "default_backward_type",
    "default_conv_algos_override",
    "default_cudnn_math_override",
    "default_forward_math",
    "default_forward_type",
    "engine",
    "filler",
    "force_backward",
    "force_nd_im2col",
    "forward_math",
    "forward_type",
    "global_grad_scale",
    "global_grad_scale_adaptive",
    "loss_weight",
    "moving_average_fraction",
    "param",
    "phase",
    "propagate_down",
    "reduce_buckets",
    "save_file",
    "save_output_param",
    "scale_filler",
    "stable_prod_grad",
    "visualize",
    "visualize_threshold",
    "weight_decay",
    "weight_filler",
};

void list_unread_fields(const Field& block, std::vector<std::string>& unread) {
  for (const Field& field : block.fields) {
    if (std::ranges::find(kHarmlessFields, field.name) != std::end(kHarmlessFields)) continue;
    if (field.is_block) {
      const size_t before = unread.size();
      list_unread_fields(field, unread);
      if (field.was_read || unread.size() == before) continue;
      unread.resize(before);
    }
    if (!field.was_read) unread.push_back(fmt::format("'{}' (line {})", field.name, field.line));
  }
}

/// What `include` and `exclude` rules are held against, besides the TEST phase.
struct NetState {
  int64_t level;
  std::vector<std::string> stages;

  bool meets(Field* rule) const {
    const auto is_on = [&](const std::string& stage) { return std::ranges::count(stages, stage) > 0; };
    const bool holds[] = {
        rule->choice("phase", {"TEST", "TRAIN"}) == 0, level >= rule->integer("min_level", level),
        level <= rule->integer("max_level", level), std::ranges::all_of(rule->texts("stage"), is_on),
        std::ranges::none_of(rule->texts("not_stage"), is_on)};
    return std::ranges::count(holds, false) == 0;
  }

  bool runs(Field& layer) const {
    const auto count_met = [&](std::string_view key) {
      return std::ranges::count_if(layer.blocks(key), [&](Field* rule) { return meets(rule); });
    };
    return layer.has("include") ? count_met("include") > 0 : count_met("exclude") == 0;
  }
};

std::vector<Shape> read_shapes(Field& parent, std::string_view key) {
  std::vector<Shape> shapes;
  for (Field* shape : parent.blocks(key)) shapes.push_back(shape->integers("dim"));
  return shapes;
}

/// There is no shape, or one for all, or one for each.
void add_inputs(const std::vector<std::string>& names, const std::vector<Shape>& shapes, Deployment& result) {
  if (shapes.size() > 1 && shapes.size() != names.size())
    fail("it has {} input shapes, but the number of inputs is {}", shapes.size(), names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (std::ranges::count(result.inputs, names[i], &InputText::name) > 0)
      fail("there are two inputs called '{}'", names[i]);
    result.inputs.push_back({names[i], shapes.empty() ? Shape() : shapes[i % shapes.size()]});
  }
}

void add_net_inputs(Field& net, Deployment& result) {
  const std::vector<std::string> names = net.texts("input");
  std::vector<Shape> shapes = read_shapes(net, "input_shape");
  const Ints sizes = net.integers("input_dim");
  if (!sizes.empty() && !shapes.empty()) fail("it has both 'input_dim' and 'input_shape'");
  if (!sizes.empty() && sizes.size() != 4 * names.size())
    fail("it needs 4 of 'input_dim' for each 'input', so {}, but has {}", 4 * names.size(), sizes.size());
  for (auto first = sizes.begin(); first != sizes.end(); first += 4) shapes.emplace_back(first, first + 4);
  add_inputs(names, shapes, result);
}

/// Its tops become inputs. Where it would have got them from is of no concern.
void add_data_layer(const LayerText& layer, Deployment& result) {
  add_inputs(layer.tops, {}, result);
  if (layer.tops.empty()) return;
  if (layer.block->has("memory_data_param")) {
    Field& sizes = layer.block->block("memory_data_param");
    result.inputs[result.inputs.size() - layer.tops.size()].shape = {
        sizes.count("batch_size"), sizes.count("channels"), sizes.count("height"), sizes.count("width")};
  }
  result.notes.push_back(
      fmt::format("the input '{}' stands for the {} layer, so any mean and scale of that layer are the "
                  "caller's to apply",
                  layer.tops[0], layer.type));
}

bool judges_results(const std::string& key) {
  return key.ends_with("loss") || key == "accuracy" || key == "detectionevaluate" || key == "hdf5output";
}

LayerText read_layer(Field& block) {
  return with_subject(fmt::format("line {}", block.line), [&]() -> LayerText {
    if (block.has("layer")) fail("this is Caffe's V0 format; convert it with Caffe's upgrade_net_proto_text");
    return {&block, block.text("name", ""), block.text("type"), block.texts("bottom"), block.texts("top")};
  });
}

}  // namespace

std::string LayerText::subject() const { return fmt::format("line {}: {} '{}'", block->line, type, name); }

std::string type_key(std::string_view type) {
  std::string key;
  for (const char c : type) {
    if (c != '_') key += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return key;
}

void refuse_unread_fields(const Field& block) {
  std::vector<std::string> unread;
  list_unread_fields(block, unread);
  if (!unread.empty())
    fail("these parameters are not supported, and may change the result: {}", fmt::join(unread, ", "));
}

Deployment deploy(Field& net) {
  if (net.has("base_lr") || net.has("net") || net.has("train_net"))
    fail("this is a solver's prototxt; give the network's, which is often called deploy.prototxt");
  if (net.has("layer") && net.has("layers")) fail("it has both 'layer' and the older 'layers'");
  const std::vector<Field*> blocks = net.blocks(net.has("layers") ? "layers" : "layer");
  if (blocks.empty()) fail("it has no Caffe layers");

  Deployment result;
  net.text("name", "");
  add_net_inputs(net, result);
  const NetState state = {net.block("state").integer("level", 0), net.block("state").texts("stage")};
  std::set<std::string> verdicts;
  std::set<std::string> read;
  std::vector<std::string> judges;
  for (Field* block : blocks) {
    LayerText layer = read_layer(*block);
    with_subject(layer.subject(), [&] {
      if (!state.runs(*block)) return;
      const std::string key = type_key(layer.type);
      const auto is_verdict = [&](const std::string& blob) { return verdicts.contains(blob); };
      if (key == "input") {
        add_inputs(layer.tops, read_shapes(block->block("input_param"), "shape"), result);
        refuse_unread_fields(*block);
      } else if (key.ends_with("data") && key != "dummydata") {
        add_data_layer(layer, result);
      } else if (key == "silence") {
        result.silenced.insert(layer.bottoms.begin(), layer.bottoms.end());
      } else if (judges_results(key) || std::ranges::any_of(layer.bottoms, is_verdict)) {
        verdicts.insert(layer.tops.begin(), layer.tops.end());
        judges.push_back(layer.name);
      } else {
        read.insert(layer.bottoms.begin(), layer.bottoms.end());
        result.layers.push_back(layer);
      }
    });
  }
  if (result.layers.empty()) fail("it has no layers that compute a result in the TEST phase");
  std::erase_if(result.inputs, [&](const InputText& input) { return !read.contains(input.name); });
  if (!judges.empty())
    result.notes.push_back(fmt::format("loss and accuracy layers are left out: {}", fmt::join(judges, ", ")));

  // The layers' own fields are judged as each is converted.
  Field header = {.is_block = true};
  std::ranges::copy_if(net.fields, std::back_inserter(header.fields),
                       [](const Field& field) { return field.name != "layer" && field.name != "layers"; });
  refuse_unread_fields(header);
  return result;
}

}  // namespace kiln::caffe
