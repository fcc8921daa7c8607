// Convolution as an implicit matrix product, for any shape and any groups. One thread feeds a ring of stages
// with TMA. A stage has one tap's inputs for a tile's pixels and a run of channels, and the weights for
// those.
//
// A team of Config::kWarpgroups warpgroups multiplies a tile. Two teams take turns on the tensor cores, so
// that one's epilogue overlaps the other's products. Where tiles are too few to fill the card, the
// Config::kSplits blocks of a cluster share each tile's sum.
//
// Config::First is a convolution whose tile is computed first, and stays in shared memory.
#pragma once

#include "hopper/stage_ring.cuh"
#include "hopper/tile_writer.cuh"

namespace kiln::cuda {

/// What Config::First is to the convolution of Config.
enum class FirstRole { kNone, kSkip, kInput };

/// The steps of one convolution, for tiles of kTileRows pixels.
template <class Config, int kTileRows>
struct ProductSteps {
  static constexpr int kColumnTiles = ceil_div(Config::kOutputs, Config::kTileColumns);
  static constexpr int kTaps = Config::kHeightAxis.kernel * Config::kWidthAxis.kernel;
  /// Weights that need nine bits are the sum of two INT8 ones, which take a pass each.
  static constexpr int kCount = Config::kPasses * kTaps * Config::kStepsPerTap;
  static constexpr int kRowBytes = Config::kStepChannels * Config::kTermBytes;
  /// A stage has these, then the weights.
  static constexpr int kPixelsBytes = Config::kInputIsStaged ? 0 : kTileRows * kRowBytes;
  static constexpr int kWeightBytes = Config::kTileColumns * kRowBytes;

  static KILN_INLINE const char* weights(const Operands& operands, uint32_t column_tile, uint32_t step) {
    return static_cast<const char*>(operands.tables[kWeightTable]) +
           uint64_t(column_tile * kCount + step) * kWeightBytes;
  }

  /// The first channel of the tile's first group, rounded down to 16 bytes.
  static KILN_INLINE int first_input(uint32_t column_tile) {
    return Config::kGroupOutputs == Config::kOutputs
               ? 0
               : column_tile * Config::kTileColumns / Config::kGroupOutputs * Config::kGroupInputs &
                     -(16 / Config::kTermBytes);
  }

  /// `pixel` is the tile's first, which has the number `first_pixel`.
  static KILN_INLINE void load_pixels(SharedAddress to, const TensorMap& map, int first_pixel,
                                      const ImageCorner& pixel, uint32_t column_tile, uint32_t step,
                                      Barrier done) {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = Config::kWidthAxis;
    const int channel = first_input(column_tile) + step % Config::kStepsPerTap * Config::kStepChannels;
    if constexpr (Config::kIsPointwise) {
      load_box(to, map, RowCorner{channel, first_pixel}, done);
    } else {
      const uint32_t tap =
          Config::kPasses == 1 ? step / Config::kStepsPerTap : step / Config::kStepsPerTap % kTaps;
      const ImageCorner window = {channel, int(kX.position(pixel.x, 0)), int(kY.position(pixel.y, 0)),
                                  pixel.sample};
      load_im2col(to, map, window, tap % kX.kernel * kX.dilation, tap / kX.kernel * kY.dilation, done);
    }
  }
};

/// Adds up the sums of a cluster's blocks in its first block, in a fixed order.
template <class Config>
class PartialSums {
 public:
  static constexpr int kThreads = Config::kWarpgroups * kWarpgroupSize;
  static constexpr int kBlockBytes = kThreads * sizeof(Accumulators<Config>);
  static constexpr int kBytes = (Config::kSplits - 1) * kBlockBytes;

  KILN_INLINE PartialSums(SharedAddress memory, Barrier arrived) : memory_(memory), arrived_(arrived) {}

  KILN_INLINE void init() const {
    arrived_.init(1);
    arrived_.expect(kBytes);
  }

  KILN_INLINE void send(const Accumulators<Config>& accumulators, uint32_t rank) const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      Block<16> vector;
      memcpy(&vector, &accumulators.sums[0][4 * i], sizeof(vector));
      send_to_first_block(place(rank, i), vector, arrived_);
    }
  }

  KILN_INLINE void add_to(Accumulators<Config>& accumulators) const {
    arrived_.wait(0);
#pragma unroll
    for (int rank = 1; rank < Config::kSplits; ++rank) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        const auto vector = load_vector<4>(shared_pointer<typename Config::Sum>(place(rank, i)));
#pragma unroll
        for (int lane = 0; lane < 4; ++lane) accumulators.sums[0][4 * i + lane] += vector[lane];
      }
    }
  }

 private:
  static_assert(Config::kSplits == 1 || Config::kRowBlocks == 1);
  static constexpr int kVectors = sizeof(Accumulators<Config>) / 16;

  KILN_INLINE SharedAddress place(uint32_t rank, int vector) const {
    return memory_ + (rank - 1) * kBlockBytes + (vector * kThreads + threadIdx.x) * 16;
  }

  SharedAddress memory_;
  Barrier arrived_;
};

