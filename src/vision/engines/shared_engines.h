// The engines that this process holds, so that all who want one recipe share its weights and its batcher.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/engine_file.h"
#include "kiln/engine.h"

namespace kiln {

/// Makes callers with one key take turns, and lets the others pass.
class Turn {
 public:
  explicit Turn(const std::string& key);

 private:
  std::shared_ptr<std::mutex> mutex_;
  std::lock_guard<std::mutex> lock_;
};

/// An engine that someone still holds, whose recipe passes the test.
std::optional<Engine> find_shared_engine(const std::function<bool(const std::string& recipe)>& fits);

/// The engine with the same bytes, if someone holds one. Else this one, which others can then find.
Engine share_engine(const Engine& engine);
/// The same, and plans the contents only if nobody holds their like.
Engine share_engine(EngineContents contents);

}  // namespace kiln
