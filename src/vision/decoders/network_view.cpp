#include "vision/decoders/network_view.h"

#include <algorithm>

namespace kiln {
namespace {

void erase_axis(OutputView& view, int64_t axis) {
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
}

OutputView view_of(const TensorInfo& info, size_t index) {
  OutputView view = {.index = index, .name = info.name, .type = info.type, .shape = info.shape};
  if (view.shape.empty()) return view;
  view.strides = row_major_strides(view.shape);
  if (info.is_moved_to_nhwc) {
    std::rotate(view.shape.begin() + 1, view.shape.end() - 1, view.shape.end());
    std::rotate(view.strides.begin() + 1, view.strides.end() - 1, view.strides.end());
  }
  if (view.shape[0] == 1) erase_axis(view, 0);
  return view;
}

}  // namespace

std::optional<Table> OutputView::table() const {
  OutputView view = *this;
  while (view.shape.size() > 2) {
    // The last comes first, so that a table of one row keeps its columns.
    const auto unit = std::find(view.shape.rbegin(), view.shape.rend(), 1);
    if (unit == view.shape.rend()) return std::nullopt;
    erase_axis(view, view.shape.rend() - unit - 1);
  }
  if (view.shape.size() != 2 || size() == 0) return std::nullopt;
  return Table{index, view.shape[0], view.shape[1], view.strides[0], view.strides[1]};
}

std::optional<Table> OutputView::table_of(int64_t columns) const {
  const std::optional<Table> found = table();
  return found && found->columns == columns ? found : std::nullopt;
}

NetworkView::NetworkView(std::string_view parser_name, const NetworkInfo& network,
                         const DecoderOptions& options)
    : parser_name(parser_name), input(network.input), metadata(network.metadata), options(options) {
  for (const TensorInfo& info : network.outputs) {
    outputs.push_back(view_of(info, outputs.size()));
  }
}

const OutputView* NetworkView::find(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(outputs, name, &OutputView::name);
    if (found != outputs.end()) return &*found;
  }
  return nullptr;
}

const OutputView* NetworkView::find_containing(std::string_view part) const {
  const OutputView* last = nullptr;
  for (const OutputView& output : outputs) {
    if (output.name.find(part) != std::string::npos) last = &output;
  }
  return last;
}

std::string_view NetworkView::metadata_at(const std::string& key) const {
  const auto found = metadata.find(key);
  return found != metadata.end() ? std::string_view(found->second) : std::string_view();
}

std::optional<int> NetworkView::label_count() const {
  const std::string_view labels = metadata_at("labels");
  if (labels.empty()) return std::nullopt;
  return static_cast<int>(std::ranges::count(labels, '\n')) + 1;
}

std::string NetworkView::describe_outputs() const {
  std::string text;
  for (const OutputView& output : outputs) {
    text += fmt::format("{}'{}' ({} {})", text.empty() ? "" : ", ", output.name, to_string(output.type),
                        to_string(output.shape));
  }
  return text;
}

void NetworkView::refuse(std::string_view expected) const {
  fail("{} needs {}, but for each picture the network gives {}", is_named() ? parser_name : "detection",
       expected, describe_outputs());
}

}  // namespace kiln
