// softmax(scale * queries * keys^T + mask) * values on tensor cores, without the scores ever leaving the
// registers. Keys and values pass through shared memory a round at a time, and each round corrects the sums
// so far for the largest score so far.
//
// All operands are [stack..., token, feature], with stride 0 where they are broadcast. A block takes some
// queries of one matrix. Each of its Config::kQueryWarps has queries of its own; where that gives too few
// warps, Config::kKeyWarps divide each round's keys and join their sums at the end.
#pragma once

#include "math.cuh"
#include "tensor.cuh"
#include "warp_matrix.cuh"

namespace kiln::cuda {

/// Some tokens in shared memory.
template <class Config, int kTokens, int kMostFeatures>
struct alignas(kCellBytes) TokenPanel {
  static constexpr int kLanes = kCellBytes / sizeof(Half);
  /// The padding keeps the rows of a fragment off each other's banks.
  Half rows[kTokens][ceil_div(kMostFeatures, 16) * 16 + kLanes];

  /// The block starts to copy kCount of a matrix's kAll tokens, from `first` on. What does not exist is zero.
  template <int kCount, int kAll, int kFeatures, auto kLayout>
  KILN_INLINE void fetch(const Tensor<kLayout>& source, Index matrix, int first) {
    constexpr int kRuns = ceil_div(kFeatures, 16) * 16 / kLanes;
#pragma unroll
    for (int done = 0; done < kCount * kRuns; done += Config::kThreads) {
      const int row = (done + threadIdx.x) / kRuns;
      const int feature = (done + threadIdx.x) % kRuns * kLanes;
      if (done + Config::kThreads > kCount * kRuns && row >= kCount) break;
      const int count = first + row < kAll ? kFeatures - feature : 0;
      const Index offset =
          matrix + (first + row) * source.stride(Config::kRank - 2) + feature * source.lane_stride();
      if constexpr (kLayout.vectors && kIsSame<typename Tensor<kLayout>::Element, Half>) {
        start_cell_copy(&rows[row][feature], &source[count > 0 ? offset : matrix], count > 0);
      } else {
        store_vector(&rows[row][feature], source.template load<Half, kLanes>(offset, count));
      }
    }
  }

  // 16 tokens by 16 features: as a left factor, and as two right factors of a sum over either.
  KILN_INLINE Words<4> as_left(int token, int feature) const {
    return load_matrices<4>(&rows[token + lane() % 16][feature + lane() / 16 * 8]);
  }
  KILN_INLINE Words<4> as_right_over_features(int token, int feature) const {
    return load_matrices<4>(&rows[token + lane() / 16 * 8 + lane() % 8][feature + lane() / 8 % 2 * 8]);
  }
  KILN_INLINE Words<4> as_right_over_tokens(int token, int feature) const {
    return load_transposed_matrices(&rows[token + lane() % 16][feature + lane() / 16 * 8]);
  }

  static KILN_INLINE int lane() { return threadIdx.x % kWarpSize; }
};

template <class Config>
struct AttentionMemory {
  static constexpr int kQueries = Config::kQueryWarps * Config::kRowBlocks * 16;
  static constexpr int kRoundKeys = Config::kKeyWarps * Config::kWarpKeys;
  struct Stage {
    TokenPanel<Config, kRoundKeys, Config::kDepth> keys;
    TokenPanel<Config, kRoundKeys, Config::kWidth> values;
  };

  /// In the end, the results.
  TokenPanel<Config, kQueries, (Config::kDepth > Config::kWidth ? Config::kDepth : Config::kWidth)> queries;
  /// Only those that some round uses exist.
  Stage stages[Config::kStages];
};

/// A thread's share of one query's result. Four neighbouring threads have a pair of every 8 features each.
template <int kPairs, bool kIsMasked>
struct WeightedSum {
  /// No higher than any score, but finite, so that it can be taken from that of a hidden key.
  float largest = kIsMasked ? -0x1.FFFFFEp127F : -0x1p64F;
  /// Of the weights of this thread's keys.
  float total = 0;
  float sums[kPairs][2] = {};

