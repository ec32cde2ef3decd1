//! The engine, tested through its public API.

/// Runs a test body, `fn name(device: Device)`, as `name::cpu` and `name::cuda`, and after `scoring:`
/// as `name::wgpu` too. The last two need a GPU or an adapter, so they are ignored unless asked for.
macro_rules! on_every_device {
    (scoring: $($name:ident),+ $(,)?) => {$(
        on_every_device!(@twins $name
            #[cfg(feature = "wgpu")]
            #[test]
            #[ignore = "needs a wgpu adapter"]
            fn wgpu() {
                super::$name(arrow_gbdt::Device::Wgpu(0))
            }
        );
    )+};
    ($($name:ident),+ $(,)?) => {$(on_every_device!(@twins $name);)+};
    (@twins $name:ident $($more:item)?) => {
        mod $name {
            #[test]
            fn cpu() {
                super::$name(arrow_gbdt::Device::Cpu)
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn cuda() {
                super::$name(arrow_gbdt::Device::Cuda(0))
            }

            $($more)?
        }
    };
}

mod allocations;
mod damage;
mod explanations;
mod export;
#[cfg(target_os = "linux")]
mod gpu_setup;
mod import;
mod layers;
mod limits;
mod model_file;
mod training;
