// TopIndices and CumSum. Config::kWalk visits the lines, which have Config::kLength elements along
// Config::kAxis.
#pragma once

#include "tensor.cuh"

namespace kiln::cuda {

constexpr uint32_t kWholeWarp = 0xFFFFFFFF;

/// An element's claim to be picked: the lower, the better. No two of a line are equal, so the order in which
/// threads meet them cannot change a result.
template <class Key>
struct alignas(2 * sizeof(Key)) Rank {
  Key key;
  uint32_t place;

  /// The bytes of the key and then those of the place, most significant first.
  static constexpr int kDigits = sizeof(Key) + 4;

  /// Of no element. It is behind all others.
  static KILN_INLINE Rank none() { return {~Key(0), ~0U}; }
  KILN_INLINE bool exists() const { return place != ~0U; }
  KILN_INLINE Rank next() const { return {key, place + 1}; }
  KILN_INLINE bool operator<(const Rank& other) const {
    return key < other.key || (key == other.key && place < other.place);
  }

  KILN_INLINE int digit(int index) const {
    const int shift = 8 * (kDigits - 1 - index);
    return shift < 32 ? int((place >> shift) & 255) : int((key >> (shift - 32)) & 255);
  }
  KILN_INLINE void flip_digit(int index, uint32_t bits) {
    const int shift = 8 * (kDigits - 1 - index);
    if (shift < 32) {
      place ^= bits << shift;
    } else {
      key ^= Key(bits) << (shift - 32);
    }
  }
};

/// An unsigned number that rises with the element. The two zeros have the same, and NaN has the highest.
template <class Element>
KILN_INLINE auto rising_key(Element element) {
  if constexpr (kIsSame<Element, float> || kIsSame<Element, Half>) {
    const float x = convert<float>(element);
    const uint32_t bits = x == 0 ? 0U : __float_as_uint(x);
    return x != x ? ~0U : bits ^ (x < 0 ? ~0U : 1U << 31);
  } else if constexpr (sizeof(Element) == 8) {
    return uint64_t(element) ^ (1ULL << 63);
  } else {
    return uint32_t(int32_t(element)) ^ (1U << 31);
  }
}

/// Finds the best ranks of a sequence with all threads of a block, which share this object.
template <class Key, int kThreads, int kCapacity>
class Selection {
 public:
  /// Sorts the best of rank_of(0) to rank_of(length - 1) into the list, leaving out those before `first`.
  /// Returns their number: at least `wanted` if there are so many. 0 < wanted <= kCapacity, and the more
  /// room is left, the fewer passes it takes.
  template <class RankOf>
  KILN_INLINE int select(int length, const RankOf& rank_of, Rank<Key> first, int wanted) {
    __syncthreads();
    if (threadIdx.x == 0) count_ = 0;

    // Each pass settles one more digit of the last rank to take.
    Rank<Key> low = {0, 0};
    Rank<Key> high = Rank<Key>::none();
    int taken = 0;
    int undecided = length;
    for (int index = 0; taken + undecided > kCapacity; ++index) {
      for (int bin = threadIdx.x; bin < kBins; bin += kThreads) histogram_[bin] = 0;
      __syncthreads();
      for_each_between(length, rank_of, low < first ? first : low, high,
                       [&](Rank<Key> rank) { atomicAdd(&histogram_[rank.digit(index)], 1); });
      __syncthreads();
      if (threadIdx.x < kWarpSize) find_cut(wanted - taken);
      __syncthreads();
      low.flip_digit(index, cut_.bin);
      high.flip_digit(index, cut_.bin ^ (kBins - 1));
      taken += cut_.before;
      undecided = cut_.size;
    }
    if (taken + undecided == 0) return 0;

    __syncthreads();
    for_each_between(length, rank_of, first, high,
                     [&](Rank<Key> rank) { list_[atomicAdd(&count_, 1)] = rank; });
    __syncthreads();
    const int count = count_;
    sort(count);
    return count;
  }

  KILN_INLINE Rank<Key> operator[](int i) const { return list_[i]; }

 private:
  static_assert((kCapacity & (kCapacity - 1)) == 0);
  static constexpr int kBins = 256;

  template <class RankOf, class Visit>
  static KILN_INLINE void for_each_between(int length, const RankOf& rank_of, Rank<Key> low, Rank<Key> high,
                                           const Visit& visit) {
    constexpr int kLoadsInFlight = 8;
    for (int start = threadIdx.x; start < length; start += kLoadsInFlight * kThreads) {
      Rank<Key> ranks[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) ranks[i] = rank_of(min(start + i * kThreads, length - 1));
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const bool is_between = ranks[i].exists() && !(ranks[i] < low) && !(high < ranks[i]);
        if (start + i * kThreads < length && is_between) visit(ranks[i]);
      }
    }
  }

