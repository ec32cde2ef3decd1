//! A session's settings: what the embedder registered, and the `SET gbdt.*` options.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow_gbdt::internal::ByteLimit;
use arrow_gbdt::{Device, Trainer};
use datafusion::common::{Result, config_datafusion_err, config_err};
use datafusion::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::object_store::ObjectStoreRegistry;

use crate::as_trained::TextReader;
use crate::catalog::Catalog;
use crate::error::suggestion;
use crate::files;

/// What the embedder chose through [`Gbdt`](crate::Gbdt). No statement can change it.
#[derive(Clone, Default)]
pub struct Registration {
    pub catalog: Catalog,
    pub read_only: bool,
    pub caps: MemoryCaps,
    pub watcher: Option<Arc<TrainingWatcher>>,
    pub warning_handler: Option<Arc<WarningHandler>>,
    pub text_reader: Option<Arc<dyn TextReader>>,
}

/// A callback that is given a model's name, and prepares its trainer to report each round.
type TrainingWatcher = dyn Fn(&str, Trainer) -> Trainer + Send + Sync;

/// The function that [`Gbdt::on_warning`](crate::Gbdt::on_warning) was given.
type WarningHandler = dyn Fn(&str) + Send + Sync;

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Registration").field("read_only", &self.read_only).finish_non_exhaustive()
    }
}

/// The memory that an embedder allows, which no setting or argument can raise.
#[derive(Clone, Debug, Default)]
pub struct MemoryCaps {
    /// The pool of host memory that all trainings share.
    pub host: Option<Arc<dyn MemoryPool>>,
    /// Bytes of GPU memory that each training may use.
    pub gpu: Option<usize>,
}

/// What a session knows of gbdt. It lives among the session's options, which every hook is given.
#[derive(Clone, Debug)]
pub struct Settings {
    pub registration: Registration,
    /// The session's catalog: that of `gbdt.model_store`, or else the one that was registered.
    pub catalog: Catalog,
    pub memory_limit: Option<ByteLimit>,
    device: Device,
    model_store: Option<String>,
    stores: Arc<dyn ObjectStoreRegistry>,
}

impl Settings {
    pub fn new(registration: &Registration, stores: Arc<dyn ObjectStoreRegistry>) -> Self {
        let (registration, catalog) = (registration.clone(), registration.catalog.clone());
        Self {
            registration,
            catalog,
            memory_limit: None,
            device: Device::Auto,
            model_store: None,
            stores,
        }
    }

    pub fn of(options: &ConfigOptions) -> Result<&Self> {
        options.extensions.get().ok_or_else(|| {
            config_datafusion_err!("the session's configuration was replaced: register gbdt last")
        })
    }

    pub fn of_task(context: &TaskContext) -> Result<&Self> {
        Self::of(context.session_config().options())
    }

    /// The device that a call asked for, or else the session's.
    pub fn device(&self, asked: Option<Device>) -> Device {
        asked.unwrap_or(self.device)
    }

    fn set_model_store(&mut self, location: &str) -> Result<()> {
        if self.registration.read_only {
            return config_err!(
                "gbdt.model_store cannot be set: models are read-only in this session"
            );
        }
        self.catalog = if location.is_empty() {
            self.registration.catalog.clone()
        } else {
            let url = files::parse_url(location)?;
            if url.get_glob().is_some() {
                return config_err!(
                    "gbdt.model_store must be a folder, not the pattern '{location}'"
                );
            }
            Catalog::in_store(
                self.stores.get_store(url.object_store().as_ref())?,
                url.prefix().clone(),
            )
        };
        self.model_store = Some(location.to_owned()).filter(|location| !location.is_empty());
        Ok(())
    }
}

/// Passes `warning` to the [handler](crate::Gbdt::on_warning) of the session that has these `options`.
pub fn warn(options: &ConfigOptions, warning: &str) {
    if let Ok(Settings { registration, .. }) = Settings::of(options)
        && let Some(handle) = &registration.warning_handler
    {
        handle(warning);
    }
}

impl ConfigExtension for Settings {
    const PREFIX: &'static str = "gbdt";
}

impl ExtensionOptions for Settings {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        match key {
            "device" => {
                self.device = value.parse().map_err(|why| config_datafusion_err!("{why}"))?
            }
            "memory_limit" => {
                let limit = (!value.is_empty()).then(|| value.parse()).transpose();
                self.memory_limit = limit.map_err(|why| config_datafusion_err!("{why}"))?;
            }
            "model_store" => self.set_model_store(value)?,
            _ => {
                let key = format!("gbdt.{key}");
                let entries = self.entries();
                let hint = suggestion(&key, entries.iter().map(|entry| entry.key.as_str()));
                return config_err!("unknown setting '{key}'{hint}");
            }
        }
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        vec![
            ConfigEntry {
                key: "gbdt.device".into(),
                value: Some(self.device.to_string()),
                description: "Where models are trained and scored: auto, cpu, cuda[:N] or wgpu[:N]",
            },
            ConfigEntry {
                key: "gbdt.memory_limit".into(),
                value: self.memory_limit.map(|ByteLimit(bytes)| bytes.to_string()),
                description: "The most memory that a training takes on its device, such as 8G",
            },
            ConfigEntry {
                key: "gbdt.model_store".into(),
                value: self.model_store.clone(),
                description: "The folder or URL where models are kept, in place of memory",
            },
        ]
    }
}
