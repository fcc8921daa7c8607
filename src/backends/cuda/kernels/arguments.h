// What the host passes to a kernel. Both sides compile this file, so it includes nothing.
#pragma once

namespace kiln::cuda {

constexpr int kMaxInputs = 4;
constexpr int kMaxTables = 3;
constexpr int kMaxParts = 4;

/// An operand's first element and, if it is quantised, what its integers stand for. Those numbers are no
/// constants, so that layers of one shape share a kernel.
struct Address {
  void* data;
  float scale;
  float inverse_scale;
  float zero_point;
};

/// Of one operator.
struct Operands {
  Address output;
  Address inputs[kMaxInputs];
  /// What the tactic prepared at load, such as packed weights.
  void* tables[kMaxTables];
};

/// All else is a constant in the kernel's Config.
struct Arguments : Operands {
  int batch;
  /// Whether this is the first launch of a kernel that has two.
  bool is_preparing;
  /// Scratch memory that all steps share. It holds garbage when a step starts.
  void* workspace;
};

/// For a chain of operators. Its own operands are the last one's; the tensors in between have no data.
struct ChainArguments : Arguments {
  Operands earlier[kMaxParts - 1];
};

/// The positions in Arguments::inputs of a convolution's operands, and in Arguments::tables of those packed.
enum ConvInput { kConvData, kConvWeights, kConvBias, kConvSkip };
enum ConvTable { kWeightTable, kBiasTable, kScaleTable };
enum ResampleTable { kSourceTable, kFactorTable };

/// The driver's description of a tensor to the copy engine (TMA).
struct alignas(128) TensorMap {
  unsigned long long opaque[16];
};

/// The second argument of a Hopper convolution.
struct TensorMaps {
  TensorMap input;
  TensorMap output;
  /// Or the input of the shortcut that computes it.
  TensorMap skip;
};

}  // namespace kiln::cuda
