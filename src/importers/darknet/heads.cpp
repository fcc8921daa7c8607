#include "importers/darknet/heads.h"

#include <nlohmann/json.hpp>

#include "graph/ops/elementwise.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshaping.h"

namespace kiln::darknet {
namespace {

/// An anchor's channels are x, y, width, height, objectness, and then the classes.
enum Channel : int64_t { kCentre = 0, kSize = 2, kObjectness = 4, kClasses = 5 };

Head read_head(Section& section, const Network& network) {
  Head head = {.input = network.previous(), .classes = section.integer("classes", 20)};
  const int64_t count = section.integer("num", 1);
  const Reals sizes = section.reals("anchors");
  // The loop below stops at the first anchor that is missing, whatever 'num' says.
  const Ints mask = section.find("mask") != nullptr
                        ? section.integers("mask")
                        : identity_permutation(std::min(count, std::ssize(sizes)));
  for (const int64_t anchor : mask) {
    if (anchor < 0 || anchor >= count) fail("the mask has {}, but 'num' is {}", anchor, count);
    if (2 * anchor + 1 >= sizes.size()) {
      fail("'num' is {}, but 'anchors' has only {} numbers", count, sizes.size());
    }
    head.anchors.emplace_back(sizes[2 * anchor], sizes[2 * anchor + 1]);
  }
  const int64_t channels = network.shape_of(head.input)[1];
  if (const int64_t needed = std::ssize(mask) * (kClasses + head.classes); channels != needed) {
    fail("{} anchors and {} classes need filters={} in the layer before, which has {}", mask.size(),
         head.classes, needed, channels);
  }
  return head;
}

ValueId add_head(const Head& head, Network& network) {
  network.add_head(head);
  const int64_t channels = kClasses + head.classes;
  const ValueId anchors =
      network.add("anchors", Reshape{{0, std::ssize(head.anchors), channels, -1}}, {head.input});
  const auto slice = [&](std::string_view part, int64_t start, int64_t end) {
    return network.add(part, Slice{{start}, {end}, {2}}, {anchors});
  };
  // With new_coords, the convolution before has applied the logistic function already.
  const auto logistic = [&](std::string_view part, ValueId x) {
    return head.new_coords ? x : network.add(part, Unary{{UnaryFunction::kSigmoid}}, {x});
  };

  ValueId centre = logistic("xy_logistic", slice("xy", kCentre, kSize));
  if (head.scale_xy != 1) {
    const ValueId overhang = network.add_scalar((head.scale_xy - 1) / 2);
    centre =
        network.add("xy_scale", Binary{BinaryFunction::kMul}, {centre, network.add_scalar(head.scale_xy)});
    centre = network.add("xy_shift", Binary{BinaryFunction::kSub}, {centre, overhang});
  }
  const ValueId size = slice("wh", kSize, kObjectness);
  const ValueId objectness = logistic("objectness_logistic", slice("objectness", kObjectness, kClasses));
  ValueId classes = slice("classes", kClasses, channels);
  classes = head.softmax ? network.add("classes_softmax", Softmax{.axis = 2}, {classes})
                         : logistic("classes_logistic", classes);
  return network.add_reshape_like(
      "", network.add("activated", Concat{2}, {centre, size, objectness, classes}), head.input);
}

}  // namespace

ValueId add_yolo(Section& section, Network& network) {
  Head head = read_head(section, network);
  head.scale_xy = section.real("scale_x_y", 1);
  head.new_coords = section.flag("new_coords");
  return add_head(head, network);
}

ValueId add_region(Section& section, Network& network) {
  Head head = read_head(section, network);
  head.anchors_in_cells = true;
  head.softmax = section.flag("softmax");
  return add_head(head, network);
}

std::string describe_heads(const std::vector<Head>& heads, const Graph& graph) {
  nlohmann::json list = nlohmann::json::array();
  for (const Head& head : heads) {
    list.push_back({{"output", graph.values[head.input].name},
                    {"classes", head.classes},
                    {"anchors", head.anchors},
                    {"anchor_unit", head.anchors_in_cells ? "cells" : "pixels"},
                    {"scale_xy", head.scale_xy},
                    {"new_coords", head.new_coords},
                    {"softmax", head.softmax}});
  }
  return list.dump();
}

}  // namespace kiln::darknet
