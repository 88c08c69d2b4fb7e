#pragma once
#include <cstdint>
#include <cstdlib>
#define KNOB(name, value)                                                                   \
  ([] {                                                                                     \
    static const std::int64_t k = getenv("K_" #name) ? atoll(getenv("K_" #name)) : (value); \
    return k;                                                                               \
  }())
