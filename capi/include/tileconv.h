/* tileconv: grouped convolution on GPUs. The manual is docs/guide/c.md.
 *
 * Generated from capi/src by cbindgen. To update: UPDATE_EXPECT=1 cargo test -p tileconv-capi
 *
 * A struct that starts with `size` may gain fields at its end. Set `size` to its `sizeof`, and all
 * that you do not use to zero, as an initialiser does. No call keeps a pointer to such a struct or
 * to its strings. Any number of threads may share a dispatcher or a plan. */

#ifndef TILECONV_H
#define TILECONV_H

#include <stddef.h>
#include <stdint.h>

// The most dimensions of a tensor.
#define TILECONV_MAX_RANK 5

// How a call ended. After a failure, `tileconv_last_message` gives the cause. Later versions may
// add values.
typedef enum tileconv_status {
  // The call succeeded.
  TILECONV_OK = 0,
  // An argument is null, too short or wrong. Nothing was launched or written.
  TILECONV_INVALID_ARGUMENT = 1,
  // The request is valid, but no instance in this library or its bundles serves it.
  TILECONV_UNSUPPORTED = 2,
  // There is no such GPU, or its driver cannot be used.
  TILECONV_NO_DEVICE = 3,
  // A bundle, a code object or a cost model cannot be loaded.
  TILECONV_BAD_FILE = 4,
  // The device or the host is out of memory.
  TILECONV_OUT_OF_MEMORY = 5,
  // A driver call or a kernel failed.
  TILECONV_DEVICE_FAILURE = 6,
  // tileconv has a bug. Please report the message.
  TILECONV_INTERNAL_ERROR = 7,
} tileconv_status;

// The instances of one device. It makes plans, and keeps the last 1024.
typedef struct tileconv_dispatcher tileconv_dispatcher;

// How to compute one problem on one device. Every launch of it gives the same bits.
typedef struct tileconv_plan tileconv_plan;

// What a dispatcher takes from its surroundings.
typedef struct tileconv_settings {
  // `sizeof(tileconv_settings)`.
  size_t size;
  // The tuning file, which is read at once and written by `tileconv_tune`. If null, the one that
  // `TILECONV_CONFIG_PATH` names.
  const char *config_path;
  // A file of `tileconv fit`. If null, the one that `TILECONV_COST_MODEL_PATH` names.
  const char *cost_model_path;
  // Folders of `tileconv build`, each as `DIR`, `high=DIR` or `low=DIR`. They are loaded beside
  // the built-in instances and the bundles of `TILECONV_BUNDLE_PATH`.
  const char *const *bundles;
  // The length of `bundles`.
  size_t bundle_count;
  // A `CUcontext` of the device, which must outlive the dispatcher and its plans. If null, the
  // primary context, which the CUDA runtime uses too.
  void *cuda_context;
  // Receives each warning, on the thread that met it. It must not call tileconv. If null,
  // warnings go to standard error.
  void (*on_warning)(const char *message, void *user_data);
  // Passed to `on_warning`.
  void *user_data;
} tileconv_settings;

// An element type: one of `TILECONV_DTYPE_*`.
typedef uint32_t tileconv_dtype;

// A short way to give a tensor's strides: one of `TILECONV_LAYOUT_*`.
typedef uint32_t tileconv_layout;

// One operand of a problem. A gradient takes the place and the name of its tensor.
typedef struct tileconv_tensor {
  // `"x"`, `"w"` or `"y"`; an operand of the problem's declared epilogue; or one of these, which
  // switches its term on:
  //
  // - forward reads `"scale"`, `"bias"`, `"residual"`, `"post_scale"` and `"post_bias"`, and writes
  //   `"pre_activation"`, `"sum"`, `"sum_of_squares"` and `"image_sum"`;
  // - backward-data with an `activation_derivative` reads `"pre_activation"` and `"residual"`;
  // - backward-weight writes `"bias"`, its gradient.
  const char *name;
  // The type of the tensor's elements. It is that of x, with these exceptions. Sums, `"post_scale"`
  // and `"post_bias"` are fp32. `"scale"` and `"bias"` may be fp32 together. In backward-weight
  // `"bias"` may be fp32, or both it and `"w"`. A declared epilogue may state other types.
  tileconv_dtype dtype;
  // Give either this or `strides`. A further tensor with the output's extents must lie like the
  // output. The smaller operands are packed, and need neither.
  tileconv_layout layout;
  // The number of `extents` and `strides` that count.
  size_t rank;
  // PyTorch's logical shape, whatever the layout: N,C,(D,)(H,)W for x, and K,C/G,(Z,)(Y,)X for w,
  // or C,K/G,... when transposed. One value for each channel is K, or 1,K,1,... One for each
  // image and channel is N,K, or N,K,1,... A `scalar` is 1.
  uint64_t extents[TILECONV_MAX_RANK];
  // The step along each extent, in elements.
  uint64_t strides[TILECONV_MAX_RANK];
} tileconv_tensor;

// A direction: one of `TILECONV_OP_*`.
typedef uint32_t tileconv_op;

