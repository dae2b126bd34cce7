// Runs a kernel's C++ on the CPU: one block at a time, one warp at a time, one fiber for each thread.
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define LINE int line = __builtin_LINE()

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

namespace host {

enum State { RUNNING, AT_BLOCK_BARRIER, AT_WARP_OPERATION, DONE };
struct Fiber {
  void* resume[5];
  State state;
  int line;
  uint64_t sent;
};

constexpr int POISON = 0xA5, STACK_BYTES = 1 << 17;
static Fiber fibers[1024];
static unsigned n_fibers;
alignas(16) static char stacks[1024][STACK_BYTES + 320];  // the odd size spreads them over cache sets
static void* scheduler[5];
static uint64_t delivered[32];
static void (*body)();

alignas(16) static unsigned char dynamic_bytes[1 << 18];
static unsigned n_dynamic_bytes;

// One clock ticks at every launch, block and barrier. These are the times of the latest of each.
static uint64_t now, launch_began, block_began, block_synced, warp_synced[32];

static char fault[300];
static int fault_line;

// The builtins save three registers and make no system call, where swapcontext makes one each time.
[[noreturn, gnu::noinline]] static void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noinline]] static void switch_to(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

static void report(int line, const char* format, ...) {
  va_list details;
  va_start(details, format);
  int used = snprintf(fault, sizeof fault, "block %u, thread %u: ", blockIdx.x, threadIdx.x);
  vsnprintf(fault + used, sizeof fault - used, format, details);
  va_end(details);
  fault_line = line;
  n_fibers = 0;  // they are stuck inside the kernel
}
#define FAIL(...) (host::report(__VA_ARGS__), host::jump(host::scheduler))

static void wait_at(State state, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state, fiber.line = line;
  switch_to(fiber.resume, scheduler);
}

[[gnu::noinline]] static void make_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[n_fibers], 0, STACK_BYTES};
  makecontext(&context, [] { for (;;) wait_at(DONE, 0), body(); }, 0);
  threadIdx.x = n_fibers++;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Runs a warp until it is done or at a block barrier. Its lanes must all stop at the same place.
static void run_warp(unsigned warp, bool reverse) {
  unsigned first = warp * 32, count = blockDim.x - first < 32 ? blockDim.x - first : 32;
  Fiber* lanes = fibers + first;
  do {
    for (unsigned i = 0; i < count && !*fault; ++i) {
      threadIdx.x = first + (reverse ? count - 1 - i : i);
      switch_to(scheduler, fibers[threadIdx.x].resume);
    }
    for (unsigned i = 0; i < count && !*fault; ++i) {
      delivered[i] = lanes[i].sent;
      if (lanes[i].state != lanes[0].state || lanes[i].line != lanes[0].line) {
        threadIdx.x = first + i;
        report(lanes[i].line ? lanes[i].line : lanes[0].line, "divergent barrier: thread %u %s", first,
               lanes[i].line && lanes[0].line ? "waits at another" : "or this one has returned");
      }
    }
    if (!*fault && lanes[0].state == AT_WARP_OPERATION && count < 32)
      report(lanes[0].line, "a warp operation needs 32 lanes, but this warp has %u", count);
  } while (!*fault && lanes[0].state == AT_WARP_OPERATION);
}

static void run_block(bool reverse) {
  unsigned n_warps = (blockDim.x + 31) / 32;
  block_began = ++now;
  memset(dynamic_bytes, POISON, n_dynamic_bytes);
  for (unsigned warp = 0; warp < n_warps; ++warp) fibers[warp * 32].state = RUNNING;
  for (int barrier = -1; barrier && !*fault;) {
    block_synced = ++now;
    barrier = 0;
    for (unsigned i = 0; i < n_warps && !*fault; ++i) {
      unsigned warp = reverse ? n_warps - 1 - i : i;
      Fiber& leader = fibers[warp * 32];
      if (leader.state == DONE) continue;
      run_warp(warp, reverse);
      if (*fault || leader.state == DONE) continue;
      if (barrier && barrier != leader.line) report(leader.line, "divergent barrier: a warp waits at another");
      barrier = leader.line;
    }
  }
}

// Races. A table remembers who last changed and read an address. It forgets on a collision, so it
// can miss a race, but what it reports is one.
struct Access { uint64_t time : 53, thread : 10, atomic : 1; };
struct History { const void* address; Access change, reads[2]; };
static History histories[1 << 16];
static bool find_races;

