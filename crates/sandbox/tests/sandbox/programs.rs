//! Programs work as they do without a sandbox.

use crate::harness::{each, python};

#[test]
fn sockets_behave_as_without_a_supervisor() {
    let code = r#"
def talk(server):
    client = socket.socket(server.family)
    client.connect(server.getsockname())
    peer = server.accept()[0]
    client.send(b"a"), client.close()
    assert (peer.recv(1), peer.recv(1)) == (b"a", b"")

with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    free = probe.getsockname()
talk(socket.create_server(free))
for address in "\0name", "", "socket":
    talk(socket.create_server(address, family=socket.AF_UNIX))
with socket.create_server("long" * 25, family=socket.AF_UNIX):
    socket.socket(socket.AF_UNIX).connect("long" * 25)

first = socket.socket()
second = first.dup()
first.close()
server = socket.create_server(("127.0.0.1", 0))
second.connect(server.getsockname())
assert socket.if_nametoindex("lo")

left, right = socket.socketpair(type=socket.SOCK_DGRAM)
left.send(b"a"), left.send(b"b")
assert right.recv(2) == b"a"
for _ in range(3000): socket.socket().close()
"#;
    each(|case| _ = python(case, &case.project().profile(), code).ok());
}

#[test]
fn shared_memory_terminals_and_nameless_files_work() {
    let code = r#"
import multiprocessing, pty
with multiprocessing.get_context("fork").Pool(2) as pool: print(pool.map(abs, [-1]), flush=True)
master, terminal = pty.openpty()
os.open(os.ttyname(terminal), os.O_RDWR)
nameless = os.open(".", os.O_TMPFILE | os.O_WRONLY)
os.link(f"/proc/self/fd/{nameless}", "named", src_dir_fd=nameless, follow_symlinks=True)
subprocess.run(["bash", "-c", "cat <(echo piped) >> /dev/stdout"], check=True)
"#;
    each(|case| {
        let project = case.project();
        assert_eq!(python(case, &project.profile(), code).ok(), "[1]\npiped");
        assert!(project.has("named"));
    });
}

#[test]
fn the_usual_tools_work() {
    let line = r#"set -e; export HOME=$TMPDIR
        mkdir -p tree/deep; echo a > tree/deep/a; ln -s deep/a tree/soft; ln tree/deep/a tree/hard
        tar czf tree.tgz tree; mkdir out; tar xpzf tree.tgz -C out
        cp -a tree copy; diff -r copy out/tree; sed -i s/a/b/ copy/hard
        mv copy "$TMPDIR"; cat "$TMPDIR/copy/hard"
        python3 -c 'import sqlite3; print(*sqlite3.connect("a.db").execute("pragma journal_mode=wal"))'
        mkdir lib; echo '{"name": "lib", "version": "1.0.0"}' > lib/package.json
        echo '{"scripts": {"test": "node -p \"require(`lib/package.json`).name\""}}' | tr '`' "'" > package.json
        npm install --silent --offline --no-audit --install-links ./lib; npm test --silent"#;
    each(|case| assert_eq!(case.run(&case.project().profile(), line).ok(), "b\n('wal',)\nlib"));
}

#[test]
fn a_shell_controls_jobs_on_a_terminal_of_its_own() {
    let code = r#"
import pty
child, master = pty.fork()
if child == 0:
    script = 'sleep 60 & kill -STOP %1; bg; kill %1; sleep 0 & wait; echo a > /dev/tty; echo b > "$(tty)"'
    os.execvp("bash", ["bash", "--norc", "-ic", script + "; echo $-"])
text = b""
try:
    while more := os.read(master, 1000): text += more
except OSError: pass
a, b, options = text.decode().split()[-3:]
assert (a, b, "m" in options) == ("a", "b", True), text
"#;
    each(|case| _ = python(case, &case.project().profile(), code).ok());
}

#[test]
fn a_signal_reaches_a_program_that_waits_for_a_named_pipe() {
    let code = r#"
import signal
def ring(*_): raise TimeoutError
signal.signal(signal.SIGALRM, ring)
threading.Timer(20, os._exit, [1]).start()
os.mkfifo("pipe")
for mode in "r", "w":
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try: open("pipe", mode)
    except TimeoutError: print(mode, flush=True)
os._exit(0)
"#;
    each(|case| assert_eq!(python(case, &case.project().profile(), code).ok(), "r\nw"));
}

#[test]
fn the_ends_of_a_named_pipe_wait_for_each_other() {
    let script = r#"mkfifo pipe
        cat pipe > first & timeout 0.1 cat pipe; sleep 0.3; echo a | tee pipe; wait
        echo b > pipe & sleep 0.1; cat pipe first
        : > pipe & cat pipe
        { exec 3> pipe; sleep 0.1; echo c >&3; } & cat pipe"#;
    let line = format!("timeout 20 sh -c '{script}'");
    each(|case| assert_eq!(case.run(&case.project().profile(), &line).ok(), "a\nb\na\nc"));
}

#[test]
fn a_job_that_ends_does_not_disturb_its_shell() {
    let line = r#"mkdir folder; : > folder/file
        for round in $(seq 300); do
            : &
            for again in 1 2 3 4 5 6 7 8; do set -- folder/*; echo "$1" >> list; done
        done; sort list | uniq -c"#;
    each(|case| {
        for shell in ["sh", "bash", "zsh -f"] {
            let output = case.run(&case.project().profile(), &format!("{shell} -c '{line}'"));
            assert_eq!((output.ok().trim(), &*output.stderr), ("2400 folder/file", ""), "{shell}");
        }
    });
}
