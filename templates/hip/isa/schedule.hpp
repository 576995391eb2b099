// Hints, mostly for AMD's compiler: what to keep out of a loop, and in which order to issue it.
#pragma once

namespace tileconv {

// Makes the compiler form a value here and now. It would otherwise merge the arithmetic that forms
// the value with that of its uses, and do more of it in a loop.
template <class Value>
TC_DEVICE Value opaque(Value value) {
#if defined(__AMDGCN__)
  asm("" : "+v"(value));
#endif
  return value;
}
template <class Value>
TC_DEVICE Value opaque_uniform(Value value, u32 varies_with = 0) {
#if defined(__AMDGCN__)
  asm("" : "+s"(value) : "s"(varies_with));
#endif
  return value;
}

// Keeps the uses of a word on this side of a branch. A compiler would move all that depends on the
// word alone out of the loop, and hold it in registers even if only a rare branch needs it.
TC_DEVICE u32 pinned(u32 word) {
#if defined(__AMDGCN__)
  asm volatile("" : "+v"(word));
#elif defined(__NVCC__)
  asm volatile("" : "+r"(word));
#endif
  return word;
}

// Completes a value here, each time that this is reached. AMD's compiler would put off a sum's
// multiplies, even past branches, and move the addresses that follow from an index out of a loop.
// Either way it holds them all in registers.
template <class Value>
TC_DEVICE void complete(Value& value) {
#if defined(__AMDGCN__)
  asm volatile("" : "+v"(value));
#endif
}

// The kernel's parameter, to be read where it is used. The compiler would read it early in wide
// runs, and reserve scratch memory for those that do not fit.
template <class Arguments>
TC_DEVICE const Arguments& reread(const Arguments& arguments) {
#if defined(__AMDGCN__)
  auto* segment = __builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(segment));
  return *(const Arguments*)segment;
#else
  return arguments;
#endif
}

// The same for a member of the parameter, each time that this is reached. AMD's compiler would
// otherwise move its reads, and all that follows from them, out of every loop and into registers.
template <class Member>
TC_DEVICE const Member& reread_member(const Member& member) {
  int zero = 0;
#if defined(__AMDGCN__)
  asm volatile("" : "+s"(zero));
#endif
  return (&member)[zero];
}

// The kernel's parameter, for a rare path after the main loop. A compiler would keep what that path
// shares with the kernel's start in registers throughout the loop.
template <class Arguments>
TC_DEVICE const Arguments& afresh(const Arguments& arguments) {
#if defined(__NVCC__)
  return (&arguments)[pinned(0)];
#else
  return reread(arguments);
#endif
}

// Kinds of instruction, with the masks that LLVM gives them.
enum Issue { kMultiplies = 0x8, kGlobalLoads = 0x20, kLdsReads = 0x100, kLdsWrites = 0x200 };

// Tells AMD's scheduler to issue kCount instructions of one kind next.
template <Issue kKind, int kCount>
TC_DEVICE void issue() {
#if defined(__AMDGCN__)
  if constexpr (kCount > 0) __builtin_amdgcn_sched_group_barrier(kKind, kCount, 0);
#endif
}

// Schedules kTimes instructions of each kind next, with kAmong multiplies spread evenly among them.
template <int kTimes, int kAmong, Issue... kKinds>
TC_DEVICE void interleave() {
  if constexpr (kTimes > 0) {
    (issue<kKinds, 1>(), ...);
    issue<kMultiplies, kAmong / kTimes>();
    interleave<kTimes - 1, kAmong - kAmong / kTimes, kKinds...>();
  } else {
    issue<kMultiplies, kAmong>();
  }
}

}  // namespace tileconv
