// The way of a warpgroup's tiles to the output, and of their skips from memory, through shared memory.
#pragma once

#include "hopper/epilogue.cuh"

namespace kiln::cuda {

template <class Tile>
struct OutputTile {
  Tile pixels;
  int first_channel = 0;
};

/// Writes one warpgroup's tiles, one after the other. With Config::kBuffers of 2, the last tile's store and
/// the next one's skip are under way while it works on this one.
template <class Config>
class TileWriter {
 public:
  using Staging = StagingTile<Config>;
  static constexpr int kBuffers = Config::kBuffers;
  static constexpr int kBytes = kBuffers * Staging::kBytes;

  /// `skip_loaded` has a barrier for each buffer, which awaits one arrival.
  KILN_INLINE TileWriter(const Arguments& arguments, const TensorMaps& maps, SharedAddress buffers,
                         Barrier skip_loaded, int group)
      : arguments_(arguments),
        maps_(maps),
        epilogue_(arguments, arguments.batch),
        buffers_(buffers),
        skip_loaded_(skip_loaded),
        group_(group) {}

  /// Waits for the previous kernel, and starts to fetch what the first tile needs.
  template <class Tile>
  KILN_INLINE void start(const OutputTile<Tile>& tile) const {
    epilogue_.prepare(tile.first_channel);
    wait_for_previous_kernel();
    if (Config::kSkipIsLoaded && leads_warpgroup()) load_skip(tile, 0);
    __syncwarp();
  }

  /// The same for a later tile, while its sums are computed.
  template <class Tile>
  KILN_INLINE void prepare(const OutputTile<Tile>& tile) const {
    if (written_ == 0) return;
    epilogue_.prepare(tile.first_channel);
    __syncwarp();
    if (Config::kSkipIsLoaded && kBuffers == 1 && leads_warpgroup()) load_skip(tile, written_);
    __syncwarp();
  }

  /// Where the caller puts the next tile's skip, if that is staged and not loaded.
  KILN_INLINE SharedAddress claim_for_skip() const {
    wait_until_free();
    return staging();
  }

  /// `next` is the tile after this one, if `has_next`.
  template <class Tile>
  KILN_INLINE void write(const Accumulators<Config>& accumulators, const OutputTile<Tile>& tile,
                         const OutputTile<Tile>& next, bool has_next) {
    if constexpr (Config::kSkipIsLoaded) {
      if (kBuffers > 1 && has_next && leads_warpgroup()) load_skip(next, written_ + 1);
      __syncwarp();
      skip_loaded_[written_ % kBuffers].wait(written_ / kBuffers % 2);
    } else if constexpr (!Config::kSkipIsStaged) {
      wait_until_free();
    }
    epilogue_.stage(accumulators, tile.pixels, tile.first_channel, staging());
    publish_shared_writes();
    // This frees the other buffer for everyone.
    if (kBuffers > 1 && !Config::kSkipIsLoaded && leads_warpgroup()) wait_until_stores_have_read();
    sync_warpgroup(group_);
    if constexpr (!Config::kOutputIsMapped && !Config::kOutputIsDirect) {
      if constexpr (requires { typename Config::Upsampled; }) {
        store_upsampled<Config>(arguments_, tile, staging());
      } else {
        scatter(tile);
      }
      sync_warpgroup(group_);
    } else if (Config::kOutputIsMapped && leads_warpgroup()) {
#pragma unroll
      for (int c = 0; c < Config::kTileColumns; c += Config::kBoxColumns)
        store_box(maps_.output, tile.pixels.corner(tile.first_channel + c),
                  staging() + Staging::offset(0, c));
      commit_stores();
    }
    __syncwarp();
    ++written_;
  }

  KILN_INLINE void finish() const {
    if (leads_warpgroup()) wait_until_stores_are_done();
  }

 private:
  static KILN_INLINE int thread() { return thread_in_warpgroup(); }
  KILN_INLINE SharedAddress buffer_of(uint32_t tile) const {
    return buffers_ + tile % kBuffers * Staging::kBytes;
  }
  KILN_INLINE SharedAddress staging() const { return buffer_of(written_); }

  KILN_INLINE void wait_until_free() const {
    if constexpr (kBuffers == 1) {
      if (leads_warpgroup()) wait_until_stores_have_read();
      sync_warpgroup(group_);
    }
  }

  /// For the tile that has so many before it.
  template <class Tile>
  KILN_INLINE void load_skip(const OutputTile<Tile>& tile, uint32_t number) const {
    const Barrier loaded = skip_loaded_[number % kBuffers];
    wait_until_stores_have_read();
    loaded.expect(Staging::kBytes);
#pragma unroll
    for (int c = 0; c < Config::kTileColumns; c += Config::kBoxColumns) {
      load_box(buffer_of(number) + Staging::offset(0, c), maps_.skip,
               tile.pixels.corner(tile.first_channel + c), loaded);
    }
  }

  /// For outputs that the copy engine cannot write: another type or order, or pixels that are not 16-byte
  /// aligned. A warp's threads run along the axis that is contiguous in the output.
  template <class Tile>
  KILN_INLINE void scatter(const OutputTile<Tile>& tile) const {
    const int first_channel = tile.first_channel;
    constexpr int kColumns =
        Config::kOutputs < Config::kTileColumns ? Config::kOutputs : Config::kTileColumns;
    constexpr int kRowThreads = Config::kOutput.lane_axis != kChannel ? kMmaRows
                                : kColumns <= 4                       ? kWarpSize
                                                                      : kWarpsInGroup;
    constexpr int kColumnThreads = kWarpgroupSize / kRowThreads;
    const int first_row =
        Config::kOutput.lane_axis != kChannel ? thread() % kRowThreads : thread() / kColumnThreads;
    const int first_column =
        Config::kOutput.lane_axis != kChannel ? thread() / kRowThreads : thread() % kColumnThreads;
    const Tensor<Config::kOutput> output(arguments_.output, arguments_.batch);
#pragma unroll 2
    for (int row = first_row; row < Staging::kRows; row += kRowThreads) {
      const ImageCorner at = tile.pixels.pixel(row);
      const Index start = output.offset(at.sample, first_channel, 0, at.y, at.x);
#pragma unroll 8
      for (int i = 0; i < ceil_div(kColumns, kColumnThreads); ++i) {
        const int column = first_column + i * kColumnThreads;
        const auto value =
            *shared_pointer<typename Staging::Element>(staging() + Staging::offset(row, column));
        if (epilogue_.exists(at) && first_channel + column < Config::kOutputs) {
          output[start + column * output.stride(kChannel)] =
              convert<typename decltype(output)::Element>(value);
        }
      }
    }
  }

  const Arguments& arguments_;
  const TensorMaps& maps_;
  Epilogue<Config> epilogue_;
  SharedAddress buffers_;
  Barrier skip_loaded_;
  int group_;
  uint32_t written_ = 0;
};

}  // namespace kiln::cuda
