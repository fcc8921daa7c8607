target_sources(kiln_importers PRIVATE child_process.cpp decrypt.cpp import.cpp)
