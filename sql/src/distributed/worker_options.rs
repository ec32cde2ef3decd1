//! What a worker was started with, as the nodes that run on it see it: its device and its log.

use std::sync::Arc;

use arrow_gbdt::Device;
use datafusion::common::Result;
use datafusion::execution::TaskContext;

use crate::settings::Settings;

/// The device that this worker was told to use, whatever a statement asks.
pub fn own_device(context: &TaskContext) -> Result<Option<Device>> {
    Ok(Some(Settings::of_task(context)?.device(None)).filter(|&device| device != Device::Auto))
}

type WriteLine = dyn Fn(&str) + Send + Sync;

/// The callback to which a worker reports its work, if it has one.
#[derive(Clone, Default)]
pub struct Log(pub Option<Arc<WriteLine>>);

impl Log {
    pub fn of(context: &TaskContext) -> Arc<Self> {
        context.session_config().get_extension().unwrap_or_default()
    }

    pub fn write(&self, line: &str) {
        self.0.iter().for_each(|log| log(line));
    }
}
