//! Finding adapters, and opening each once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Gpu, lock};
use crate::backend::cost::{Adapter, Class};
use crate::error::{Error, Result};

/// The adapters that have been looked at, by number.
pub(crate) struct Gpus(Mutex<BTreeMap<usize, AdapterState>>);

/// An adapter that has been listed, or whose device is open too.
#[derive(Clone)]
enum AdapterState {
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
            AdapterState::Found(source) => describe(&source),
            AdapterState::Open(gpu) => gpu.adapter.clone(),
        })
    }

    pub fn open(&self, ordinal: usize) -> Result<Arc<Gpu>> {
        let mut entries = lock(&self.0);
        let source = match entry(&mut entries, ordinal)? {
            AdapterState::Found(source) => source,
            AdapterState::Open(gpu) => return Ok(gpu),
        };
        entries.remove(&ordinal);
        let gpu = Arc::new(Gpu::start(ordinal, &source).map_err(|why| {
            let name = describe(&source).name;
            unusable(ordinal, format!("{name} did not start ({why}). Update its driver"))
        })?);
        entries.insert(ordinal, AdapterState::Open(gpu.clone()));
        Ok(gpu)
    }
}

/// The state of adapter `ordinal`. After a failure it is sought again, since its driver may have
/// been restarted.
fn entry(entries: &mut BTreeMap<usize, AdapterState>, ordinal: usize) -> Result<AdapterState> {
    entries.retain(|_, entry| !matches!(entry, AdapterState::Open(gpu) if gpu.has_failed()));
    if let Some(entry) = entries.get(&ordinal) {
        return Ok(entry.clone());
    }
    let found = AdapterState::Found(find(ordinal)?);
    entries.insert(ordinal, found.clone());
    Ok(found)
}

/// Listing adapters makes Mesa ask Wayland which one drives the display. Without a session to ask,
/// Wayland's library prints an error that is no fault, so its log is turned off in that case.
#[cfg(target_os = "linux")]
fn silence_wayland() {
    use std::ffi::{c_char, c_void};

    type Handler = extern "C" fn(format: *const c_char, arguments: *mut c_void);
    extern "C" fn ignore(_: *const c_char, _: *mut c_void) {}

    if dirs::runtime_dir().is_some() {
        return;
    }
    // SAFETY: loading the library runs only its own initialisers, and the function's type is as in
    // wayland-client-core.h.
    unsafe {
        let Ok(library) = libloading::Library::new("libwayland-client.so.0") else { return };
        if let Ok(set) = library.get::<unsafe extern "C" fn(Handler)>("wl_log_set_handler_client") {
            set(ignore);
        }
        // Unloading the library would forget the handler.
        std::mem::forget(library);
    }
}

fn find(ordinal: usize) -> Result<wgpu::Adapter> {
    #[cfg(target_os = "linux")]
    silence_wayland();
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
