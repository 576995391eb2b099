// Kernels that exercise the host ABI alone. Each runs with 64 threads in waves of 32.
using u32 = unsigned;

struct Lane {
  u32 thread, block_x, block_y;
  u32* lds;
  void* context;
  void (*barrier)(void*);
  void (*collective)(void*, void (*)(void* const*), void*);
  void (*pause)(void*);
};

#define KERNEL(name) extern "C" void name(u32* const& out, const Lane& lane)

static void running_sum(void* const* operands) {
  for (int i = 1; i < 32; ++i)
    *static_cast<u32*>(operands[i]) += *static_cast<u32*>(operands[i - 1]);
}

static void nothing(void* const*) {}

// For a grid three blocks wide.
KERNEL(count) { out[(lane.block_y * 3 + lane.block_x) * 64 + lane.thread] += 1; }

KERNEL(fresh_lds) {
  const bool aligned = reinterpret_cast<unsigned long>(lane.lds) % 1024 == 0;
  out[lane.block_x * 64 + lane.thread] = aligned ? lane.lds[lane.thread] : 0;
  lane.lds[lane.thread] = 0;
}

KERNEL(reverse) {
  lane.lds[lane.thread] = lane.thread;
  lane.barrier(lane.context);
  out[lane.thread] = lane.lds[63 - lane.thread];
}

KERNEL(reverse_without_barrier) {
  lane.collective(lane.context, nothing, nullptr);
  lane.lds[lane.thread] = lane.thread;
  lane.collective(lane.context, nothing, nullptr);
  out[lane.thread] = lane.lds[63 - lane.thread];
}

KERNEL(leave_early) {
  if (lane.thread >= 10) return;
  lane.barrier(lane.context);
  out[lane.thread] = 1;
}

KERNEL(scan) {
  u32 value = lane.thread;
  lane.collective(lane.context, running_sum, &value);
  out[lane.thread] = value;
}

KERNEL(wait_for_last) {
  if (lane.thread == 63) lane.lds[0] = 9;
  while (lane.lds[0] != 9) lane.pause(lane.context);
  out[lane.thread] = lane.lds[0];
}

KERNEL(spin_forever) {
  while (lane.thread == 0) lane.pause(lane.context);
}

KERNEL(half_a_wave) {
  if (lane.thread % 2) lane.collective(lane.context, nothing, nullptr);
  lane.barrier(lane.context);
}

KERNEL(two_operations) {
  u32 value = 0;
  lane.collective(lane.context, lane.thread % 2 ? nothing : running_sum, &value);
}

KERNEL(overrun_lds) { lane.lds[256] = 0; }
