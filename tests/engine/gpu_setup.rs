//! Finding the GPU. The loader and the drivers read the environment once, so each set-up is tried in a
//! process of its own: this program again, running only the test that started it.

use std::path::Path;
use std::process::Command;

use arrow_gbdt::Device;

#[path = "../stand_ins/mod.rs"]
mod stand_ins;

const DEVICES: &str = "GBDT_TEST_DEVICES";

/// In a process that [`describe`] started: prints what each device is. Says whether this is one.
fn answers_parent() -> bool {
    let Ok(devices) = std::env::var(DEVICES) else { return false };
    for device in devices.split(' ') {
        let hardware = device.parse::<Device>().unwrap().describe();
        println!("{device}: {}", hardware.unwrap_or_else(|why| why.to_string()));
    }
    true
}

/// What a process with only these environment `variables` says of `devices`, and its standard error.
fn describe(devices: &str, variables: &[(&str, &Path)]) -> [String; 2] {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&test, "--exact", "--include-ignored", "--nocapture"]);
    let output = command.env_clear().env(DEVICES, devices).envs(variables.iter().copied()).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

/// A driver for CUDA 12 in `folder`, with one card of `architecture`.
fn install_driver(architecture: i32, folder: &Path) {
    let macros = [("MAJOR", 12), ("ARCHITECTURE", architecture)];
    stand_ins::build("driver.c", &macros, &folder.join("libcuda.so"));
}

#[test]
fn a_good_nvrtc_is_found_beside_one_that_does_not_suit() {
    if answers_parent() {
        return;
    }
    let wheels = "venv/lib/python3.12/site-packages/nvidia";
    for (major, other) in [
        (11, "loader/libnvrtc.so"),
        (13, "loader/libnvrtc.so.13"),
        (11, "toolkit/lib64/libnvrtc.so.11.2"),
        (13, "named/libnvrtc.so.13"),
        (13, &format!("{wheels}/cu13/lib/libnvrtc.so.13")),
    ] {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        // No real NVRTC knows this architecture, so only the stand-in can be chosen.
        install_driver(250, &at("loader"));
        stand_ins::nvrtc(major, 250, &at(other));
        stand_ins::nvrtc(12, 250, &at(&format!("{wheels}/cuda_nvrtc/lib/libnvrtc.so.12")));
        let [said, _] = describe(
            "cuda auto",
            &[
                ("LD_LIBRARY_PATH", &at("loader")),
                ("GBDT_NVRTC", &at("named")),
                ("CUDA_HOME", &at("toolkit")),
                ("VIRTUAL_ENV", &at("venv")),
            ],
        );
        assert!(said.contains("cuda: Stand-in GPU\nauto: Stand-in GPU"), "{other}: {said}");
    }
}

#[test]
fn an_nvrtc_older_than_the_card_leaves_auto_on_the_cpu() {
    if answers_parent() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    install_driver(250, folder.path());
    stand_ins::nvrtc(12, 90, &folder.path().join("libnvrtc.so.12"));
    let [said, _] = describe("cuda auto", &[("LD_LIBRARY_PATH", folder.path())]);
    for words in [
        "NVRTC 12.0 is too old for this card's compute capability 25.0",
        "pip install nvidia-cuda-nvrtc-cu12",
        "auto: CPU",
    ] {
        assert!(said.contains(words), "{said}");
    }
}

#[cfg(feature = "wgpu")]
#[test]
#[ignore = "needs a wgpu adapter"]
fn wgpu_finds_its_adapter_in_silence_without_a_display() {
    if answers_parent() {
        return;
    }
    let [said, noise] = describe("wgpu", &[]);
    assert!(said.contains("through Vulkan"), "{said}");
    assert_eq!(noise, "");
}
