//! What the unit tests share.

/// Runs a test body, `fn name(device: Device)`, as `name::cpu` and `name::cuda`, and after `scoring:`
/// as `name::wgpu` too. The last two need a GPU or an adapter, so they are ignored unless asked for.
/// The first runs with each kind of vector instructions that the processor has.
macro_rules! on_every_device {
    (scoring: $($name:ident),+ $(,)?) => {$(
        $crate::testing::on_every_device!(@twins $name
            #[cfg(feature = "wgpu")]
            #[test]
            #[ignore = "needs a wgpu adapter"]
            fn wgpu() {
                super::$name($crate::Device::Wgpu(0))
            }
        );
    )+};
    ($($name:ident),+ $(,)?) => {$($crate::testing::on_every_device!(@twins $name);)+};
    (@twins $name:ident $($more:item)?) => {
        mod $name {
            #[test]
            fn cpu() {
                $crate::numeric::simd::tests::with_each(|| super::$name($crate::Device::Cpu));
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn cuda() {
                super::$name($crate::Device::Cuda(0))
            }

            $($more)?
        }
    };
}
pub(crate) use on_every_device;
