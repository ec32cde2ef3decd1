//! The memory through which the host's data reaches the device.

use bytemuck::{Pod, cast_slice};
use wgpu::BufferUsages;

use super::{Gpu, describe_buffer};

/// A staging buffer, open to the host.
pub(in crate::wgpu) struct StagingWriter<'a>(pub(super) wgpu::WriteOnly<'a, [u8]>);

impl StagingWriter<'_> {
    /// Writes `items` from the byte `start` on.
    pub fn put<T: Pod>(&mut self, start: usize, items: &[T]) {
        self.0.slice(start..start + size_of_val(items)).copy_from_slice(cast_slice(items));
    }
}

impl Gpu {
    pub(super) fn staging_buffer(&self, bytes: usize) -> wgpu::Buffer {
        let descriptor = describe_buffer(bytes, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC);
        #[cfg(any(target_os = "linux", windows))]
        if let Some(buffer) = self.in_host_memory(&descriptor) {
            return buffer;
        }
        self.device.create_buffer(&descriptor)
    }

    /// On Vulkan, wgpu puts a buffer that the host writes in the card's own memory, so that threads
    /// stall on the bus. One that the host reads is ordinary memory, which the card fetches itself.
    #[cfg(any(target_os = "linux", windows))]
    fn in_host_memory(&self, descriptor: &wgpu::BufferDescriptor) -> Option<wgpu::Buffer> {
        use wgpu::hal::api::Vulkan;
        use wgpu::hal::{BufferDescriptor, Device, MemoryFlags};
        let readable = BufferDescriptor {
            label: None,
            size: descriptor.size,
            usage: wgpu::BufferUses::MAP_READ | wgpu::BufferUses::COPY_SRC,
            memory_flags: MemoryFlags::empty(),
        };
        // SAFETY: the buffer is this device's, has the descriptor's size, which is not zero, is
        // zeroed, and can be copied from. Vulkan maps memory for reading and writing alike.
        unsafe {
            let device = self.device.as_hal::<Vulkan>()?;
            let (buffer, _) = device.create_buffer(&readable).ok()?;
            let Ok(mapping) = device.map_buffer(&buffer, 0..descriptor.size) else {
                device.destroy_buffer(buffer);
                return None;
            };
            mapping.ptr.write_bytes(0, descriptor.size as usize);
            device.unmap_buffer(&buffer);
            Some(self.device.create_buffer_from_hal::<Vulkan>(buffer, descriptor))
        }
    }
}
