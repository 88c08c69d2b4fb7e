#include "kernels/threads/recycler.h"

#include <array>
#include <cstdlib>
#include <utility>

namespace spectrad {
namespace {

constexpr std::size_t kSizeStep = 256;
constexpr std::size_t kSizes = 66;
#ifdef SPECTRAD_SANITIZED
constexpr std::size_t kShelfBytes = 0;  // Or a use after free would go unseen.
#else
constexpr std::size_t kShelfBytes = 512 << 10;
#endif

// Lies before the memory that is lent.
struct alignas(std::max_align_t) Label {
  std::size_t steps;
  Label* next;
};

struct Shelf {
  ~Shelf() { Clear(); }

  void Clear() {
    for (Label*& label : by_steps) {
      while (label != nullptr) std::free(std::exchange(label, label->next));
    }
    bytes = 0;
  }

  std::array<Label*, kSizes> by_steps = {};
  std::size_t bytes = 0;
};

thread_local Shelf shelf;

}  // namespace

void* TakeRecycled(std::size_t bytes) {
  const std::size_t steps = bytes / kSizeStep + 1;
  Label* label = steps < kSizes ? shelf.by_steps[steps] : nullptr;
  if (label != nullptr) {
    shelf.by_steps[steps] = label->next;
    shelf.bytes -= steps * kSizeStep;
    return label + 1;
  }
  void* memory = std::malloc(sizeof(Label) + (kShelfBytes > 0 ? steps * kSizeStep : bytes));
  return memory != nullptr ? new (memory) Label{steps, nullptr} + 1 : nullptr;
}

void GiveRecycled(void* memory) {
  if (memory == nullptr) return;
  Label* label = static_cast<Label*>(memory) - 1;
  const std::size_t bytes = label->steps * kSizeStep;
  if (label->steps >= kSizes || bytes > kShelfBytes) return std::free(label);
  // Sizes that nobody asks for any more must not keep the others out.
  if (shelf.bytes + bytes > kShelfBytes) shelf.Clear();
  label->next = std::exchange(shelf.by_steps[label->steps], label);
  shelf.bytes += bytes;
}

}  // namespace spectrad