static inline History& history_of(const void* address, unsigned size) {
  uintptr_t item = (uintptr_t)address / size;
  History& history = histories[(item + (item >> 16) * 40503) & 0xFFFF];
  if (history.address != address) history = {address};
  return history;
}

static inline bool is_unordered(Access earlier, bool shared) {
  if (earlier.time < block_began) return !shared && earlier.time >= launch_began;
  if (earlier.time < block_synced || earlier.thread == threadIdx.x) return false;
  return earlier.thread / 32 != threadIdx.x / 32 || earlier.time >= warp_synced[threadIdx.x / 32];
}

[[noreturn]] static void race(int line, const char* deed, Access earlier, const char* earlier_deed) {
  FAIL(line, "race: %s what thread %u of %s block %s, with no barrier between", deed,
       (unsigned)earlier.thread, earlier.time < block_began ? "another" : "this", earlier_deed);
}

[[gnu::noinline]] static void note_read(const void* address, unsigned size, bool shared, int line) {
  History& history = history_of(address, size);
  if (is_unordered(history.change, shared)) race(line, "reads", history.change, "wrote");
  // Keep an earlier reader that no barrier of this warp can order, beside the latest one.
  Access& kept = history.reads[0];
  if (!is_unordered(kept, shared) || (kept.time >= block_began && kept.thread / 32 == threadIdx.x / 32))
    if (is_unordered(history.reads[1], shared)) kept = history.reads[1];
  history.reads[1] = {now, threadIdx.x, false};
}

// Threads may write one value to one place, as when several raise a flag.
[[gnu::noinline]] static void note_write(const void* address, unsigned size, bool shared, bool atomic,
                                         bool same_value, int line) {
  History& history = history_of(address, size);
  if (!same_value) {
    if (!(atomic && history.change.atomic) && is_unordered(history.change, shared))
      race(line, "overwrites", history.change, "wrote");
    for (Access read : history.reads)
      if (is_unordered(read, shared)) race(line, "overwrites", read, "read");
  }
  history.change = {now, threadIdx.x, atomic};
}

template <class T> static T exchange(T value, int source, int line) {
  memcpy(&fibers[threadIdx.x].sent, &value, sizeof value);
  wait_at(AT_WARP_OPERATION, line);
  if (source >= 0 && source < 32) memcpy(&value, &delivered[source], sizeof value);
  return value;
}

static int checked_lane(long long lane, int line) {
  if (lane < 0 || lane > 31) FAIL(line, "a shuffle takes a lane, distance or mask of 0 to 31, got %lld", lane);
  return lane;
}

}  // namespace host

// In place of the package's arrays.cuh: the same arrays, with checks.
enum Space { GLOBAL, SHARED, LOCAL };
template <class T> struct Span {
  T* items;
  long long length;
  Space space;
  T* at(long long index, int line) const {
    if (index < 0 || index >= length) FAIL(line, "index %lld is out of bounds for length %lld", index, length);
    return items + index;
  }
  bool watched() const { return host::find_races && space != LOCAL; }
  T read(long long index, LINE) const {
    T* item = at(index, line);
    if (watched()) host::note_read(item, sizeof(T), space == SHARED, line);
    return *item;
  }
  void write(long long index, T value, LINE) const {
    T* item = at(index, line);
    if (watched()) host::note_write(item, sizeof(T), space == SHARED, false, !memcmp(item, &value, sizeof(T)), line);
    *item = value;
  }
  T* atomic(long long index, LINE) const {
    T* item = at(index, line);
    if (space == LOCAL) FAIL(line, "atomics do not work on a local array");
    if (watched()) host::note_write(item, sizeof(T), space == SHARED, true, false, line);
    return item;
  }
  Span slice(long long start, long long stop, LINE) const {
    if (start < 0 || start > stop || stop > length)
      FAIL(line, "slice %lld:%lld is out of bounds for length %lld", start, stop, length);
    return {items + start, stop - start, space};
  }
};

template <class T, int Length, int Site> static Span<T> shared_array() {
  static T items[Length];
  static uint64_t owner;
  if (owner != host::block_began) owner = host::block_began, memset(items, host::POISON, sizeof items);
  return {items, Length, SHARED};
}

template <class T, int Length> static Span<T> local_array(T (&items)[Length]) {
  memset(items, host::POISON, sizeof items);
  return {items, Length, LOCAL};
}

