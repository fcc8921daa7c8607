extern "C" int create_builder() { return 1; }