  KILN_INLINE void scale(float factor) {
    total *= factor;
#pragma unroll
    for (auto& pair : sums) pair[0] *= factor, pair[1] *= factor;
  }
};

/// One warp's queries.
template <class Config>
class QueryRows {
 public:
  using Memory = AttentionMemory<Config>;
  static constexpr int kCount = 16 * Config::kRowBlocks;

  /// They start at `row` in the block, which is `first` in the matrix.
  KILN_INLINE QueryRows(const Memory& memory, int row, const Position<Config::kRank>& corner, int first)
      : corner_(corner), row_(row), first_(first) {
#pragma unroll
    for (int block = 0; block < Config::kRowBlocks; ++block) {
#pragma unroll
      for (int step = 0; step < kDepthSteps; ++step)
        queries_[block][step] = memory.queries.as_left(row + 16 * block, 16 * step);
    }
  }

  /// Takes in kKeys tokens of a stage from `token` on, which is the matrix's `key`.
  template <int kKeys, bool kMayOverrun>
  KILN_INLINE void attend(const typename Memory::Stage& stage, int token, int key,
                          const Tensor<Config::kMask>& mask) {
    float scores[kRows][kKeys / 8][2] = {};
#pragma unroll
    for (int step = 0; step < kDepthSteps; ++step) {
#pragma unroll
      for (int pair = 0; pair < kKeys / 8; pair += 2) {
        const Words<4> keys = stage.keys.as_right_over_features(token + 8 * pair, 16 * step);
#pragma unroll
        for (int row = 0; row < kRows; row += 2)
          multiply(scores[row] + pair, scores[row + 1] + pair, queries_[row / 2][step], keys);
      }
    }
    Words<4> weights[Config::kRowBlocks][kKeys / 16];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      adjust<kMayOverrun>(scores[row], own_row(row), key, mask);
      exponentiate(scores[row], results_[row]);
#pragma unroll
      for (int pair = 0; pair < kKeys / 8; ++pair) {
        weights[row / 2][pair / 2][pair % 2 * 2 + row % 2] =
            as_word(convert<Half>(Array<float, 2>{scores[row][pair][0], scores[row][pair][1]}));
      }
    }
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) {
#pragma unroll
      for (int pair = 0; pair < kPairs; pair += 2) {
        const Words<4> values = stage.values.as_right_over_tokens(token + 16 * step, 8 * pair);
#pragma unroll
        for (int row = 0; row < kRows; row += 2)
          multiply(results_[row].sums + pair, results_[row + 1].sums + pair, weights[row / 2][step], values);
      }
    }
  }

  /// The first key warp takes in the results of the others, in their order. Every thread of the block calls
  /// it.
  KILN_INLINE void join(void* scratch) {
    constexpr int kTeam = Config::kQueryWarps * kWarpSize;
    Result* const shared = static_cast<Result*>(scratch);
#pragma unroll
    for (Result& result : results_) {
      __syncthreads();
      if (threadIdx.x >= kTeam) shared[threadIdx.x - kTeam] = result;
      __syncthreads();
#pragma unroll
      for (int other = 0; other + kTeam < Config::kThreads && threadIdx.x < kTeam; other += kTeam) {
        const Result& more = shared[other + threadIdx.x];
        raise(result, more.largest);
        const float factor = power(more.largest - result.largest);
        result.total += more.total * factor;
#pragma unroll
        for (int i = 0; i < 2 * kPairs; ++i) result.sums[i / 2][i % 2] += more.sums[i / 2][i % 2] * factor;
      }
    }
  }

  /// Through shared memory, which turns pairs into whole vectors.
  KILN_INLINE void store(Memory& memory, const Tensor<Config::kOutput>& output) const {
    auto* const staged = memory.queries.rows + row_;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Result& result = results_[row];
      const float factor = __fdividef(1, across_row(result.total, [](float a, float b) { return a + b; }));
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        store_vector(
            &staged[own_row(row)][own_column(pair)],
            convert<Half>(Array<float, 2>{result.sums[pair][0] * factor, result.sums[pair][1] * factor}));
      }
    }
    __syncwarp();
