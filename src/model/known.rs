//! The names that each version of a program accepts: flags, configuration keys, feature gates and so on.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::minors;

/// The keys of kubeadm's v1beta4 that kubelift passes through. That API version no longer changes.
const KUBEADM: &str = "\
kubeadm key caCertificateValidityPeriod duration 31 99
kubeadm key certificateValidityPeriod duration 31 99
kubeadm key certificatesDir string 31 99
kubeadm key dataDir string 31 99
kubeadm key disabled bool 31 99
kubeadm key extraVolumes list 31 99
kubeadm key extraVolumes[] object 31 99
kubeadm key extraVolumes[].hostPath string 31 99
kubeadm key extraVolumes[].mountPath string 31 99
kubeadm key extraVolumes[].name string 31 99
kubeadm key extraVolumes[].pathType string 31 99
kubeadm key extraVolumes[].readOnly bool 31 99
kubeadm key featureGates map 31 99
kubeadm key featureGates.* bool 31 99
kubeadm key imageRepository string 31 99
kubeadm key imageTag string 31 99
kubeadm key peerCertSANs list 31 99
kubeadm key peerCertSANs[] string 31 99
kubeadm key serverCertSANs list 31 99
kubeadm key serverCertSANs[] string 31 99
";

static LISTS: LazyLock<HashMap<(&str, &str), List>> = LazyLock::new(|| {
    let mut lists = HashMap::<_, List>::new();
    for line in include_str!("known.txt").lines().chain(KUBEADM.lines()) {
        if let [program, kind, name, of_type, first, last] = Vec::from_iter(line.split(' '))[..]
            && let (Ok(first), Ok(last)) = (first.parse(), last.parse())
        {
            let list = lists.entry((program, kind)).or_default();
            list.entries.push(Entry { name, of_type, minors: first..=last });
            list.newest = list.newest.max(last);
        }
    }
    lists
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Flag,
    /// A dotted key of a configuration file. `[]` stands for a list's items, and `*` for a map's keys.
    Key,
    /// A feature gate. The type column holds its default, `on` or `off`, prefixed with `always-` if the gate is locked.
    Gate,
    /// A feature gate that depends on another gate, named in the type column. No program starts if that other gate is
    /// off.
    Dependency,
    AdmissionPlugin,
    Controller,
    Cipher,
    /// An API group and its version.
    Api,
}

/// The names of one kind, at one minor of the program.
#[derive(Clone, Copy)]
pub struct Known {
    program: &'static str,
    kind: Kind,
    minor: u32,
    list: Option<&'static List>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The name is accepted, and has this type.
    Taken(&'static str),
    /// The name is removed from this minor on.
    Removed(u32),
    /// The name exists only from this later minor on.
    Later(u32),
    Unknown,
    /// The name is not in the data, but the data ends before this minor, so the name may be new.
    Unchecked,
}

#[derive(Default)]
struct List {
    entries: Vec<Entry>,
    newest: u32,
}

struct Entry {
    name: &'static str,
    of_type: &'static str,
    minors: RangeInclusive<u32>,
}

impl Known {
    pub fn of(program: &'static str, kind: Kind, minor: u32) -> Self {
        let key = match kind {
            Kind::Flag => (program, "flag"),
            Kind::Key => (program, "key"),
            Kind::Gate if program == "kubeadm" => (program, "gate"),
            Kind::Gate => ("kubernetes", "gate"),
            Kind::Dependency => ("kubernetes", "dependency"),
            Kind::AdmissionPlugin => (program, "plugin"),
            Kind::Controller => (program, "controller"),
            Kind::Cipher => ("kubernetes", "cipher"),
            Kind::Api => (program, "api"),
        };
        Self { program, kind, minor, list: LISTS.get(&key) }
    }

    /// Whether the data reaches this minor.
    pub fn is_current(self) -> bool {
        self.minor <= self.newest()
    }

    pub fn newest(self) -> u32 {
        self.list.map_or(0, |list| list.newest)
    }

    pub fn verdict(self, name: &str) -> Verdict {
        let (minor, entries) = (self.minor.min(self.newest()), || self.entries().filter(|entry| entry.name == name));
        let announced = minors::up_to(self.minor)
            .filter(|_| self.kind == Kind::Flag)
            .find(|later| later.removed_flags.iter().any(|(of, flags)| *of == self.program && flags.contains(&name)));
        let ended = entries().map(|entry| entry.minors.end() + 1).filter(|end| *end <= minor).max();
        let later = entries().map(|entry| *entry.minors.start()).filter(|start| *start > minor).min();
        match (announced, entries().find(|entry| entry.minors.contains(&minor)), ended, later) {
            (Some(announced), ..) => Verdict::Removed(announced.patch.minor),
            (_, Some(entry), ..) => Verdict::Taken(entry.of_type),
            (_, _, Some(end), _) => Verdict::Removed(end),
            (.., Some(start)) => Verdict::Later(start),
            _ if self.is_current() => Verdict::Unknown,
            _ => Verdict::Unchecked,
        }
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.with_types().map(|(name, _)| name)
    }

    pub fn with_types(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let minor = self.minor.min(self.newest());
        self.entries().filter(move |entry| entry.minors.contains(&minor)).map(|entry| (entry.name, entry.of_type))
    }

    pub fn default_of(self, gate: &str) -> Option<bool> {
        let Verdict::Taken(state) = self.verdict(gate) else { return None };
        Some(state.ends_with("on"))
    }

    /// The value to which a gate is locked.
    pub fn locked(self, gate: &str) -> Option<bool> {
        let Verdict::Taken(state) = self.verdict(gate) else { return None };
        state.strip_prefix("always-").map(|value| value == "on")
    }

    fn entries(self) -> impl Iterator<Item = &'static Entry> {
        self.list.into_iter().flat_map(|list| &list.entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_its_minors() {
        let flag = |minor, name| Known::of("kube-apiserver", Kind::Flag, minor).verdict(name);
        assert_eq!(flag(32, "cloud-provider"), Verdict::Taken("string"));
        assert_eq!(
            [flag(33, "cloud-provider"), flag(40, "cloud-provider")],
            [Verdict::Removed(33), Verdict::Removed(33)]
        );
        assert_eq!(flag(31, "requestheader-uid-headers"), Verdict::Later(32));
        assert_eq!([flag(34, "new"), flag(40, "new")], [Verdict::Unknown, Verdict::Unchecked]);
    }

    #[test]
    fn gates_are_known_up_to_the_newest_minor() {
        let gates = |minor| Known::of("kubelet", Kind::Gate, minor);
        assert!(minors::up_to(u32::MAX).all(|known| gates(known.patch.minor).is_current()));
        for (minor, removed) in
            [(35, "PodIndexLabel"), (36, "MemoryManager"), (37, "StructuredAuthenticationConfiguration")]
        {
            assert_eq!(gates(37).verdict(removed), Verdict::Removed(minor));
        }
        assert_eq!([34, 35].map(|minor| gates(minor).locked("ExecProbeTimeout")), [None, Some(true)]);
        assert_eq!(gates(36).locked("GitRepoVolumeDriver"), Some(false));
    }
}
