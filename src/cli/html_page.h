// A model or an engine as a web page.
#pragma once

#include <string>
#include <string_view>

#include "kiln/description.h"

namespace kiln::cli {

/// One page that needs no other file and no network: the graph, the layers, the recipe and the memory.
std::string html_page(const Description& description, std::string_view title);

}  // namespace kiln::cli
