//! Finding adapters, and opening each once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Gpu, lock};
use crate::backend::cost::{Adapter, Class};
use crate::error::{Error, Result};

/// The adapters that have been looked at, by number.
pub(crate) struct Gpus(Mutex<BTreeMap<usize, Entry>>);

#[derive(Clone)]
enum Entry {
    Found(wgpu::Adapter),
    Open(Arc<Gpu>),
}

impl Gpus {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Describes an adapter without opening it.
    pub fn adapter(&self, ordinal: usize) -> Result<Adapter> {
        Ok(match entry(&mut lock(&self.0), ordinal)? {
            Entry::Found(source) => describe(&source),
            Entry::Open(gpu) => gpu.adapter.clone(),
        })
    }

    pub fn open(&self, ordinal: usize) -> Result<Arc<Gpu>> {
        let mut entries = lock(&self.0);
        let source = match entry(&mut entries, ordinal)? {
            Entry::Found(source) => source,
            Entry::Open(gpu) => return Ok(gpu),
        };
        entries.remove(&ordinal);
        let gpu = Arc::new(Gpu::start(ordinal, &source).map_err(|why| {
            let name = describe(&source).name;
            unusable(ordinal, format!("{name} did not start ({why}). Update its driver"))
        })?);
        entries.insert(ordinal, Entry::Open(gpu.clone()));
        Ok(gpu)
    }
}

/// After a failure the adapter is sought again, since its driver may have been restarted.
fn entry(entries: &mut BTreeMap<usize, Entry>, ordinal: usize) -> Result<Entry> {
    entries.retain(|_, entry| !matches!(entry, Entry::Open(gpu) if gpu.has_failed()));
    if let Some(entry) = entries.get(&ordinal) {
        return Ok(entry.clone());
    }
    let found = Entry::Found(find(ordinal)?);
    entries.insert(ordinal, found.clone());
    Ok(found)
}

fn find(ordinal: usize) -> Result<wgpu::Adapter> {
    // The default flags would load the driver's validation layers in an unoptimised build.
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    adapters.sort_by_cached_key(|adapter| describe(adapter).class);
    let why = match adapters.len() {
        count if ordinal < count => return Ok(adapters.swap_remove(ordinal)),
        0 => "no Vulkan, Metal or Direct3D 12 adapter was found. Install the GPU's driver (on \
              Debian or Ubuntu, libvulkan1 and for Intel or AMD mesa-vulkan-drivers)"
            .into(),
        count => {
            format!("this machine has {count} adapter(s), numbered from 0. Choose one of them")
        }
    };
    Err(unusable(ordinal, why))
}

fn unusable(ordinal: usize, why: String) -> Error {
    Error::Device(format!("cannot use wgpu:{ordinal}: {why}, or use the device 'cpu'"))
}

pub(super) fn describe(adapter: &wgpu::Adapter) -> Adapter {
    use wgpu::DeviceType::*;
    let info = adapter.get_info();
    let (class, kind) = match info.device_type {
        DiscreteGpu => (Class::Discrete, "discrete GPU"),
        IntegratedGpu => (Class::Integrated, "integrated GPU"),
        VirtualGpu => (Class::Integrated, "virtual GPU"),
        Cpu => (Class::Software, "software"),
        Other => (Class::Software, "unknown hardware"),
    };
    Adapter { name: format!("{}, {kind}, through {:?}", info.name, info.backend), class }
}
