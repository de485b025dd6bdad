//! The runc configuration that makes a container pass for a machine.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::path::Path;

/// By bit number. Left out, because they act on the whole machine: SYS_MODULE, SYS_RAWIO, SYS_PACCT,
/// SYS_BOOT, SYS_TIME, AUDIT_CONTROL, MAC_OVERRIDE, MAC_ADMIN, SYSLOG, WAKE_ALARM and BLOCK_SUSPEND.
#[rustfmt::skip]
const CAPABILITIES: [(u8, &str); 28] = [
    (0, "CHOWN"), (1, "DAC_OVERRIDE"), (2, "DAC_READ_SEARCH"), (3, "FOWNER"), (4, "FSETID"), (5, "KILL"),
    (6, "SETGID"), (7, "SETUID"), (8, "SETPCAP"), (9, "LINUX_IMMUTABLE"), (10, "NET_BIND_SERVICE"),
    (11, "NET_BROADCAST"), (12, "NET_ADMIN"), (13, "NET_RAW"), (14, "IPC_LOCK"), (15, "IPC_OWNER"),
    (18, "SYS_CHROOT"), (19, "SYS_PTRACE"), (21, "SYS_ADMIN"), (23, "SYS_NICE"), (24, "SYS_RESOURCE"),
    (26, "SYS_TTY_CONFIG"), (27, "MKNOD"), (28, "LEASE"), (29, "AUDIT_WRITE"), (31, "SETFCAP"),
    (38, "PERFMON"), (39, "BPF"),
];

pub fn config(hostname: &str, folder: &Path, cgroup: &str) -> Result<Value> {
    let capabilities = capabilities()?;
    let mount = |at: &str, kind: &str, options: &[&str]| json!({"destination": at, "type": kind, "source": kind, "options": options});
    let disk = |name: &str| json!({"destination": format!("/var/lib/{name}"), "source": folder.join(name), "options": ["rbind"]});
    let namespaces = ["pid", "ipc", "uts", "mount", "cgroup", "network"].map(|kind| json!({"type": kind}));
    Ok(json!({
        "ociVersion": "1.0.2",
        "hostname": hostname,
        "root": {"path": folder.join("root")},
        "mounts": [
            mount("/proc", "proc", &[]),
            mount("/dev", "tmpfs", &["mode=755"]),
            mount("/dev/pts", "devpts", &["newinstance", "ptmxmode=0666", "mode=0620", "gid=5"]),
            mount("/dev/shm", "tmpfs", &["mode=1777"]),
            mount("/sys", "sysfs", &["ro"]),
            mount("/sys/fs/cgroup", "cgroup", &["rw"]),
            mount("/run", "tmpfs", &["mode=755"]),
            mount("/tmp", "tmpfs", &["mode=1777"]),
            disk("containerd"),
            disk("kubelet"),
        ],
        "process": {
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "args": ["/bin/sh", "-c", include_str!("../host/boot.sh")],
            "env": ["PATH=/usr/sbin:/usr/bin", "container=other"],
            "capabilities": {"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
        },
        "linux": {
            // Relative, so that the hosts stay within the caller's own limits.
            "cgroupsPath": cgroup,
            "resources": {"devices": [{"allow": true, "access": "rwm"}]},
            "namespaces": namespaces,
        },
    }))
}

/// Those that we hold ourselves: runc fails on any other.
fn capabilities() -> Result<Vec<String>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let held = status.lines().find_map(|line| line.strip_prefix("CapBnd:")).context("no CapBnd in /proc")?;
    let held = u64::from_str_radix(held.trim(), 16)?;
    Ok(CAPABILITIES.iter().filter(|(bit, _)| held >> bit & 1 == 1).map(|(_, name)| format!("CAP_{name}")).collect())
}