template <class Config, class KernelArguments>
class GemmConv {
 public:
  KILN_INLINE GemmConv(const KernelArguments& arguments, const TensorMaps& maps)
      : arguments_(arguments),
        maps_(maps),
        tiles_(ceil_div(Extent(Config::kPixels).at(arguments.batch), kTileRows) * kTilesAcross),
        memory_(aligned_shared_memory()),
        turns_{memory_ + kBarriersOffset},
        skips_loaded_(turns_[kTeams]),
        partial_sums_(memory_ + kPartialSumsOffset, skips_loaded_[kGroups * Writer::kBuffers]),
        ring_(memory_, skips_loaded_[kGroups * Writer::kBuffers + 1]) {}

  /// The grid has no more blocks, or clusters, than there are tiles.
  KILN_INLINE void run() {
    const int group = warpgroup_index();
    if (group == kGroups && leads_warpgroup()) set_up();
    __syncthreads();
    if constexpr (kSplits > 1) sync_cluster();
    let_next_kernel_start();
    if (group < kGroups) {
      if constexpr (Config::kProducerRegisters > 0) take_registers<Config::kConsumerRegisters>();
      consume(group);
    } else {
      if constexpr (Config::kProducerRegisters > 0) keep_only_registers<Config::kProducerRegisters>();
      if (leads_warpgroup()) produce();
    }
  }

 private:
  using First = typename Config::First;
  using Writer = TileWriter<Config>;
  using Ring = StageRing<Config::kStages, Config::kStageBytes>;
  static constexpr FirstRole kRole = Config::kFirstRole;
  static constexpr int kTeams = Config::kTeams;
  static constexpr int kSplits = Config::kSplits;
  static constexpr int kGroups = kTeams * Config::kWarpgroups;
  static constexpr int kTeamWarps = Config::kWarpgroups * kWarpsInGroup;
  static constexpr int kGroupRows = Writer::Staging::kRows;
  static constexpr int kTileRows = Config::kWarpgroups * kGroupRows;
  template <class Part>
  using Steps = ProductSteps<Part, kTileRows>;
  /// A tile whose input stays in shared memory has all the channels, in several column tiles.
  static constexpr int kColumnTilesInTile = kRole == FirstRole::kInput ? Steps<Config>::kColumnTiles : 1;
  static constexpr int kTilesAcross = Steps<Config>::kColumnTiles / kColumnTilesInTile;
  static constexpr int kHeldBytes = kRole == FirstRole::kInput ? StagingTile<First>::kBytes : 0;
  static constexpr int kGroupBytes = kHeldBytes + Writer::kBytes;
  static constexpr int kPartialSumsOffset = Ring::kBytes + kGroups * kGroupBytes;
  static constexpr int kBarriersOffset = kPartialSumsOffset + PartialSums<Config>::kBytes;
  static_assert(kSplits == 1 || (kTeams == 1 && kRole == FirstRole::kNone));

  struct StepRange {
    uint32_t first;
    uint32_t count;
  };

  static KILN_INLINE uint32_t first_tile() { return blockIdx.x / kSplits; }
  /// From a block's tile to its next.
  static KILN_INLINE uint32_t tile_stride() { return gridDim.x / kSplits; }
  static KILN_INLINE int first_pixel(uint32_t tile) { return tile / kTilesAcross * kTileRows; }

  /// This block's share.
  template <class Part>
  static KILN_INLINE StepRange own_steps() {
    constexpr uint32_t kCount = Steps<Part>::kCount;
    const uint32_t rank = kSplits > 1 ? rank_in_cluster() : 0;
    return {rank * kCount / kSplits, (rank + 1) * kCount / kSplits - rank * kCount / kSplits};
  }

  KILN_INLINE const Operands& first_operands() const {
    if constexpr (kRole == FirstRole::kNone) {
      return arguments_;
    } else {
      return arguments_.earlier[0];
    }
  }
  KILN_INLINE const TensorMap& first_input() const {
    return kRole == FirstRole::kSkip ? maps_.skip : maps_.input;
  }

  /// The teams that have a tile in the round that starts with this one.
  KILN_INLINE int busy_teams(uint32_t tile) const {
    return kTeams > 1 && tile + tile_stride() < tiles_ ? 2 : 1;
  }

