// Attention as one kernel. The scores of a block of queries stay in the cache from the first product, through
// the softmax, to the second, and each operand is read with whatever strides it has.
#include "backends/chain_patterns.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/simd/reduction.h"
#include "graph/ops/matrix.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kBlockQueries = 48;

class Attention final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& chain) {
    const std::optional<AttentionRoles> roles = AttentionRoles::of(chain);
    if (!roles || std::ranges::any_of(chain.parts, &Step::is_quantized)) return std::nullopt;
    int64_t multiply_adds = 0;
    for (const Step& part : chain.parts) {
      if (part.op.as<MatMul>() == nullptr) continue;
      if (!std::ranges::all_of(part.inputs, has_fixed_matrices)) return std::nullopt;
      multiply_adds += part.op.multiply_adds(part.input_types(part.max_batch));
    }
    return Offer{nominal_vectors(multiply_adds) / kCyclesPerMicrosecond,
                 std::vector(chain.inputs.size(), kAnyFloats), kAnyFloats};
  }

  explicit Attention(const Step& chain)
      : roles_(AttentionRoles::of(chain).value_or(AttentionRoles())),
        output_(chain.outputs[0]),
        queries_(output_.shape.end()[-2].fixed),
        keys_(roles_.key.in(chain).shape.back().fixed),
        depth_(roles_.key.in(chain).shape.end()[-2].fixed),
        width_(output_.shape.back().fixed),
        query_(stacked(roles_.query.in(chain), queries_, depth_)),
        key_(stacked(roles_.key.in(chain), depth_, keys_)),
        value_(stacked(chain.parts.back().inputs[1], keys_, width_)),
        key_panels_({depth_, keys_}, simd()),
        value_panels_({keys_, width_}, simd()) {
    if (roles_.mask) mask_ = stacked(roles_.mask->in(chain), queries_, keys_);
  }

  /// The panels, then a block's scores, then its queries and later its results.
  Footprint footprint() const override {
    return {.scratch = key_panels_.floats() + value_panels_.floats() +
                       kBlockQueries * (key_panels_.width() + std::max(depth_, value_panels_.width()))};
  }

  void run(const Run& run) const override {
    int64_t matrices = 1;
    for (size_t axis = 0; axis + 2 < output_.rank(); ++axis) matrices *= output_.shape[axis].at(run.batch);
    // In whole tiles of the product.
    const Partition blocks = Partition::at_most(ceil_div(queries_, kTileRows), kBlockQueries / kTileRows);
    run.for_each_part(
        matrices, blocks.pieces,
        [&](int64_t index, float* scratch) {
          // The keys that are only padding get no weight.
          key_panels_.pack(matrix(run, key_, index), {}, -std::numeric_limits<float>::infinity(), scratch);
          value_panels_.pack(matrix(run, value_, index), {}, 0, scratch + key_panels_.floats());
        },
        [&](int64_t index, int64_t block, float* scratch) {
          const int64_t first = blocks[block].first * kTileRows;
          attend(run, index, {first, std::min(blocks[block].count * kTileRows, queries_ - first)}, scratch);
        });
  }

 private:
  static bool has_fixed_matrices(const Operand& factor) {
    const auto is_fixed = [](Extent size) { return size.is_fixed() && size.fixed > 0; };
    return is_float(factor.type) && factor.rank() >= 2 &&
           std::all_of(factor.shape.end() - 2, factor.shape.end(), is_fixed);
  }

  /// With one matrix for each of the output's.
  Layout stacked(const Layout& operand, int64_t rows, int64_t columns) const {
    Extents shape(output_.shape.begin(), output_.shape.end() - 2);
    shape.insert(shape.end(), {rows, columns});
    return operand.broadcast_to(shape);
  }

  static Destination matrix(const Run& run, const Layout& stack, int64_t index) {
    const size_t rank = stack.rank();
    float* first = run.address(stack);
    for (size_t axis = rank - 2; axis-- > 0;) {
      const int64_t size = stack.shape[axis].at(run.batch);
      first += index % size * stack.strides[axis].at(run.batch);
      index /= size;
    }
    return {first, stack.strides[rank - 2].at(run.batch), stack.strides[rank - 1].at(run.batch)};
  }

  void attend(const Run& run, int64_t index, Range queries, float* scratch) const {
    const auto [first, count] = queries;
    float* values = scratch + key_panels_.floats();
    const Destination scores = {values + value_panels_.floats(), key_panels_.width()};
    const Destination scaled = {scores.at(kBlockQueries), depth_};
    const Destination results = {scaled.data, value_panels_.width()};

    simd().copy({count, depth_}, matrix(run, query_, index).from(first), scaled);
    simd().binary(BinaryFunction::kMul, {count, depth_}, scaled, {&roles_.scale, 0, 0}, scaled);
    key_panels_.multiply({count, scores.pitch}, scaled, scratch, {scores});
    if (mask_)
      simd().binary(BinaryFunction::kAdd, {count, keys_}, scores, matrix(run, *mask_, index).from(first),
                    scores);
    loops_.softmax(false, {count, scores.pitch}, scores, scores);
    value_panels_.multiply({count, results.pitch}, scores, values, {results});
    simd().copy({count, width_}, results, matrix(run, output_, index).from(first));
  }

  AttentionRoles roles_;
  const Layout& output_;
  int64_t queries_;
  int64_t keys_;
  /// The features of a query or key, and of a value.
  int64_t depth_;
  int64_t width_;
  Layout query_;
  Layout key_;
  Layout value_;
  std::optional<Layout> mask_;
  Panels key_panels_;
  Panels value_panels_;
  const ReductionLoops& loops_ = select_reduction_loops();
};

}  // namespace

void add_attention_tactics(Tactics& table) {
  for (const size_t parts : {3, 4}) {
    const auto offer = [=](const Step& chain) {
      return chain.parts.size() == parts ? Attention::offer(chain) : std::nullopt;
    };
    table.add({fmt::format("attention{}", parts), offer, make_kernel<Attention>, Takes::kChains});
  }
}

}  // namespace kiln::cpu
