// Applies a packed token mask to logits in host memory.
//
// Masking only chooses between a logit and minus infinity, so the kernel does no arithmetic: it sees
// each logit as an unsigned integer of the same size, and one routine serves float16 and bfloat16.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ost::kernel {

enum class Instructions { kPortable, kAvx2, kNeon };

// The best that this processor has.
Instructions BestInstructions();

// Rows whose elements are adjacent. The stride counts elements.
template <typename T>
struct Rows {
  T* data;
  std::ptrdiff_t stride;

  T* operator[](size_t row) const { return data + static_cast<std::ptrdiff_t>(row) * stride; }
};

// `Bits` is uint16_t, uint32_t or uint64_t. `out` may be `logits` itself, but must not overlap it otherwise.
template <typename Bits>
struct Job {
  Rows<const Bits> logits;
  Rows<const uint32_t> bitmask;  // at least ceil(width / 32) words a row
  Rows<Bits> out;
  size_t rows;
  size_t width;
  Bits minus_infinity;
};

// Calls `work` on this thread and on others, about `threads` in all, and waits for them.
using Runner = void (*)(void (*work)(void*), void* argument, unsigned threads);
void RunOnNewThreads(void (*work)(void*), void* argument, unsigned threads);

// Copies the allowed logits and sets the others to minus infinity. In a row whose allowed logits are all
// minus infinity or the lowest finite number, they become zero, so that the row can still be sampled.
template <typename Bits>
void Apply(const Job<Bits>& job, unsigned max_threads, Instructions instructions = BestInstructions(),
           Runner run = RunOnNewThreads);

}  // namespace ost::kernel