  /// With one warp, finds the bin in which the histogram's sum reaches `missing`, or else the last.
  KILN_INLINE void find_cut(int missing) {
    constexpr int kBinsPerLane = kBins / kWarpSize;
    const int lane = threadIdx.x;
    int bin = lane * kBinsPerLane;
    int own = 0;
#pragma unroll
    for (int i = 0; i < kBinsPerLane; ++i) own += histogram_[bin + i];
    int through = own;
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const int earlier = __shfl_up_sync(kWholeWarp, through, distance);
      if (lane >= distance) through += earlier;
    }
    int before = through - own;
    if (before >= missing || (through < missing && lane < kWarpSize - 1)) return;
    while (bin < kBins - 1 && before + histogram_[bin] < missing) before += histogram_[bin++];
    cut_ = {bin, before, histogram_[bin]};
  }

  /// A bitonic network.
  KILN_INLINE void sort(int count) {
    int size = 1;
    while (size < count) size *= 2;
    for (int i = count + threadIdx.x; i < size; i += kThreads) list_[i] = Rank<Key>::none();
    __syncthreads();
    for (int run = 2; run <= size; run *= 2) {
      for (int distance = run / 2; distance > 0; distance /= 2) {
        for (int pair = threadIdx.x; pair < size / 2; pair += kThreads) {
          const int i = 2 * pair - (pair & (distance - 1));
          const Rank<Key> a = list_[i];
          const Rank<Key> b = list_[i + distance];
          if ((b < a) == ((i & run) == 0)) {
            list_[i] = b;
            list_[i + distance] = a;
          }
        }
        __syncthreads();
      }
    }
  }

  struct Cut {
    int bin;
    int before;
    int size;
  };

  Rank<Key> list_[kCapacity];
  int histogram_[kBins];
  Cut cut_;
  int count_;
};

/// One line of the input, and the same line of the output.
template <class Config>
class AxisLine {
 public:
  using Element = typename Tensor<Config::kInput>::Element;

  KILN_INLINE AxisLine(const Arguments& arguments, Index line)
      : input_(arguments.inputs[0], arguments.batch), output_(arguments.output, arguments.batch) {
    constexpr auto kWalk = Config::kWalk;
    // Threads beyond the last line still have to reach the barriers.
    exists_ = line < kWalk.length(arguments.batch);
    const auto start = kWalk.position(exists_ ? line : 0, arguments.batch);
    input_start_ = input_.offset(start);
    output_start_ = output_.offset(start);
  }

  KILN_INLINE Element load(Index i) const { return input_[input_start_ + i * input_.stride(Config::kAxis)]; }

  template <class Value>
  KILN_INLINE void store(Index i, Value value) const {
    using Stored = typename Tensor<Config::kOutput>::Element;
    if (exists_) output_[output_start_ + i * output_.stride(Config::kAxis)] = convert<Stored>(value);
  }

  /// Turns a position into a place in the kernel's direction, and back.
  static KILN_INLINE Index directed(Index i) { return Config::kBackwards ? Config::kLength - 1 - i : i; }

 private:
  Tensor<Config::kInput> input_;
  Tensor<Config::kOutput> output_;
  bool exists_;
  Index input_start_;
  Index output_start_;
};

/// How Config::kParts threads share each line. Neighbouring threads read neighbouring memory.
template <class Config>
struct Sharing {
  static constexpr int kLines = Config::kThreads / Config::kParts;
  /// The distance between the threads of a line.
  static constexpr int kSpacing = Config::kLinesAreContiguous ? 1 : kLines;

  static KILN_INLINE int part() { return threadIdx.x / kSpacing % Config::kParts; }
  static KILN_INLINE Index line() {
    return Index(blockIdx.x) * kLines +
           Index(threadIdx.x / (Config::kLinesAreContiguous ? Config::kParts : 1) % kLines);
  }
};

template <class Config>
KILN_INLINE Rank<typename Config::Key> rank_at(const AxisLine<Config>& line, int i) {
  const typename Config::Key key = rising_key(line.load(i));
  return {Config::kLargest ? ~key : key, uint32_t(line.directed(i))};
}