#pragma unroll
    for (int done = 0; done < kCount * kPairs; done += kWarpSize) {
      const int row = (done + threadIdx.x % kWarpSize) / kPairs;
      const int feature = (done + threadIdx.x % kWarpSize) % kPairs * 8;
      output.store(offset(output, row, feature), load_vector<8>(&staged[row][feature]),
                   count(row, feature, Config::kWidth));
    }
  }

 private:
  /// A thread has a share of every eighth query.
  static constexpr int kRows = kCount / 8;
  static constexpr int kDepthSteps = ceil_div(Config::kDepth, 16);
  static constexpr int kPairs = ceil_div(Config::kWidth, 16) * 2;
  static constexpr float kLog2E = 1.44269504F;
  using Result = WeightedSum<kPairs, Config::kHasMask>;

  static KILN_INLINE uint32_t as_word(const Array<Half, 2>& pair) {
    uint32_t word;
    memcpy(&word, &pair, sizeof(word));
    return word;
  }

  static KILN_INLINE float across_row(float value, const auto& combine) {
    value = combine(value, __shfl_xor_sync(~0U, value, 1));
    return combine(value, __shfl_xor_sync(~0U, value, 2));
  }

  /// Scores times this are in powers of 2. A mask needs them scaled before it is added.
  static KILN_INLINE float unit() { return Config::kHasMask ? kLog2E : Config::scale() * kLog2E; }

  static KILN_INLINE float power_of_2(float exponent) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(exponent));
    return result;
  }
  static KILN_INLINE float power(float difference) { return power_of_2(difference * unit()); }
  /// An instruction shorter without a mask, whose lowest float would overflow on the way.
  static KILN_INLINE float weight(float score, float largest) {
    return Config::kHasMask ? power(score - largest) : power_of_2(fmaf(score, unit(), -largest * unit()));
  }

  /// Adds to two pairs of each of two rows.
  static KILN_INLINE void multiply(float (*upper)[2], float (*lower)[2], const Words<4>& left,
                                   const Words<4>& right) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      Array<float, 4> sums = {upper[i][0], upper[i][1], lower[i][0], lower[i][1]};
      multiply_add(sums, left, Words<2>{right[2 * i], right[2 * i + 1]});
      upper[i][0] = sums[0], upper[i][1] = sums[1], lower[i][0] = sums[2], lower[i][1] = sums[3];
    }
  }

  static KILN_INLINE void raise(Result& result, float score) {
    const float largest = fmaxf(result.largest, score);
    result.scale(power(result.largest - largest));
    result.largest = largest;
  }

  static KILN_INLINE int own_row(int row) { return 8 * row + threadIdx.x % kWarpSize / 4; }
  static KILN_INLINE int own_column(int pair) { return 8 * pair + threadIdx.x % 4 * 2; }

  KILN_INLINE Index offset(const auto& tensor, int row, int column) const {
    return tensor.offset(corner_) + (first_ + row) * tensor.stride(Config::kRank - 2) +
           column * tensor.lane_stride();
  }
  /// The elements that exist from there on.
  KILN_INLINE int count(int row, int column, int columns) const {
    return first_ + row < Config::kQueries ? columns - column : 0;
  }

  /// Applies the mask, and hides the keys that do not exist.
  template <bool kMayOverrun, int kSize>
  KILN_INLINE void adjust(float (&scores)[kSize][2], int row, int key,
                          const Tensor<Config::kMask>& mask) const {
#pragma unroll
    for (int pair = 0; pair < kSize; ++pair) {
      const int column = key + own_column(pair);
      Array<float, 2> added;
      if constexpr (Config::kHasMask)
        added = mask.template load<float, 2>(offset(mask, row, column), count(row, column, Config::kKeys));
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        if constexpr (Config::kHasMask) scores[pair][i] = scores[pair][i] * Config::scale() + added[i];
        if (kMayOverrun && column + i >= Config::kKeys) scores[pair][i] = -math::infinity();
      }
    }
  }

  /// Turns scores into weights, and brings the result so far into proportion with them.
  template <int kSize>
  static KILN_INLINE void exponentiate(float (&scores)[kSize][2], Result& result) {
    float largest = fmaxf(scores[0][0], scores[0][1]);
#pragma unroll
    for (int pair = 1; pair < kSize; ++pair)
      largest = fmaxf(largest, fmaxf(scores[pair][0], scores[pair][1]));
    raise(result, across_row(largest, [](float a, float b) { return fmaxf(a, b); }));
#pragma unroll
    for (auto& pair : scores) {
      pair[0] = weight(pair[0], result.largest);
      pair[1] = weight(pair[1], result.largest);
      result.total += pair[0] + pair[1];
    }
  }

  Position<Config::kRank> corner_;
  int row_;
  int first_;
  Words<4> queries_[Config::kRowBlocks][kDepthSteps];
  Result results_[kRows];
};

