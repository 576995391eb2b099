//! The device of a command, and its instances.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use clap::builder::{OsStringValueParser, TypedValueParser};
use tileconv::{BundlePath, Device, DeviceSpec, Dispatcher, Registry, Settings, Target};
use tileconv_model::arch_name::plain_name;
use tileconv_model::bundle::target_name;

use super::uncompiled::{OWN_INSTANCES, Uncompiled};
use crate::output::{Output, bundle_files};

/// Where compiled instances come from.
#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new(OWN_INSTANCES).multiple(true)))]
pub struct Code {
    /// Use this bundle in place of the built-in instances; may be repeated, and high=DIR or low=DIR
    /// gives a priority
    #[arg(long = "bundle", value_name = "DIR", group = OWN_INSTANCES)]
    #[arg(value_parser = OsStringValueParser::new().map(|text| BundlePath::parse(&text)))]
    bundles: Vec<BundlePath>,

    /// Keep the built-in instances beside your own
    #[arg(long, requires = OWN_INSTANCES)]
    builtin: bool,
}

impl Code {
    fn has_builtin(&self) -> bool {
        self.builtin || self.bundles.is_empty()
    }

    /// Options that give a shell command the same instances, each followed by a space.
    pub fn to_words(&self) -> String {
        let quoted = |bundle: &BundlePath| bundle.folder.to_string_lossy().replace('\'', r"'\''");
        let bundles = self.bundles.iter().map(|bundle| format!("--bundle='{}' ", quoted(bundle)));
        bundles.chain(self.builtin.then(|| "--builtin ".to_owned())).collect()
    }

    /// The files of the bundles of the environment and of the command line.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let bundles = Settings::from_env().bundles.into_iter().chain(self.bundles.iter().cloned());
        bundles.flat_map(|bundle| bundle_files(&bundle.folder))
    }

    /// `base` with the bundles of the environment and of the command line.
    fn extend(&self, base: Registry) -> tileconv::Result<Registry> {
        base.with_bundles(&Settings::from_env().bundles)?.with_bundles(&self.bundles)
    }

    /// The target called `arch`, with the full built-in sets or those of `--from`, whether or not
    /// they are compiled.
    pub fn declared(&self, arch: &str, sets: &Uncompiled) -> Result<Target> {
        let mut wanted = if arch == "host" {
            DeviceSpec::host().to_string()
        } else {
            plain_name(arch).to_owned()
        };
        let mut declared = Registry::default();
        let has_builtin = self.builtin || self.bundles.is_empty() && !sets.has_sets();
        let targets =
            [has_builtin.then(|| sets.builtin(arch)), sets.has_sets().then(|| sets.own(arch))];
        for target in targets.into_iter().flatten() {
            let target = target?;
            (wanted, declared) = (target.name(), declared.merge(target.into())?);
        }
        let registry = self.extend(declared)?;
        let found = registry.targets().iter().find(|t| t.name().eq_ignore_ascii_case(&wanted));
        let target = found.with_context(|| {
            let held: Vec<_> = registry.targets().iter().map(Target::name).collect();
            format!("the bundle has no instances for {arch}, only for {}", held.join(", "))
        })?;
        Ok(target.clone())
    }

    pub fn registry(&self) -> tileconv::Result<Registry> {
        self.extend(if self.has_builtin() { Registry::builtin() } else { Registry::default() })
    }
}

/// A device, the instances for it, and the file that says which to choose.
#[derive(Debug, clap::Args)]
pub struct Machine {
    /// auto, gpu, gpu:N, host or host:ARCH
    #[arg(long, default_value_t)]
    device: DeviceSpec,

    #[command(flatten)]
    pub code: Code,

    /// The tuning file [default: that of TILECONV_CONFIG_PATH]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// A cost model that `fit` wrote [default: that of TILECONV_COST_MODEL_PATH, or the built-in one]
    #[arg(long, value_name = "FILE")]
    cost_model: Option<PathBuf>,
}

impl Machine {
    /// The dispatcher's settings, without the bundles, which [`Code`] loads.
    pub fn settings(&self) -> Settings {
        let Settings { config_path, cost_model_path, .. } = Settings::from_env();
        Settings {
            config_path: self.config.clone().or(config_path),
            cost_model_path: self.cost_model.clone().or(cost_model_path),
            ..Settings::default()
        }
    }

    /// The file that `option` names, which must be none of this machine's files or the `others`.
    pub fn output(&self, option: &str, path: &Path, others: &[Option<&Path>]) -> Result<Output> {
        let Settings { config_path, cost_model_path, .. } = self.settings();
        let named = others.iter().flatten().map(|&other| other.to_owned());
        Output::new(
            option,
            path,
            named.chain(config_path).chain(cost_model_path).chain(self.code.files()),
        )
    }

    /// The settings of a command that only reads the tuning file. To the library an absent one is
    /// empty, which would hide a mistyped name.
    fn reading_settings(&self) -> Result<Settings> {
        let settings = self.settings();
        if let Some(path) = &settings.config_path {
            let named_by = if self.config.is_some() { "--config" } else { "TILECONV_CONFIG_PATH" };
            ensure!(
                path.try_exists().unwrap_or(true),
                "the tuning file {path:?} does not exist; correct {named_by}, or write the file \
                 with `tileconv tune`"
            );
        }
        Ok(settings)
    }

    pub fn dispatcher(&self) -> Result<Dispatcher> {
        Ok(self.dispatcher_with(self.reading_settings()?)?)
    }

    pub fn dispatcher_with(&self, settings: Settings) -> tileconv::Result<Dispatcher> {
        let registry = self.code.registry()?;
        Dispatcher::with_settings(Device::open(self.device.clone())?, registry, settings)
    }

    /// A dispatcher that is only asked to choose: as one on `arch` would, or else on the device.
    pub fn chooser(&self, arch: Option<&str>, sets: &Uncompiled) -> Result<Dispatcher> {
        let settings = self.reading_settings()?;
        Ok(match arch {
            Some(arch) => Dispatcher::offline(self.code.declared(arch, sets)?, &settings)?,
            None if sets.files().next().is_none() => self.dispatcher_with(settings)?,
            None => {
                let device = Device::open(self.device.clone())?;
                let name = target_name(device.arch(), device.is_host());
                Dispatcher::with_settings(
                    device,
                    self.code.declared(&name, sets)?.into(),
                    settings,
                )?
            }
        })
    }
}