/// For a small k: one pass for each element that it picks.
template <class Config>
KILN_INLINE void pick_in_turn(const Arguments& arguments) {
  using Ranked = Rank<typename Config::Key>;
  using Threads = Sharing<Config>;
  begin_kernel();
  const AxisLine<Config> line(arguments, Threads::line());
  const int part = Threads::part();
  Ranked first = {0, 0};
#pragma unroll 1
  for (int picked = 0; picked < Config::kCount; ++picked) {
    Ranked best = Ranked::none();
#pragma unroll 4
    for (int i = part; i < Config::kLength; i += Config::kParts) {
      const Ranked rank = rank_at(line, i);
      if (rank < best && !(rank < first)) best = rank;
    }
    if constexpr (Config::kParts > 1) {
      __shared__ Ranked bests[Config::kThreads];
      bests[threadIdx.x] = best;
      __syncthreads();
#pragma unroll
      for (int distance = Config::kParts / 2; distance > 0; distance /= 2) {
        if (part < distance) {
          const Ranked other = bests[threadIdx.x + distance * Threads::kSpacing];
          if (other < best) best = other;
          bests[threadIdx.x] = best;
        }
        __syncthreads();
      }
      best = bests[threadIdx.x - part * Threads::kSpacing];
      __syncthreads();
    }
    if (part == 0) line.store(picked, int64_t(line.directed(Index(best.place))));
    first = best.next();
  }
}

/// A block for each line. If there are several Config::kPieces, the first launch has a block for each piece
/// of each line, which leaves the piece's best in the workspace.
template <class Config>
KILN_INLINE void select_top(const Arguments& arguments) {
  using Ranked = Rank<typename Config::Key>;
  constexpr int kCount = Config::kCount;
  constexpr int kPieces = Config::kPieces;
  __shared__ Selection<typename Config::Key, Config::kThreads, Config::kCapacity> best;
  begin_kernel();
  Ranked* const finalists = static_cast<Ranked*>(arguments.workspace);

  if (kPieces > 1 && arguments.is_preparing) {
    const AxisLine<Config> line(arguments, blockIdx.x / kPieces);
    const int64_t piece = blockIdx.x % kPieces;
    const int start = int(Config::kLength * piece / kPieces);
    const int end = int(Config::kLength * (piece + 1) / kPieces);
    const auto rank_of = [&](int i) { return rank_at(line, start + i); };
    best.select(end - start, rank_of, {0, 0}, kCount);
    for (int i = threadIdx.x; i < kCount; i += Config::kThreads)
      finalists[int64_t(blockIdx.x) * kCount + i] = best[i];
    return;
  }

  const AxisLine<Config> line(arguments, blockIdx.x);
  constexpr int kLength = kPieces > 1 ? kPieces * kCount : int(Config::kLength);
  const auto rank_of = [&](int i) {
    return kPieces > 1 ? finalists[int64_t(blockIdx.x) * kLength + i] : rank_at(line, i);
  };
  Ranked first = {0, 0};
  for (int done = 0; done < kCount;) {
    const int count =
        min(best.select(kLength, rank_of, first, min(kCount - done, int(Config::kWanted))), kCount - done);
    for (int i = threadIdx.x; i < count; i += Config::kThreads)
      line.store(done + i, int64_t(line.directed(Index(best[i].place))));
    first = best[count - 1].next();
    done += count;
  }
}

/// Each thread adds up one stretch of its line, and then goes over it again from the sum of those before.
template <class Config>
KILN_INLINE void cumulative_sum(const Arguments& arguments) {
  using Value = typename Config::Value;
  using Sum = typename Config::Sum;
  using Threads = Sharing<Config>;
  begin_kernel();
  const AxisLine<Config> line(arguments, Threads::line());
  const int64_t part = Threads::part();
  const Index start = Index(Config::kLength * part / Config::kParts);
  const Index end = Index(Config::kLength * (part + 1) / Config::kParts);
  const auto term = [&](Index i) { return static_cast<Sum>(convert<Value>(line.load(line.directed(i)))); };

  Sum sum = 0;
  if constexpr (Config::kParts > 1) {
    __shared__ Sum totals[Config::kThreads];
    Sum total = 0;
#pragma unroll 4
    for (Index i = start; i < end; ++i) total += term(i);
    totals[threadIdx.x] = total;
    __syncthreads();
    for (int back = int(part); back > 0; --back) sum += totals[threadIdx.x - back * Threads::kSpacing];
  }
  for (Index i = start; i < end; ++i) {
    const Sum before = sum;
    sum += term(i);
    line.store(line.directed(i), static_cast<Value>(Config::kExclusive ? before : sum));
  }
}

}  // namespace kiln::cuda
