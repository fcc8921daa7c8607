#include "importers/uff/document.h"

#include <climits>
#include <cstring>
#include <unordered_map>

#include "graph/ops/movement.h"
#include "graph/size_checks.h"
#include "uff/schema.pb.h"

namespace kiln::uff {
namespace {

/// After a place, it stands for that axis and all the spatial ones that follow.
constexpr int64_t kAscendingRun = INT32_MAX;

// A data type is a family in the upper half and a number of bits in the lower.
constexpr int64_t kInt8 = 0x10008;
constexpr int64_t kInt16 = 0x10010;
constexpr int64_t kInt32 = 0x10020;
constexpr int64_t kInt64 = 0x10040;
constexpr int64_t kFloat16 = 0x20010;
constexpr int64_t kFloat32 = 0x20020;
constexpr int64_t kBitsMask = 0xFFFF;

using References = std::unordered_map<std::string_view, const schema::Data*>;

Ints to_ints(const schema::Integers& list) { return {list.values().begin(), list.values().end()}; }

std::vector<Order> to_orders(const schema::Orders& list) {
  constexpr int kAnyRank = -1;
  std::vector<Order> orders;
  for (const schema::Order& stored : list.values()) {
    if (stored.entries_size() != 1 || stored.entries(0).key() != kAnyRank)
      fail("an order of axes that depends on the rank is not supported");
    orders.push_back({to_ints(stored.entries(0).places())});
  }
  return orders;
}

/// Nothing for a field that is unset, or of a kind that no operation reads.
std::optional<Record::Field> to_field(const schema::Data& data) {
  switch (data.kind_case()) {
    case schema::Data::kText: return std::string_view(data.text());
    case schema::Data::kBlob: return std::string_view(data.blob());
    case schema::Data::kReal: return Reals{data.real()};
    case schema::Data::kReals: return Reals(data.reals().values().begin(), data.reals().values().end());
    case schema::Data::kFlag: return Ints{data.flag() ? 1 : 0};
    case schema::Data::kInteger: return Ints{data.integer()};
    case schema::Data::kDataType: return Ints{data.data_type()};
    case schema::Data::kIntegers: return to_ints(data.integers());
    case schema::Data::kOrders: return to_orders(data.orders());
    default: return std::nullopt;
  }
}

std::optional<Record::Field> to_field(const schema::Data& data, const References& references) {
  if (data.kind_case() != schema::Data::kReference) return to_field(data);
  const auto found = references.find(data.reference());
  if (found == references.end()) fail("its data '{}' is missing; the file may be cut off", data.reference());
  return to_field(*found->second);
}

/// graphsurgeon ends the name of a plugin's field with its type.
std::string_view without_type_suffix(std::string_view name) {
  for (const std::string_view suffix : {"_u_int", "_u_float", "_u_ilist", "_u_flist"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

Record to_record(const schema::Node& node, const References& references) {
  Record record = {node.id(), node.operation(), {node.inputs().begin(), node.inputs().end()}};
  with_subject(record.subject(), [&] {
    for (const schema::Entry& entry : node.fields()) {
      if (std::optional<Record::Field> field = to_field(entry.value(), references))
        record.fields[without_type_suffix(entry.key())] = std::move(*field);
    }
  });
  return record;
}

/// Each node that refers to some data gets its own copy, so a small file could stand for any amount.
void check_referenced_bytes(const schema::MetaGraph& file, const References& references, size_t file_bytes) {
  std::unordered_map<std::string_view, size_t> sizes;
  for (const auto& [key, data] : references) {
    const size_t widening = data->kind_case() == schema::Data::kBlob ? 1 : sizeof(int64_t);
    sizes[key] = data->ByteSizeLong() * widening;
  }
  size_t total = 0;
  for (const schema::Node& node : file.graphs(0).nodes()) {
    for (const schema::Entry& entry : node.fields()) {
      if (entry.value().kind_case() == schema::Data::kReference) total += sizes[entry.value().reference()];
    }
  }
  if (total > file_bytes + kMaxComputedBytes)
    fail("its nodes refer to the same data over and over, beyond the limit of {} MiB",
         kMaxComputedBytes >> 20);
}

template <class T>
const T& field_as(const Record& record, std::string_view name, std::string_view kind) {
  const auto found = record.fields.find(name);
  if (found == record.fields.end()) fail("it lacks the field '{}'", name);
  const T* value = std::get_if<T>(&found->second);
  if (value == nullptr) fail("its field '{}' must hold {}", name, kind);
  return *value;
}

template <class T>
T only_item(const std::vector<T>& list, std::string_view name) {
  if (list.size() != 1) fail("its field '{}' must be one number, but has {}", name, list.size());
  return list[0];
}

template <class Stored>
void read_integers(std::string_view blob, std::span<int32_t> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    Stored value = 0;
    std::memcpy(&value, blob.data() + i * sizeof value, sizeof value);
    values[i] = static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
  }
}

}  // namespace

Ints Order::to_canonical(size_t rank) const {
  if (places.empty()) return identity_permutation(rank);
  Ints expanded;
  for (const int64_t place : places) {
    if (place != kAscendingRun) {
      expanded.push_back(place);
      continue;
    }
    for (int64_t next = 3; next < static_cast<int64_t>(rank); ++next) expanded.push_back(next);
  }
  if (!std::ranges::is_permutation(expanded, identity_permutation(rank)))
    fail("{} is not a supported order of {} axes", to_string(Attribute(places)), rank);
  return inverse_permutation(expanded);
}

std::string Record::subject() const { return fmt::format("{} '{}'", operation, id); }

Ints Record::integers(std::string_view name) const { return field_as<Ints>(*this, name, "whole numbers"); }

Reals Record::reals(std::string_view name) const {
  if (!has(name) || !std::holds_alternative<Ints>(fields.at(name)))
    return field_as<Reals>(*this, name, "numbers");
  const Ints whole = integers(name);
  return {whole.begin(), whole.end()};
}

int64_t Record::integer(std::string_view name) const { return only_item(integers(name), name); }

float Record::real(std::string_view name) const { return static_cast<float>(only_item(reals(name), name)); }

std::string_view Record::text(std::string_view name) const {
  return field_as<std::string_view>(*this, name, "text");
}

int64_t Record::integer_or(std::string_view name, int64_t fallback) const {
  return has(name) ? integer(name) : fallback;
}

Ints Record::integers_or_none(std::string_view name) const { return has(name) ? integers(name) : Ints(); }

Order Record::order(size_t input) const {
  if (!has("inputs_orders")) return {};
  const auto& orders = field_as<std::vector<Order>>(*this, "inputs_orders", "orders");
  if (input >= orders.size()) fail("its field 'inputs_orders' has no order for input {}", input);
  return orders[input];
}

DataType Record::data_type() const {
  const int64_t stored = integer_or("dtype", kFloat32);
  if (stored == kFloat32) return DataType::kFloat32;
  if (stored == kFloat16) return DataType::kFloat16;
  if (stored == kInt8 || stored == kInt16 || stored == kInt32 || stored == kInt64) return DataType::kInt32;
  fail("its data type, {:#x}, is not supported", stored);
}

Tensor Record::values() const {
  const DataType type = data_type();
  const int64_t stored = integer_or("dtype", kFloat32);
  const Shape shape = integers_or_none("shape");
  if (shape.size() > kMaxRank) fail("it has {} dimensions, and the limit is {}", shape.size(), kMaxRank);
  const std::string_view blob = text("values");
  const int64_t bytes = element_count(shape) * ((stored & kBitsMask) / CHAR_BIT);
  if (std::ssize(blob) != bytes)
    fail("its shape {} needs {} bytes, but it has {}", to_string(Attribute(shape)), bytes, blob.size());

  Tensor tensor(type, shape);
  switch (stored) {
    case kInt8: read_integers<int8_t>(blob, tensor.values<int32_t>()); break;
    case kInt16: read_integers<int16_t>(blob, tensor.values<int32_t>()); break;
    case kInt64: read_integers<int64_t>(blob, tensor.values<int32_t>()); break;
    default: std::ranges::copy(blob, static_cast<char*>(tensor.data()));
  }
  return tensor;
}

Document parse_document(std::string_view bytes) {
  if (bytes.size() > kMaxProtobufBytes) fail("a UFF file is at most 2 GiB");
  const auto file = std::make_shared<schema::MetaGraph>();
  if (!file->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    fail("the UFF model is damaged or cut off: it is not valid protobuf");
  if (file->graphs().empty()) fail("the UFF model has no graph; it may be cut off");
  if (file->graphs_size() > 1) fail("the UFF model has {} graphs, but must have one", file->graphs_size());

  References references;
  for (const schema::Entry& entry : file->referenced_data()) references[entry.key()] = &entry.value();
  check_node_count(file->graphs(0).nodes_size(), "nodes");
  check_referenced_bytes(*file, references, bytes.size());
  Document document = {.storage = file};
  for (const schema::Node& node : file->graphs(0).nodes())
    document.records.push_back(to_record(node, references));
  return document;
}

}  // namespace kiln::uff