template <class Config>
KILN_INLINE void attention(const ChainArguments& arguments) {
  using Memory = AttentionMemory<Config>;
  using Rows = QueryRows<Config>;
  constexpr int kRoundKeys = Memory::kRoundKeys;
  // The last round is cut to the keys that are left.
  constexpr int kLastRound = (Config::kKeys - 1) / kRoundKeys;
  constexpr int kLastWarpKeys =
      ceil_div(Config::kKeys - kLastRound * kRoundKeys, 16 * Config::kKeyWarps) * 16;
  constexpr auto kStack = Config::kStack;
  extern __shared__ Block<kCellBytes> shared[];
  Memory& memory = *reinterpret_cast<Memory*>(shared);

  const int batch = arguments.batch;
  const int warp = threadIdx.x / kWarpSize;
  const int key_warp = Config::kKeyWarps > 1 ? warp / Config::kQueryWarps : 0;
  const int row = warp % Config::kQueryWarps * Rows::kCount;
  Index tile = blockIdx.x;
  const int first_query = take_digit(tile, ceil_div(Config::kQueries, Memory::kQueries)) * Memory::kQueries;
  const bool has_queries = first_query + row < Config::kQueries;
  const auto corner = kStack.position(tile, batch);
  const Tensor<Config::kQuery> queries(Config::query(arguments), batch);
  const Tensor<Config::kKey> keys(Config::key(arguments), batch);
  const Tensor<Config::kValue> values(arguments.inputs[1], batch);
  const Tensor<Config::kMask> mask(Config::mask(arguments), batch);
  const auto fetch = [&](int round) {
    auto& stage = memory.stages[round % Config::kStages];
    const auto both = [&]<int kCount>() {
      const int first = round * kRoundKeys;
      stage.keys.template fetch<kCount, Config::kKeys, Config::kDepth>(keys, keys.offset(corner), first);
      stage.values.template fetch<kCount, Config::kKeys, Config::kWidth>(values, values.offset(corner),
                                                                         first);
    };
    if (round < kLastRound) both.template operator()<kRoundKeys>();
    if (round == kLastRound) both.template operator()<Config::kKeyWarps * kLastWarpKeys>();
    end_copy_group();
  };
  // After the barrier, nobody reads the stage of the round before any more.
  const auto start_round = [&](int round) {
    finish_copy_groups<Config::kStages - 2>();
    __syncthreads();
    if constexpr (Config::kStages - 1 <= kLastRound) {
      fetch(round + Config::kStages - 1);
    } else {
      end_copy_group();
    }
  };

  begin_kernel();
  memory.queries.template fetch<Memory::kQueries, Config::kQueries, Config::kDepth>(
      queries, queries.offset(corner), first_query);
#pragma unroll
  for (int round = 0; round + 1 < Config::kStages; ++round) fetch(round);
  start_round(0);
  Rows rows(memory, row, corner, first_query + row);
  const auto attend = [&]<int kKeys, bool kMayOverrun>(int round) {
    if (!has_queries) return;
    rows.template attend<kKeys, kMayOverrun>(memory.stages[round % Config::kStages], key_warp * kKeys,
                                             round * kRoundKeys + key_warp * kKeys, mask);
  };
#pragma unroll 1
  for (int round = 0; round < kLastRound; ++round) {
    attend.template operator()<Config::kWarpKeys, false>(round);
    start_round(round + 1);
  }
  attend.template operator()<kLastWarpKeys, true>(kLastRound);

  if constexpr (Config::kKeyWarps > 1) rows.join(memory.stages);
  if (key_warp == 0 && has_queries) rows.store(memory, {arguments.output, batch});
}

}  // namespace kiln::cuda
