//! What the operating system says of memory and of temporary folders.

use std::path::{Path, PathBuf};

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// This process's memory at one moment, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub resident: usize,
    /// What it may take besides: what is left of its cgroup's limit, and of the machine's memory.
    pub room: usize,
}

/// `None` on a system that does not say.
pub(super) fn usage() -> Option<Usage> {
    let (mut system, id) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
    let process = system.process(id)?;
    // A cgroup's free memory leaves out its file cache, which gives way when memory is needed.
    let in_cgroup = process.cgroup_limits().map(|it| it.total_memory.saturating_sub(it.rss));
    let in_machine = Some(system.available_memory()).filter(|&bytes| bytes > 0);
    let room = in_cgroup.into_iter().chain(in_machine).min()?;
    Some(Usage { resident: process.memory() as usize, room: room as usize })
}

/// The bytes of files that are mapped into this process now.
#[cfg(target_os = "linux")]
pub(super) fn mapped_bytes() -> Option<usize> {
    let pages = std::fs::read_to_string("/proc/self/statm").ok()?;
    // SAFETY: it only reads a constant.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    Some(pages.split(' ').nth(2)?.parse::<usize>().ok()? * page_bytes)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn mapped_bytes() -> Option<usize> {
    None
}

/// Returns freed memory to the system. glibc would keep it for the thread that first took it.
pub(super) fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only gives up memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// `folder`, which nobody chose, or `/var/tmp` if files in it would take memory after all.
pub(super) fn off_memory(folder: PathBuf) -> PathBuf {
    let lasting = Path::new("/var/tmp");
    match [&*folder, lasting].map(is_in_memory) {
        [Some(true), Some(false)] => lasting.into(),
        _ => folder,
    }
}

#[cfg(target_os = "linux")]
fn is_in_memory(folder: &Path) -> Option<bool> {
    const TMPFS: rustix::fs::FsWord = 0x0102_1994;
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).ok()?;
    Some(rustix::fs::statfs(folder).ok()?.f_type == TMPFS)
}

#[cfg(not(target_os = "linux"))]
fn is_in_memory(_: &Path) -> Option<bool> {
    None
}

/// The bytes that can still be written in `folder`.
#[cfg(target_os = "linux")]
pub(super) fn free_bytes(folder: &Path) -> Option<usize> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    usize::try_from(disk.f_bavail.saturating_mul(disk.f_frsize)).ok()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn free_bytes(_: &Path) -> Option<usize> {
    None
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_in_memory_gives_way_to_one_on_disk() {
        let (shared, lasting) = (PathBuf::from("/dev/shm"), Path::new("/var/tmp"));
        assert_eq!(is_in_memory(&shared), Some(true));
        let expected = if is_in_memory(lasting) == Some(false) { lasting } else { &shared };
        assert_eq!(off_memory(shared.clone()), expected);
        assert_eq!(off_memory("/absent".into()), Path::new("/absent"));
    }

    #[test]
    fn the_process_has_memory_and_room_for_more() {
        let Usage { resident, room } = usage().unwrap();
        assert!(resident > mapped_bytes().unwrap() / 2 && room > 1 << 20);
    }
}
