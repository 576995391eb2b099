//! What a declared epilogue adds to an instance of any family: a functor, the addresses of its
//! operands in each `Output`, and split-K reductions of its own.

use tileconv_model::args::{Argument, KernelArguments, Late, Pointer, Source, Type, kernel_struct};
use tileconv_model::epilogue::{self, InputKind, Node, Primitive};
use tileconv_model::kernel::{Entry, Kernel};
use tileconv_model::schedule::Launch;
use tileconv_model::sums::Summand;
use tileconv_model::{Conv, DType, DeclaredEpilogue, DeclaredOperand, Rejection};

use crate::common::index::Divisor;
use crate::common::output::Output;
use crate::common::rules::element_name;
use crate::utility::split_k;

/// The member of `Output` that holds the [`DeclaredOperands`].
const MEMBER: &str = "declared";

kernel_struct! {
    /// The arguments of `common/declared.hpp`.
    DeclaredOperands {
        data: [Late<Pointer>; DeclaredOperand::MOST],
        /// The quotient of an output's offset by this is its image.
        image_stride: Divisor,
        channels: i64,
    }
}

/// A family's `kernel`, as it is compiled with a declared epilogue.
pub(crate) fn extend_kernel(mut kernel: Kernel) -> Kernel {
    split_k::add_own_reductions(&mut kernel);
    let member = (MEMBER, DeclaredOperands::ty());
    for Entry { arguments, .. } in &mut kernel.entries {
        *arguments = arguments.with_member(Output::layout().name, &member);
    }
    kernel
}

/// Gives the operands of `declared` to a family's `launches` for `conv`. `kernel` is the extended one.
pub(crate) fn extend_launches(
    launches: &mut [Launch],
    kernel: &Kernel,
    declared: DeclaredEpilogue,
    conv: &Conv,
) -> Result<(), Rejection> {
    let (output, mut one_image) = (conv.output(), *conv.output());
    one_image.shape[0] = 1;
    let image_stride = if output.shape[0] > 1 { output.strides[0] } else { one_image.span() };
    if declared.reads(InputKind::ImageChannel) && image_stride < one_image.span() {
        return Err(Rejection::Unsupported("an image_channel input with interleaved images"));
    }
    let mut addresses = declared.operands().map(|operand| Late::From(Source::Buffer(operand)));
    let operands = KernelArguments::of(&DeclaredOperands {
        data: std::array::from_fn(|_| addresses.next().unwrap_or(Late::Fixed(Pointer(0)))),
        image_stride: Divisor::new(image_stride),
        channels: output.shape[1] as i64,
    });
    for launch in launches {
        let entry = kernel.entries.iter().find(|entry| entry.suffix == launch.suffix);
        let entry = entry.expect("a family launches only its kernel and the reductions");
        let parameter = Type::Struct(entry.arguments.clone());
        launch.arguments = launch.arguments.with_member(&parameter, MEMBER, &operands);
    }
    Ok(())
}

/// The C++ functor of `declared`, for an output of `dtype`. It is written from the nodes alone, so
/// no word of the declaration reaches it.
pub fn functor(declared: DeclaredEpilogue, dtype: DType) -> String {
    let definition = declared.definition();
    let element = |stated: Option<DType>| element_name(stated.unwrap_or(dtype));
    let mut text = "struct DeclaredEpilogue {\n  template <class Element>\n".to_owned();
    text += "  static TC_DEVICE f32 apply(f32 acc, const Element& element) {\n";
    for (position, node) in definition.nodes.iter().enumerate() {
        let value = match node {
            Node::Acc => "acc".to_owned(),
            &Node::Input(operand) => {
                let input = &definition.inputs[operand];
                format!("element.template {}<{}>({operand})", input.kind, element(input.dtype))
            }
            &Node::Constant(bits) => format!("{:e}f", f32::from_bits(bits)),
            Node::Rounded(node) => format!("element.template rounded<{}>(v{node})", element(None)),
            Node::Apply(primitive, arguments) => applied(*primitive, arguments),
        };
        let ty = if node.ty() == epilogue::Type::Number { "f32" } else { "bool" };
        text += &format!("    [[maybe_unused]] const {ty} v{position} = {value};\n");
    }
    for (operand, output) in (definition.inputs.len()..).zip(&definition.outputs) {
        let (ty, node) = (element(output.dtype), output.value.node);
        text += &format!("    element.template store<{ty}>({operand}, v{node});\n");
    }
    for (operand, sum) in (definition.first_sum()..).zip(&definition.sums) {
        if let Summand::Node(node) = definition.summand(sum) {
            text += &format!("    element.template store<f32>({operand}, v{node});\n");
        }
    }
    text + &format!("    return v{};\n  }}\n}};\n\n", definition.output.node)
}

fn applied(primitive: Primitive, arguments: &[usize]) -> String {
    use Primitive::*;
    let values = Vec::from_iter(arguments.iter().map(|node| format!("v{node}")));
    match primitive {
        Neg => format!("-{}", values[0]),
        Not => format!("!{}", values[0]),
        Add => values.join(" + "),
        Sub => values.join(" - "),
        Mul => values.join(" * "),
        Div => values.join(" / "),
        Less => values.join(" < "),
        Equal => values.join(" == "),
        And => values.join(" && "),
        Or => values.join(" || "),
        Select => format!("{} ? {} : {}", values[0], values[1], values[2]),
        Abs | Min | Max | Sqrt | Exp | Ln | Sin | Cos | Tanh | Erf => {
            format!("functions::{primitive}({})", values.join(", "))
        }
    }
}