  KILN_INLINE void set_up() const {
    prefetch(maps_.input);
    if (Config::kOutputIsMapped) prefetch(maps_.output);
    if (Config::kSkipIsStaged) prefetch(maps_.skip);
    ring_.init(kTeamWarps);
    for (int i = 0; i < kTeams && kTeams > 1; ++i) turns_[i].init(kTeamWarps);
    for (int i = 0; i < kGroups * Writer::kBuffers && Config::kSkipIsLoaded; ++i) skips_loaded_[i].init(1);
    if constexpr (kSplits > 1) partial_sums_.init();
    publish_shared_writes();
  }

  template <class Part>
  static KILN_INLINE void load_weights(const Ring& ring, const Operands& operands, uint32_t column_tile,
                                       uint32_t step) {
    using Sizes = Steps<Part>;
    ring.full().expect(Sizes::kPixelsBytes + Sizes::kWeightBytes);
    load_bytes(ring.address() + Sizes::kPixelsBytes, Sizes::weights(operands, column_tile, step),
               Sizes::kWeightBytes, ring.full());
  }

  /// The weights do not depend on the previous kernel. Returns the number of stages that have theirs.
  KILN_INLINE uint32_t load_first_weights() const {
    const auto [first, count] = own_steps<First>();
    const uint32_t column_tile = first_tile() % kTilesAcross;
    const uint32_t loaded = math::min<uint32_t>(count, Config::kStages);
    Ring ring = ring_;
    for (uint32_t i = 0; i < loaded; ++i, ring.advance())
      load_weights<First>(ring, first_operands(), column_tile, first + i);
    if (count > loaded && first_pixel(first_tile()) == 0) {
      prefetch_into_l2(Steps<First>::weights(first_operands(), column_tile, first + loaded),
                       (count - loaded) * Steps<First>::kWeightBytes);
    }
    return loaded;
  }

  /// One product for each busy team. The first `have_weights` stages have their weights already.
  template <class Part>
  KILN_INLINE void feed(const Operands& operands, const TensorMap& input, uint32_t round,
                        uint32_t column_tile, uint32_t& have_weights) {
    const auto [first, count] = own_steps<Part>();
#pragma unroll 1
    for (int team = 0; team < busy_teams(round); ++team) {
      const uint32_t tile = round + team * tile_stride();
      const uint32_t column = column_tile + tile % kTilesAcross;
      const ImageCorner pixel = RowTile<Part>{first_pixel(tile)}.pixel(0);
      for (uint32_t step = first; step < first + count; ++step, ring_.advance()) {
        if (have_weights > 0) {
          --have_weights;
        } else {
          ring_.wait_until_empty();
          load_weights<Part>(ring_, operands, column, step);
        }
        if constexpr (!Part::kInputIsStaged)
          Steps<Part>::load_pixels(ring_.address(), input, first_pixel(tile), pixel, column, step,
                                   ring_.full());
      }
    }
  }

  KILN_INLINE void produce() {
    uint32_t have_weights = load_first_weights();
    wait_for_previous_kernel();
    for (uint32_t round = first_tile(); round < tiles_; round += kTeams * tile_stride()) {
      if constexpr (kRole != FirstRole::kNone)
        feed<First>(first_operands(), first_input(), round, 0, have_weights);
#pragma unroll 1
      for (int column_tile = 0; column_tile < kColumnTilesInTile; ++column_tile)
        feed<Config>(arguments_, maps_.input, round, column_tile, have_weights);
    }
  }

