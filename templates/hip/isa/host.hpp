// The instruction layer on the CPU. Each lane is a coroutine of the dispatcher's host backend.
//
// The emulator is strict where a GPU is lenient by luck: an asynchronous copy poisons its target at
// once, and lands only when it is waited for.
#pragma once

#define TILECONV_ENTRY(symbol, threads, blocks, Arguments, function)          \
  extern "C" __attribute__((visibility("default"))) void symbol(              \
      const tileconv::Arguments* arguments, const tileconv::HostLane* lane) { \
    tileconv::LaneState state;                                                \
    state.lane = lane;                                                        \
    tileconv::running = &state;                                               \
    tileconv::function<tileconv::Config>(*arguments);                         \
  }

namespace tileconv {

struct LaneState {
  struct Copy {
    const void* from;  // null for zeros
    int to, bytes, group;
  };
  static constexpr int kMostCopies = 2048;

  const HostLane* lane;
  int started = 0, landed = 0, groups = 0;
  Copy copies[kMostCopies];
};

// The current lane. A block's lanes share a thread, so each restores this after being suspended.
static thread_local LaneState* running;

inline u32 thread_index() { return running->lane->thread; }
inline u32 block_x() { return running->lane->block_x; }
inline u32 block_y() { return running->lane->block_y; }
inline u8* lds_base() { return static_cast<u8*>(running->lane->lds); }
inline u32 lds_address(int offset) { return offset; }

// Calls one of the lane's functions in the backend, which runs other lanes meanwhile.
template <class... Arguments>
inline void suspend(void* HostLane::* function, Arguments... arguments) {
  LaneState* const self = running;
  reinterpret_cast<void (*)(void*, Arguments...)>(self->lane->*function)(self->lane->context,
                                                                         arguments...);
  running = self;
}

inline void barrier() { suspend(&HostLane::barrier); }

// Runs `op` once for the wave, on the operands of all its lanes.
inline void collective(void (*op)(void* const* operands), void* operand) {
  suspend(&HostLane::collective, op, operand);
}

inline void sync_wave() {
  collective([](void* const*) {}, nullptr);
}

inline u32 shuffle(u32 value, u32 lane) {
  struct Request {
    u32 value, lane, answer;
  } own = {value, lane};
  collective(
      [](void* const* lanes) {
        const auto of = [&](u32 lane) { return static_cast<Request*>(lanes[lane]); };
        for (int lane = 0; lane < kWaveSize; ++lane) of(lane)->answer = of(of(lane)->lane)->value;
      },
      &own);
  return own.answer;
}

inline void pdl_wait() {}
inline void pdl_launch_dependents() {}
inline void prefetch(const void*) {}
inline void discard_line(void* line) { __builtin_memset(line, 0xff, kLineBytes); }
template <int kLevel>
inline void set_priority() {}
inline void pin_order() {}

inline f32 to_float(Half value) {
  const u32 magnitude = (u32(value) & 0x7fff) << 13, sign = (u32(value) & 0x8000) << 16;
  const bool finite = magnitude < 0x0f800000;
  const u32 scaled = bit_cast<u32>(bit_cast<f32>(magnitude) * 0x1p112f);
  return bit_cast<f32>(sign | (finite ? scaled : magnitude | 0x7f800000));
}

inline f32 exp2(f32 value) { return __builtin_exp2f(value); }
inline f32 reciprocal(f32 value) { return 1 / value; }

template <int kBytes>
inline void copy_async(int to, const void* from, bool valid) {
  LaneState& state = *running;
  const bool misaligned = (to | (valid ? reinterpret_cast<u64>(from) : 0)) % kBytes != 0;
  if (misaligned || state.started - state.landed == state.kMostCopies) __builtin_trap();
  state.copies[state.started++ % state.kMostCopies] = {valid ? from : nullptr, to, kBytes,
                                                       state.groups};
  __builtin_memset(lds_base() + to, 0xff, kBytes);
}

inline void commit_copies() { ++running->groups; }

template <int kGroups>
inline void wait_copies() {
  static constexpr u8 kZeros[kChunkBytes] = {};
  LaneState& state = *running;
  for (; state.landed < state.started; ++state.landed) {
    const LaneState::Copy& copy = state.copies[state.landed % state.kMostCopies];
    if (copy.group >= state.groups - kGroups) break;
    __builtin_memcpy(lds_base() + copy.to, copy.from ? copy.from : kZeros, copy.bytes);
  }
}

}  // namespace tileconv

#include "isa/matrix_host.hpp"
