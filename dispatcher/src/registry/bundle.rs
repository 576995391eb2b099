//! Reading a bundle, and refusing one that this program cannot launch.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use tileconv_families::interface;

use super::compiled::Origin;
use super::{CodeObject, Compiled, Priority, Target};
use crate::BundleError;
use crate::backend::Code;
use crate::model::bundle::{
    BundledInstance, BundledTarget, MANIFEST_FILE, MANIFEST_VERSION, Manifest,
    OLDEST_MANIFEST_VERSION, Preamble, rebuild_command,
};
use crate::model::text::read_to_string;

pub(super) fn read(folder: &Path) -> Result<Vec<Target>, BundleError> {
    let text = read_to_string(folder.join(MANIFEST_FILE)).map_err(BundleError::Unreadable)?;
    let Preamble { version, .. } = serde_json::from_str(&text).map_err(BundleError::Malformed)?;
    // Code objects load later, when the working directory may be another.
    let absolute = std::path::absolute(folder).map_err(BundleError::Unreadable)?;
    targets(version, &text, &absolute.into()).map_err(|mut cause| {
        if version == OLDEST_MANIFEST_VERSION {
            cause += "; any `--templates` that it was built with must be given again";
        }
        BundleError::Mismatch { cause, command: rebuild_command(folder) }
    })
}

fn targets(version: u32, text: &str, folder: &Arc<Path>) -> Result<Vec<Target>, String> {
    if !(OLDEST_MANIFEST_VERSION..=MANIFEST_VERSION).contains(&version) {
        return Err(format!("its format is version {version}, not {MANIFEST_VERSION}"));
    }
    let manifest: Manifest = serde_json::from_str(text)
        .map_err(|error| format!("this program does not understand its manifest ({error})"))?;
    manifest.targets.into_iter().map(|bundled| target(bundled, folder)).collect()
}

fn target(bundled: BundledTarget, folder: &Arc<Path>) -> Result<Target, String> {
    let code = |file: &String, sha256: &String, nvcc| {
        let origin = Some(Origin { bundle: folder.clone(), sha256: sha256.clone() });
        Arc::new(CodeObject { code: Code::File(folder.join(file)), nvcc, origin })
    };
    let BundledTarget { instances, utilities, .. } = &bundled;
    let nvcc = instances.first().and_then(|each| each.nvcc);
    let utilities = utilities.iter().map(|u| (u.dtype, code(&u.code_object, &u.sha256, nvcc)));
    let utilities = BTreeMap::from_iter(utilities);
    let codes = Vec::from_iter(instances.iter().map(|i| code(&i.code_object, &i.sha256, i.nvcc)));
    let all = Vec::from_iter(codes.iter().chain(utilities.values()));
    let find_damage = || all.par_iter().find_map_first(|code| code.verify().err());
    let (fits, damage) = rayon::join(|| interface::verify(&bundled), find_damage);
    fits?;
    damage.map_or(Ok(()), Err)?;

    let compiled = |(BundledInstance { instance, resources, .. }, code)| {
        let dtype = tileconv_families::utility::dtype(&instance);
        let lack = || format!("it has no utility kernels for {dtype}");
        let utilities = utilities.get(&dtype).ok_or_else(lack)?.clone();
        Ok(Compiled { instance, priority: Priority::Normal, resources, code, utilities })
    };
    let instances = bundled.instances.into_iter().zip(codes).map(compiled);
    let instances = instances.collect::<Result<_, String>>()?;
    Ok(Target { arch: bundled.arch, host: bundled.host, instances })
}