  /// Computes a warpgroup's sums when its team's turn has come. `held` is its input, if that is staged.
  /// `meanwhile` runs once the first products are under way.
  template <class Part, class Meanwhile>
  KILN_INLINE void multiply(Accumulators<Part>& accumulators, int group, int teams, SharedAddress held,
                            const Meanwhile& meanwhile) {
    using Sizes = Steps<Part>;
    const int team = kTeams > 1 ? group / Config::kWarpgroups : 0;
    const uint32_t count = own_steps<Part>().count;
    const bool speaks_for_warp = threadIdx.x % kWarpSize == 0;
    if constexpr (kTeams > 1) {
      ring_.advance(team * count);
      // The first team's first turn is free.
      turns_[team].wait((turns_taken_++ + (team == 0 ? 1 : 0)) % 2);
    }
    // The first wgmma ignores these, but the assembler cannot tell, and would keep the last tile's alive.
    accumulators = {};
    Barrier previous = ring_.empty();
#pragma unroll 1
    for (uint32_t step = 0; step < count; ++step, previous = ring_.empty(), ring_.advance()) {
      ring_.wait_until_full();
      if (kTeams > 1 && step == count - 1 && speaks_for_warp)
        turns_[team + 1 < teams ? team + 1 : 0].arrive();
      const MmaOperand inputs(
          Part::kInputIsStaged
              ? held + step % Part::kStepsPerTap * kGroupRows * Sizes::kRowBytes
              : ring_.address() + group % Config::kWarpgroups * kGroupRows * Sizes::kRowBytes,
          Sizes::kRowBytes);
      const MmaOperand weights(ring_.address() + Sizes::kPixelsBytes, Sizes::kRowBytes);
      accumulators.begin();
#pragma unroll
      for (int byte = 0; byte < Sizes::kRowBytes; byte += kMmaBytes) {
#pragma unroll
        for (int i = 0; i < Part::kRowBlocks; ++i) {
          wgmma(accumulators.sums[i], inputs.at(i * kMmaRows * Sizes::kRowBytes + byte), weights.at(byte),
                step > 0 || byte > 0);
        }
      }
      accumulators.commit();
      if (step == 0) meanwhile();
      accumulators.wait_for_all_but_last();
      if (step > 0 && speaks_for_warp) previous.arrive();
    }
    accumulators.wait();
    if (speaks_for_warp) previous.arrive();
    if constexpr (kTeams > 1) ring_.advance((teams - 1 - team) * count);
  }

  KILN_INLINE void compute_first(const Writer& writer, SharedAddress held, int group, int teams,
                                 const OutputTile<RowTile<Config>>& tile) {
    const Epilogue<First> epilogue(first_operands(), arguments_.batch);
    Accumulators<First> accumulators;
    multiply(accumulators, group, teams, 0, [&] {
      epilogue.prepare(tile.first_channel);
      __syncwarp();
    });
    epilogue.stage(accumulators, tile.pixels, tile.first_channel,
                   kRole == FirstRole::kSkip ? writer.claim_for_skip() : held);
    if constexpr (kRole == FirstRole::kInput) {
      publish_shared_writes();
      sync_warpgroup(group);
    }
  }

  KILN_INLINE void consume(int group) {
    const int team = kTeams > 1 ? group / Config::kWarpgroups : 0;
    const SharedAddress held = memory_ + Ring::kBytes + group * kGroupBytes;
    Writer writer(arguments_, maps_, held + kHeldBytes, skips_loaded_[group * Writer::kBuffers], group);
    const auto own_part = [&](uint32_t tile, uint32_t column_tile) {
      return OutputTile<RowTile<Config>>{{first_pixel(tile) + group % Config::kWarpgroups * kGroupRows},
                                         int((column_tile + tile % kTilesAcross) * Config::kTileColumns)};
    };
    const uint32_t own_first = first_tile() + team * tile_stride();
    const bool is_finisher = kSplits == 1 || rank_in_cluster() == 0;
    if (own_first < tiles_ && is_finisher) writer.start(own_part(own_first, 0));
    for (uint32_t tile = own_first; tile < tiles_; tile += kTeams * tile_stride()) {
      const int teams = busy_teams(tile - team * tile_stride());
      if constexpr (kRole != FirstRole::kNone) compute_first(writer, held, group, teams, own_part(tile, 0));
#pragma unroll 1
      for (uint32_t column_tile = 0; column_tile < kColumnTilesInTile; ++column_tile) {
        Accumulators<Config> accumulators;
        multiply(accumulators, group, teams, held, [&] { writer.prepare(own_part(tile, column_tile)); });
        if constexpr (kSplits > 1) {
          if (!is_finisher) return partial_sums_.send(accumulators, rank_in_cluster());
          partial_sums_.add_to(accumulators);
        }
        const uint32_t next_column = (column_tile + 1) % kColumnTilesInTile;
        const uint32_t next = next_column > 0 ? tile : tile + kTeams * tile_stride();
        writer.write(accumulators, own_part(tile, column_tile), own_part(next, next_column), next < tiles_);
      }
    }
    writer.finish();
  }

  const KernelArguments& arguments_;
  const TensorMaps& maps_;
  uint32_t tiles_;
  SharedAddress memory_;
  /// For each team: the products before its next have all their stages.
  Barrier turns_;
  Barrier skips_loaded_;
  PartialSums<Config> partial_sums_;
  Ring ring_;
  uint32_t turns_taken_ = 0;
};

template <class Config, class KernelArguments>
KILN_INLINE void gemm_conv(const KernelArguments& arguments, const TensorMaps& maps) {
  GemmConv<Config, KernelArguments>(arguments, maps).run();
}

}  // namespace kiln::cuda
