//! Memory that another library has allocated on a GPU.

use std::sync::Arc;

use cudarc::driver::sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
use cudarc::driver::{result, sys};

use super::{Address, Gpu, OrDeviceError, Stream, Unavailable, start_driver};
use crate::error::{Error, Result};

impl Stream {
    /// A stream on the GPU that holds `address`, and that address. Waits for what is enqueued on
    /// `producer`, and leaves this thread's current GPU as it was.
    ///
    /// # Safety
    /// `producer` must be the driver's handle of a live stream on that GPU.
    pub unsafe fn for_foreign(address: u64, producer: Option<usize>) -> Result<(Self, Address)> {
        let unavailable = |why: Unavailable| Error::Device(format!("cannot use the GPU: {why}"));
        start_driver().map_err(unavailable)?;
        let mut ordinal = 0_i32;
        // SAFETY: this attribute's value is an `int`. The driver refuses an address that it does not know.
        unsafe {
            let value = (&raw mut ordinal).cast();
            sys::cuPointerGetAttribute(value, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
        }
        .result()
        .map_err(|_| Error::Data("the array's address is not in a GPU's memory".into()))?;

        let current = result::ctx::get_current().or_device_error()?;
        let open = |gpu: Arc<Gpu>| {
            let stream = Self::new(&gpu)?;
            stream.bound()?;
            if let Some(producer) = producer {
                // SAFETY: the caller's promise.
                unsafe { result::stream::synchronize(producer as _) }.or_device_error()?;
            }
            Ok((stream, Address(address)))
        };
        let opened = Gpu::open(ordinal as usize).map_err(unavailable).and_then(open);
        if let Some(context) = current {
            // SAFETY: the context was current a moment ago.
            unsafe { result::ctx::set_current(context) }.or_device_error()?;
        }
        opened
    }
}
