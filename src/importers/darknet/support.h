// Saying what in a cfg is not supported, or has no effect.
#pragma once

#include <filesystem>
#include <span>

#include "importers/darknet/cfg.h"

namespace kiln::darknet {

/// Fails with one list of all the sections, activations and options that are not supported.
void check_support(std::span<const Section> layers);

/// Warns of the options that nothing has read, other than those that are known to be about training.
void warn_of_ignored_options(const std::filesystem::path& path, std::span<const Section> layers);

}  // namespace kiln::darknet