// How precisely fp32 is multiplied: one of `TILECONV_MATH_*`. Sums are always fp32.
typedef uint32_t tileconv_math;

// An activation: one of `TILECONV_ACTIVATION_*`.
typedef uint32_t tileconv_activation;

// A convolution in one direction. The arrays hold one value for each spatial dimension, outermost
// first, and the rest of them is not read.
typedef struct tileconv_problem {
  // `sizeof(tileconv_problem)`.
  size_t size;
  // x, w, y and any further operands, in any order.
  const struct tileconv_tensor *tensors;
  // The length of `tensors`.
  size_t tensor_count;
  // The direction.
  tileconv_op op;
  // Whether TF32 is allowed.
  tileconv_math math;
  // The activation, in the forward direction only.
  tileconv_activation activation;
  // Nonzero for a transposed convolution.
  uint32_t transposed;
  // The number of groups. 0 means 1.
  uint64_t groups;
  // The step between outputs. 0 means 1.
  uint64_t stride[3];
  // The step between taps. 0 means 1.
  uint64_t dilation[3];
  // The zeros before the first input.
  uint64_t padding_before[3];
  // The zeros after the last input. Most layers have as many as before the first.
  uint64_t padding_after[3];
  // What a transposed convolution adds to the end of y.
  uint64_t output_padding[3];
  // The name of a declared epilogue that the dispatcher's instances have, or null for the standard
  // one. `tensors` then lists all its inputs, further outputs and sums.
  const char *epilogue;
  // Points to LeakyReLU's slope below zero, for `activation` or `activation_derivative`. Null
  // means 0.01.
  const float *negative_slope;
  // In backward-data only: the activation that made x. dx is multiplied by its derivative at the
  // tensor `"pre_activation"`.
  tileconv_activation activation_derivative;
  // Nonzero to add the tensor `"residual"` last, and not before the activation or its derivative.
  uint32_t residual_after;
  // The value of an int8 x that stands for zero, from -128 to 127. Padding counts as that zero.
  int64_t zero_point;
} tileconv_problem;

// The caller's limits on a plan.
typedef struct tileconv_plan_options {
  // `sizeof(tileconv_plan_options)`.
  size_t size;
  // Points to the most workspace in bytes, which may be 0. If null, there is no limit.
  const size_t *workspace_limit;
  // The name or id of the only instance to consider, or null.
  const char *instance;
  // A number of bytes that will divide the address of every tensor. 0 means 16. Only the lowest
  // set bit counts, so the bitwise or of the addresses will do. Less than 16 is slower.
  uint64_t alignment;
} tileconv_plan_options;

// The memory of one of a problem's tensors.
typedef struct tileconv_buffer {
  // The name of the tensor.
  const char *name;
  // The buffer's address on the device. The memory of an output is written, despite the `const`.
  const void *address;
  // The size of the memory at `address`.
  size_t bytes;
} tileconv_buffer;

// The buffers, factors and stream of one launch.
typedef struct tileconv_bindings {
  // `sizeof(tileconv_bindings)`.
  size_t size;
  // One buffer for each of the problem's tensors, in any order. One that is written must overlap no
  // other, except that a residual may be exactly y.
  const struct tileconv_buffer *buffers;
  // The length of `buffers`.
  size_t buffer_count;
  // Scratch memory on the device, at a multiple of 256 bytes. Launches that may run at the same
  // time need separate ones.
  void *workspace;
  // The size of the memory at `workspace`.
  size_t workspace_bytes;
  // Points to the factor of the convolution, in the host's memory. Null means 1.
  const float *alpha;
  // Points to the factor of the old output. Null means 0, at which the old output is never read.
  const float *beta;
  // A `cudaStream_t`, `CUstream` or `hipStream_t` of the plan's device. Null is the default stream.
  void *stream;
} tileconv_bindings;

// The limits of one search.
typedef struct tileconv_tune_options {
  // `sizeof(tileconv_tune_options)`.
  size_t size;
  // No candidate is started after this time, once one has succeeded. 0 means 10 seconds.
  uint64_t milliseconds;
  // Points to the most workspace of a candidate, in bytes. If null, 256 MiB, or twice that of the
  // present plan if that is more.
  const size_t *workspace_limit;
} tileconv_tune_options;

// y from x and w.
#define TILECONV_OP_FORWARD 0

// dx from dy and w.
#define TILECONV_OP_BWD_DATA 1

// dw from dy and x.
#define TILECONV_OP_BWD_WEIGHT 2

// Multiplies with every bit of the element type.
#define TILECONV_MATH_EXACT 0

// fp32 operands may be cut to TF32's 10 fraction bits.
#define TILECONV_MATH_TF32 1

// No activation.
#define TILECONV_ACTIVATION_IDENTITY 0

// max(v, 0).
#define TILECONV_ACTIVATION_RELU 1

// v clamped to the range from 0 to 6.
#define TILECONV_ACTIVATION_RELU6 2

// v / (1 + exp(-v)).
#define TILECONV_ACTIVATION_SILU 3

