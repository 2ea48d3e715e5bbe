//! The linker script of the published Linux builds.

use std::process::Command;

use gitops_krew::workspace_root;
use gitops_tests::output_of;

/// They are static, and a static program's start-up code refers to its unwind tables.
#[test]
fn a_static_program_links_with_it_and_runs() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("main.c");
    let program = folder.path().join("main");
    std::fs::write(&source, "#include <stdio.h>\nint main(void) { puts(\"linked\"); }\n").unwrap();
    let script = workspace_root().join("krew/without-unwind-tables.ld");
    output_of(Command::new("cc").arg("-static").arg("-T").arg(script).arg(source).arg("-o").arg(&program));
    assert_eq!(output_of(&mut Command::new(program)).trim(), "linked");
}
