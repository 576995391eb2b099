//! A plan's launches as JSON, with all that another tool needs to make them itself.

use std::path::Path;

use serde_json::{Value, json};
use tileconv::{Access, KernelLaunch, Problem};
use tileconv_model::args::{Scalar, ScalarType, Slot, Source, TensorMap};

use super::printer::merged;

/// The buffers that the caller provides, by the names that pointers give them.
pub fn buffers(problem: &Problem) -> Value {
    Value::from_iter(problem.operand_table().map(|row| {
        json!({
            "name": row.name,
            "dtype": row.dtype,
            "bytes": problem.bytes(row.operand),
            "written": row.access == Access::Written,
        })
    }))
}

/// One launch of a plan for `problem`.
pub fn launch(launch: &KernelLaunch, code_object: Option<&Path>, problem: &Problem) -> Value {
    json!({
        "code_object": code_object.map(Path::to_string_lossy),
        "symbol": launch.symbol,
        "grid": launch.grid,
        "block": launch.block,
        "lds_bytes": launch.lds_bytes,
        "args_bytes": launch.arguments.size(),
        "args": Value::from_iter(launch.arguments.slots().map(|slot| argument(slot, problem))),
    })
}

fn argument(slot: Slot<'_>, problem: &Problem) -> Value {
    let (name, offset, size) = (slot.name(), slot.offset(), slot.bytes().len());
    let plain = json!({ "name": name, "offset": offset, "size": size, "hex": slot.hex() });
    let typed = match slot.ty() {
        ScalarType::Pointer => json!({ "type": "pointer", "points_to": null }),
        ScalarType::TensorMap => {
            let map = tensor_map(TensorMap::read(slot.bytes()));
            json!({ "type": "tensor_map", "points_to": null, "tensor_map": map })
        }
        number => json!({ "type": number.to_string() }),
    };
    let source = match slot.source() {
        // A kernel gets null for an operand that its problem lacks.
        Some(Source::Buffer(operand)) => {
            let row = problem.operand_table().find(|row| row.operand == operand);
            json!({ "points_to": row.map(|row| row.name) })
        }
        Some(Source::Workspace(at)) => json!({ "points_to": "workspace", "workspace_offset": at }),
        Some(Source::Alpha) => json!({ "factor": "alpha" }),
        Some(Source::Beta) => json!({ "factor": "beta" }),
        None => json!({}),
    };
    merged(merged(plain, typed), source)
}

/// What the CUDA driver needs to encode a tensor map.
fn tensor_map(map: TensorMap) -> Value {
    let rank = map.rank as usize;
    let windows = map.windows.map(|all| {
        let windows = all.into_iter().take(rank.saturating_sub(2));
        Value::from_iter(
            windows.map(|w| json!({ "lower": w.lower, "upper": w.upper, "step": w.step })),
        )
    });
    json!({
        "element_bytes": map.element_bytes,
        "extents": map.extents[..rank],
        "strides": map.strides[..rank.saturating_sub(1)],
        "rows": map.rows,
        "windows": windows,
    })
}