// v (1 + erf(v / sqrt 2)) / 2.
#define TILECONV_ACTIVATION_GELU 4

// v clamp(v + 3, 0, 6) / 6.
#define TILECONV_ACTIVATION_HARDSWISH 5

// v above zero, and else v times the problem's `negative_slope`.
#define TILECONV_ACTIVATION_LEAKY_RELU 6

// 1 / (1 + exp(-v)).
#define TILECONV_ACTIVATION_SIGMOID 7

// GELU's approximation by tanh.
#define TILECONV_ACTIVATION_GELU_TANH 8

// IEEE binary16.
#define TILECONV_DTYPE_FP16 1

// bfloat16.
#define TILECONV_DTYPE_BF16 2

// IEEE binary32.
#define TILECONV_DTYPE_FP32 3

// A signed 8-bit integer.
#define TILECONV_DTYPE_INT8 4

// A signed 32-bit integer, which only an output can be.
#define TILECONV_DTYPE_INT32 5

// OCP's E4M3.
#define TILECONV_DTYPE_FP8 6

// OCP's E5M2.
#define TILECONV_DTYPE_BF8 7

// gfx942's E4M3.
#define TILECONV_DTYPE_FP8_FNUZ 8

// gfx942's E5M2.
#define TILECONV_DTYPE_BF8_FNUZ 9

// Packed and channels-first, as a contiguous PyTorch tensor is, in any number of dimensions.
#define TILECONV_LAYOUT_NCHW 1

// Packed and channels-last, in any number of dimensions.
#define TILECONV_LAYOUT_NHWC 2

// The elements lie as `strides` says, even if they are all 0.
#define TILECONV_LAYOUT_STRIDED 3

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of this thread's last failed call, or an empty string. It is valid until the next
// call that fails on this thread.
const char *tileconv_last_message(void);

// Opens `device`, which is `"gpu:N"`, `"host"` for the emulator on the CPU, or `"auto"` for the
// first GPU if there is one and else the host. `settings` may be null.
enum tileconv_status tileconv_dispatcher_create(const char *device,
                                                const struct tileconv_settings *settings,
                                                struct tileconv_dispatcher **dispatcher);

// Releases a dispatcher, or does nothing for null. Its plans stay valid.
enum tileconv_status tileconv_dispatcher_destroy(struct tileconv_dispatcher *dispatcher);

// Fills in the `rank` and the `extents` of `y` from the problem's x and w, which need no layouts
// yet. `y` may be one of the problem's tensors, whatever its rank was. It needs no device.
enum tileconv_status tileconv_infer_y(const struct tileconv_problem *problem,
                                      struct tileconv_tensor *y);

// Chooses an instance for `problem`: by a rule or a tuning, or else by the cost model. It launches
// nothing, and asking again is a quick lookup. `options` may be null.
enum tileconv_status tileconv_plan_create(const struct tileconv_dispatcher *dispatcher,
                                          const struct tileconv_problem *problem,
                                          const struct tileconv_plan_options *options,
                                          struct tileconv_plan **plan);

// Releases a plan, or does nothing for null. Its queued launches and captured graphs stay valid.
enum tileconv_status tileconv_plan_destroy(struct tileconv_plan *plan);

// The size of the workspace that a launch needs. At 0 it needs none.
enum tileconv_status tileconv_plan_workspace_bytes(const struct tileconv_plan *plan, size_t *bytes);

// The least size of the buffer for the tensor called `name`, or 0 if the problem has none such.
enum tileconv_status tileconv_plan_tensor_bytes(const struct tileconv_plan *plan,
                                                const char *name,
                                                size_t *bytes);

// The name of the chosen instance, which is valid as long as the plan.
enum tileconv_status tileconv_plan_instance(const struct tileconv_plan *plan, const char **name);

// Loads the plan's code, which its first launch would otherwise do.
enum tileconv_status tileconv_plan_load(const struct tileconv_plan *plan);

// Queues the problem on the stream, with those of these terms that it has:
//
// ```text
// v  = alpha * scale * convolution + beta * output + bias + residual
// y  = activation(v) * post_scale + post_bias
// dx = v * activation'(pre_activation)
// ```
//
// With `residual_after`, the residual is added to y or dx and not to v. Alpha and beta also apply
// to the bias's gradient, but not to sums. A declared epilogue takes neither.
//
// The stream may be capturing a graph. It does not wait, and after a plan's first launch it allocates
// nothing. The host computes the result before it returns.
enum tileconv_status tileconv_plan_launch(const struct tileconv_plan *plan,
                                          const struct tileconv_bindings *bindings);

// Checks and times the instances that serve `problem`, on buffers of its own. Later plans take the
// fastest, and it is saved to the tuning file if there is one. It waits for the whole device, so
// it must not run during a capture. `time_us` receives the best time. It and `options` may be null.
enum tileconv_status tileconv_tune(const struct tileconv_dispatcher *dispatcher,
                                   const struct tileconv_problem *problem,
                                   const struct tileconv_tune_options *options,
                                   double *time_us);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TILECONV_H */
