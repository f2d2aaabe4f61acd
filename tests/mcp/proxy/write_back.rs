//! A proxy that has just started knows nothing of the markers that an earlier one showed.

use super::*;

#[test]
fn a_marker_from_before_a_restart_is_not_written_back() {
    let mut rig = Rig::new();
    fs::write(rig.folder.path().join("licence.txt"), "id: ACME-12345678\n").unwrap();
    fs::write(rig.folder.path().join("long.txt"), "line\n".repeat(1000)).unwrap();
    let write = |path: &str, content: &str| {
        call(1, "write_file", json!({ "path": path, "content": content }))
    };

    rig.client.send(write("licence.txt", "id: [REDACTED]\n"));
    assert_tool_error(&rig.client.json(), "holds a secret");
    rig.client.send(write("long.txt", "line\n[… 4990 bytes left out …]\nline\n"));
    assert_tool_error(&rig.client.json(), "left out");
    rig.assert_quiet();

    rig.passes_up(write("long.txt", "id: [REDACTED]\n"));
    rig.passes_down(response(1, text("written")));
}
