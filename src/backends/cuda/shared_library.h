#pragma once

#include <dlfcn.h>

#include <optional>
#include <string>

#include "base/error.h"

namespace kiln::cuda {

/// A library opened at run time. It is never closed: NVIDIA's libraries have threads and exit handlers.
class SharedLibrary {
 public:
  static std::optional<SharedLibrary> open(const std::string& name) {
    void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    return handle != nullptr ? std::optional(SharedLibrary(name, handle)) : std::nullopt;
  }

  void* address_of(const char* symbol) const {
    void* address = dlsym(handle_, symbol);
    if (address == nullptr) fail(Fault::kSystem, "{} has no {}; CUDA 12 or later is needed", name_, symbol);
    return address;
  }

 private:
  SharedLibrary(std::string name, void* handle) : name_(std::move(name)), handle_(handle) {}

  std::string name_;
  void* handle_;
};

/// A function of a SharedLibrary.
template <class Signature>
class Symbol;

template <class Result, class... Parameters>
class Symbol<Result(Parameters...)> {
 public:
  Symbol(const SharedLibrary& library, const char* name)
      : function_(reinterpret_cast<Result (*)(Parameters...)>(library.address_of(name))) {}

  Result operator()(Parameters... arguments) const { return function_(arguments...); }

 private:
  Result (*function_)(Parameters...);
};

}  // namespace kiln::cuda
