//! The order of imports: a module uses only those that its crate's `lib.rs` declares before it.

use std::fs;
use std::path::{Path, PathBuf};

/// The back ends, none of which uses another.
const BACK_ENDS: [&str; 3] = ["cpu", "cuda", "wgpu"];

/// The Rust files of the module at `path`, which is a folder or a file without its ending.
fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|file| file.exists())),
    }
}

/// The first name of each path from `crate::` in `file`, outside its comments and its tests.
fn imports(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| !line.ends_with("mod tests {"));
    let code = lines.filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    let first_names = |path: &str| -> Vec<String> {
        let listed = path.strip_prefix('{').map(|list| list.split(',').collect());
        let name = |path: &str| {
            path.trim().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect()
        };
        listed.unwrap_or(vec![path]).into_iter().map(name).collect()
    };
    paths.flat_map(first_names).collect()
}

/// Each import in the crate at `source` that goes against the order.
fn violations(source: &Path) -> Vec<String> {
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared = root.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';'));
    let modules: Vec<&str> = declared.collect();
    assert!(modules.len() > 5, "{source:?} declares only {modules:?}");
    let mut found = Vec::new();
    for (position, module) in modules.iter().enumerate() {
        let is_test =
            |file: &PathBuf| file.iter().any(|part| part == "tests" || part == "tests.rs");
        for file in files(&source.join(module)).into_iter().filter(|file| !is_test(file)) {
            for import in imports(&file).iter().filter(|import| import != module) {
                let is_sibling = [module, &import.as_str()].iter().all(|it| BACK_ENDS.contains(it));
                if is_sibling || modules[position..].contains(&import.as_str()) {
                    found.push(format!("{} imports {import}", file.display()));
                }
            }
        }
    }
    found
}

#[test]
fn the_engines_modules_import_only_those_before_them() {
    assert_eq!(violations(Path::new("src")), [""; 0]);
}

#[test]
fn the_sql_crates_modules_import_only_those_before_them() {
    assert_eq!(violations(Path::new("sql/src")), [""; 0]);
}

#[test]
fn an_import_against_the_order_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    write("lib.rs", "mod a;\nmod b;\nmod cpu;\nmod cuda;\nmod e;\nmod f;\n");
    write("a.rs", "use crate::{e, f::F};\n// crate::b\n");
    write("cuda.rs", "use crate::a::A;\nuse crate::cpu::B;\n");
    let found = violations(folder.path());
    let found = found.iter().map(|line| line.rsplit(std::path::MAIN_SEPARATOR).next().unwrap());
    assert_eq!(Vec::from_iter(found), ["a.rs imports e", "a.rs imports f", "cuda.rs imports cpu"]);
}
