target_sources(kiln_importers PRIVATE cfg.cpp heads.cpp import.cpp layers.cpp network.cpp support.cpp weights.cpp)
