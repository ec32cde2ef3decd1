//! `gbdt doctor`: which device is used, or why the GPU is not.

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use datafusion_gbdt::Gbdt;
use datafusion_gbdt::arrow_gbdt::Device;
use datafusion_gbdt::arrow_gbdt::internal::automatic_adapter;

/// Reports on each device. It fails only if one that opens cannot do the work: having no GPU is not
/// a fault.
pub async fn run() -> Result<()> {
    println!("gbdt {}", env!("CARGO_PKG_VERSION"));
    let mut best = Device::Cpu;
    for device in [Device::Cpu, Device::Cuda(0)] {
        if examine(device, true).await? {
            best = device;
        }
    }
    let mut adapters = 0;
    while examine(Device::Wgpu(adapters), adapters == 0).await? {
        adapters += 1;
    }
    if let (Device::Cpu, Some(adapter)) = (best, automatic_adapter()) {
        println!("With gbdt.device = 'auto', large scoring jobs run on {adapter}.");
        println!("Other large jobs run on {best}.");
    } else {
        println!("With gbdt.device = 'auto', large jobs run on {best}.");
    }
    Ok(())
}

/// Whether the device is there. If not, and it `is_expected`, says why.
async fn examine(device: Device, is_expected: bool) -> Result<bool> {
    match device.describe() {
        Ok(hardware) => {
            let failed = format!("{device} ({hardware}) failed");
            try_out(device).await.map_err(|why| why.context(failed))?;
            let work = if matches!(device, Device::Wgpu(_)) { "" } else { "trained and " };
            println!("{device}: {hardware}; {work}explained a small model");
            return Ok(true);
        }
        Err(why) if is_expected => println!("{why}"),
        Err(_) => {}
    }
    Ok(false)
}

async fn try_out(device: Device) -> Result<()> {
    let context = SessionContext::new();
    Gbdt::new().register(&context);
    for statement in [
        &format!("SET gbdt.device = '{device}'"),
        "CREATE VIEW t AS SELECT value AS x, value > 50 AS y FROM range(100)",
        "SELECT * FROM gbdt_train('m', t, label => 'y', rounds => 2)",
        "SELECT * FROM gbdt_explain('m', t)",
    ] {
        context.sql(statement).await?.collect().await?;
    }
    Ok(())
}
