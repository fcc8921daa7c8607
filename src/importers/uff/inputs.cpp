#include "importers/uff/inputs.h"

#include <unordered_set>

#include "graph/ops/movement.h"
#include "importers/uff/operations.h"

namespace kiln::uff {
namespace {

constexpr size_t kImageRank = 4;

Shape planar(const Shape& channels_last) { return permuted(channels_last, {0, 3, 1, 2}); }
Shape channels_last(const Shape& planar) { return permuted(planar, {0, 2, 3, 1}); }

bool keeps_channels(const Record& record) {
  const Operation* operation = find_operation(record.operation);
  const bool may_change_their_number =
      record.operation == "Concat" || record.operation == "StridedSlice" || record.operation == "Reduce";
  return operation != nullptr && operation->channels != Channels::kUnknown && !may_change_their_number &&
         record.operation != "ConvTranspose";
}

/// The first convolution that gets the input's channels as they are; null if there is none.
const Record* first_convolution(const Record& input, std::span<const Record* const> records) {
  std::unordered_set<std::string_view> alike = {input.id};
  for (const Record* record : records) {
    if (std::ranges::none_of(record->inputs, [&](std::string_view id) { return alike.contains(id); }))
      continue;
    if (record->operation == "Conv") return record;
    if (keeps_channels(*record)) alike.insert(record->id);
  }
  return nullptr;
}

/// The channels that a 2-D convolution takes, if its weights are a Const.
std::optional<int64_t> channels_of(const Record& conv, std::span<const Record* const> records) {
  const auto weights = std::ranges::find(records, conv.inputs.back(), &Record::id);
  if (weights == records.end() || (*weights)->operation != "Const") return std::nullopt;
  const Shape shape = (*weights)->integers_or_none("shape");
  if (shape.size() != kImageRank) return std::nullopt;
  const int64_t channels = shape[conv.order(1).to_canonical(kImageRank)[1]];
  const int64_t groups = conv.integer_or("number_groups", 1);
  return groups == 1 || groups == channels ? std::optional(channels) : std::nullopt;
}

Shape declared_shape(const Record& input, const std::optional<Shape>& requested) {
  Shape shape = input.integers_or_none("shape");
  if (shape.empty()) {
    if (!requested || requested->empty())
      fail("the file does not give its shape; give it as in --shape {}=1x3x300x300", input.id);
    shape = *requested;
    shape[0] = kOpenSize;
  }
  if (shape.size() > kMaxRank) fail("it has {} dimensions, and the limit is {}", shape.size(), kMaxRank);
  for (int64_t& size : shape) size = size > 0 ? size : kOpenSize;
  return shape;
}

}  // namespace

InputForm input_form(const Record& input, std::span<const Record* const> records,
                     const std::optional<Shape>& requested) {
  const Shape declared = declared_shape(input, requested);
  const Shape fed = requested.value_or(declared);
  if (declared.size() != kImageRank || fed.size() != kImageRank) return {declared};

  const Record* conv = first_convolution(input, records);
  if (conv == nullptr) {
    // With a single channel, both orders are the same bytes.
    const bool is_same_image =
        declared[3] == 1 && fed[3] != 1 &&
        std::ranges::equal(std::span(fed).subspan(1), Shape{1, declared[1], declared[2]});
    return is_same_image ? InputForm{planar(declared), true, true} : InputForm{declared};
  }
  if (!conv->order(0).is_channels_last()) return {declared};

  const std::optional<int64_t> channels = channels_of(*conv, records);
  const auto is_planar = [&](const Shape& shape) {
    return shape[1] == channels && shape[3] != channels && shape[3] != kOpenSize;
  };
  const Shape network_shape = is_planar(declared) ? channels_last(declared) : declared;
  return {is_planar(fed) ? planar(network_shape) : network_shape, true, is_planar(fed)};
}

}  // namespace kiln::uff
