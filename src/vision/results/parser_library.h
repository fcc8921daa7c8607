// A function in the user's custom-lib-path.
#pragma once

#include <functional>
#include <mutex>

#include "vision/results/parser_abi.h"
#include "vision/results/reader.h"

namespace kiln {

class ParserFunction {
 public:
  /// Fails if the library cannot be loaded or lacks the function.
  explicit ParserFunction(const ReaderSetup& setup);

  /// Parsers keep state in statics, so one runs at a time. Hold this for a call, and for as long as its
  /// results may point into that state.
  [[nodiscard]] static std::unique_lock<std::mutex> take_turn();

  /// Calls it with a sample's outputs and the arguments that follow those. Fails if it throws or gives false.
  template <class Signature, class... Arguments>
  void call(std::span<const Tensor> outputs, Arguments&&... arguments) const {
    invoke(outputs, [&](const nvinfer::Layers& layers) {
      return reinterpret_cast<Signature*>(address_)(layers, network_, std::forward<Arguments>(arguments)...);
    });
  }

  /// For messages: its name and library.
  const std::string& description() const { return description_; }

 private:
  void invoke(std::span<const Tensor> outputs, const std::function<bool(const nvinfer::Layers&)>& body) const;

  std::string description_;
  std::vector<TensorInfo> outputs_;
  std::vector<Shape> shapes_;
  nvinfer::Network network_;
  std::shared_ptr<void> library_;
  void* address_;
};

}  // namespace kiln
