"""Running the backend's pass on inductor's graphs, without generating code for them."""

import copy

import torch
from tileconv.torch._compile import Pass
from tileconv.torch._compile.operators import CONVOLUTION, Arguments
from tileconv.torch._compile.rules import rules_without
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import detect_fake_mode
from torch._inductor.compile_fx import compile_fx
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch._inductor.virtualized import V


class Interpreted:
    """A backend that fuses as "tileconv" does, and runs each graph one node at a time."""

    def __init__(self, unfused=()):
        self.rules = rules_without(unfused)
        self.graphs = []

    def __call__(self, module, inputs):
        joint = {"joint_custom_post_pass": Pass("joint_custom_post_pass", self.rules)}
        with torch._functorch.config.patch(enable_autograd_cache=False):
            return compile_fx(module, inputs, self._fuse, joint)

    def _fuse(self, module, inputs, **_):
        view_to_reshape(module)
        with V.set_fake_mode(detect_fake_mode(inputs)):
            Pass("post_grad_custom_pre_pass", self.rules)(module.graph)
        module.graph.lint()
        module.recompile()
        self.graphs.append(module.graph)
        return make_boxed_func(module.forward)

    def calls(self, target):
        return [
            node
            for graph in self.graphs
            for node in graph.find_nodes(op="call_function", target=target)
        ]

    def layers(self):
        """The direction and the terms of each call of the fused operator, as words."""
        return [described(Arguments.of(node.args)) for node in self.calls(CONVOLUTION)]


def described(arguments):
    terms = arguments.epilogue
    words = [
        name
        for name, value in terms._asdict().items()
        if isinstance(value, torch.fx.Node)
    ]
    words += ["pad"] * bool(arguments.pad)
    words += [terms.activation] * (terms.activation != "identity")
    words += ["after"] * terms.residual_after
    words += ["fp32"] * (terms.fp32 and arguments.direction == "bwd_weight")
    words += [f"+{name}" for name in terms.written.split()]
    return " ".join([arguments.direction] * (arguments.direction != "forward") + words)


def randomised(model):
    """The model with norms and layer scales that do something, and some negative scales."""
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 2)
            elif tensor.dim() == 1:
                tensor.normal_()
    return model


def results(model, x, forward=None, autocast=None):
    """The output and the buffers; in training also the gradients of the input and the parameters."""
    x = x.detach().requires_grad_(model.training)
    with torch.set_grad_enabled(model.training):
        with torch.autocast(x.device.type, autocast, enabled=autocast is not None):
            y = (model if forward is None else forward)(x)
        # With a mean of zero, a bias's gradient would cancel until only rounding was left.
        wave = torch.arange(y.numel(), device=y.device).sin() + 0.5
        dy = wave.view(y.shape).bfloat16()
        leaves = [x, *model.parameters()]
        gradients = torch.autograd.grad(y, leaves, dy.to(y)) if model.training else ()
    buffers = [
        buffer.clone() for buffer in model.buffers() if buffer.is_floating_point()
    ]
    return [y.detach(), *gradients, *buffers]


def assert_as_close_as_stock(
    model, x, compiled, stock=lambda model: model, autocast=None
):
    """Each result of `compiled(model)` is about as close to float64 as that of `stock(model)`.

    Roundings differ between the two, so one error may be twice the other, and one rounding more.
    """
    exact = results(copy.deepcopy(model).cpu().double(), x.cpu().double())
    twin = copy.deepcopy(model)
    theirs = results(twin, x, stock(twin), autocast)
    ours = results(model, x, compiled(model), autocast)
    rounding = torch.finfo(autocast or x.dtype).eps
    for index, (result, their, right) in enumerate(
        zip(ours, theirs, exact, strict=True)
    ):
        assert (result.shape, result.dtype) == (their.shape, their.dtype)
        error, their_error = (
            (t.cpu().double() - right).norm() for t in (result, their)
        )
        assert error <= 2 * their_error + rounding * right.norm(), (
            index,
            error,
            their_error,
        )