template <class T> static Span<T> dynamic_shared(int offset, int length, LINE) {
  long long stop = offset + (long long)length * sizeof(T);
  if (offset < 0 || length < 0 || stop > host::n_dynamic_bytes)
    FAIL(line, "bytes %d:%lld are out of bounds for shared_bytes=%u", offset, stop, host::n_dynamic_bytes);
  if (offset % sizeof(T)) FAIL(line, "offset %d is misaligned for items of %zu bytes", offset, sizeof(T));
  return {reinterpret_cast<T*>(host::dynamic_bytes + offset), length, SHARED};
}

// CUDA's own functions. NVRTC, which compiles the same code, is the judge of which types they take.
static void __syncthreads(LINE) { host::wait_at(host::AT_BLOCK_BARRIER, line); }
static void __threadfence() {}  // blocks run one after another here
static void __syncwarp(LINE) {
  uint64_t& synced = host::warp_synced[threadIdx.x / 32];
  uint64_t before = synced;
  host::wait_at(host::AT_WARP_OPERATION, line);
  if (synced == before) synced = ++host::now;  // the first lane to wake
}
template <class T> static T __shfl_sync(unsigned, T value, int lane, LINE) {
  return host::exchange(value, lane & 31, line);
}
template <class T> static T __shfl_up_sync(unsigned, T value, long long distance, LINE) {
  return host::exchange(value, (int)(threadIdx.x % 32) - host::checked_lane(distance, line), line);
}
template <class T> static T __shfl_down_sync(unsigned, T value, long long distance, LINE) {
  return host::exchange(value, threadIdx.x % 32 + host::checked_lane(distance, line), line);
}
template <class T> static T __shfl_xor_sync(unsigned, T value, long long bits, LINE) {
  return host::exchange(value, threadIdx.x % 32 ^ host::checked_lane(bits, line), line);
}
static unsigned __ballot_sync(unsigned, bool condition, LINE) {
  host::exchange<uint64_t>(condition, -1, line);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= host::delivered[lane] << lane;
  return bits;
}

#define ATOMIC(name, result) \
  template <class T, class U> static T name(T* item, U given) { T old = *item, value = given; *item = result; return old; }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicMin, value < old ? value : old)

static int __popc(unsigned bits) { return __builtin_popcount(bits); }
static int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
static int __ffs(int bits) { return __builtin_ffs(bits); }
static int __ffsll(long long bits) { return __builtin_ffsll(bits); }
static float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

// Arithmetic that C++ leaves undefined, and that a GPU and a CPU do differently. g++ calls these.
struct SourceLocation { const char* file; unsigned line, column; };
#define UNDEFINED(name, what) \
  extern "C" void __ubsan_handle_##name(void* place, void*, void*) { FAIL(((SourceLocation*)place)->line, what); }
UNDEFINED(add_overflow, "signed overflow in an addition")
UNDEFINED(sub_overflow, "signed overflow in a subtraction")
UNDEFINED(mul_overflow, "signed overflow in a multiplication")
UNDEFINED(divrem_overflow, "signed overflow in a division")
UNDEFINED(shift_out_of_bounds, "a shift by a negative count, or by the whole width or more")
extern "C" void __ubsan_handle_negate_overflow(void* place, void*) {
  FAIL(((SourceLocation*)place)->line, "signed overflow in a negation");
}
extern "C" void __ubsan_handle_float_cast_overflow(void* place, void*) {
  FAIL(((SourceLocation*)place)->line, "a float does not fit the integer that it is cast to");
}

namespace host {

// Each parameter arrives in a slot of 8 bytes.
static const uint64_t* slots;
template <class T> static T parameter(int slot) {
  T value;
  memcpy(&value, slots + slot, sizeof value);
  return value;
}

static int launch(void (*kernel)(), unsigned blocks, unsigned threads, unsigned shared_bytes, bool reverse,
                  bool races, const uint64_t* parameters, char* message) {
  body = kernel, slots = parameters, find_races = races, n_dynamic_bytes = shared_bytes, *fault = 0;
  gridDim.x = blocks, blockDim.x = threads, launch_began = ++now;
  while (n_fibers < threads) make_fiber();
  for (unsigned block = 0; block < blocks && !*fault; ++block) {
    blockIdx.x = reverse ? blocks - 1 - block : block;
    run_block(reverse);
  }
  strcpy(message, fault);
  return fault_line;
}

}  // namespace host
