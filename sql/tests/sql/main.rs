//! The SQL functions, tested as their users meet them.

/// Runs a test body, `async fn name(device: Device)`, as `name::cpu` and `name::cuda`. The second
/// needs a GPU, so it is ignored unless asked for. Both use a runtime of one thread, which is the
/// hardest to share.
macro_rules! on_every_device {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use datafusion_gbdt::arrow_gbdt::Device;

            #[tokio::test]
            async fn cpu() {
                super::$name(Device::Cpu).await
            }

            #[tokio::test]
            #[ignore = "needs a GPU"]
            async fn cuda() {
                super::$name(Device::Cuda(0)).await
            }
        }
    )+};
}

mod embedding;
mod evaluation;
mod execution;
mod load;
mod memory;
#[cfg(unix)]
mod mishaps;
mod plans;
mod reference;
mod scripts;
mod session;
mod store;
mod store_faults;

/// The repository's root, at or above the working directory.
fn repository() -> std::path::PathBuf {
    let here = std::env::current_dir().unwrap();
    let root = here.ancestors().find(|folder| folder.join("sql/tests").exists());
    root.expect("tests run inside the repository").to_owned()
}
