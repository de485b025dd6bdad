//! The sliding window through which workers go.

use std::num::NonZeroUsize;
use std::str::FromStr;

use crate::model::Cluster;
use crate::plan::ConcurrencyLimit;

/// How many workers may be out of service at once.
#[derive(Debug, Clone, Copy)]
pub enum Window {
    Count(NonZeroUsize),
    Percent(u8),
}

impl FromStr for Window {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let window = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| (1..=100).contains(percent)).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        };
        window.ok_or("expected a count such as 3, or a percentage from 1% to 100%")
    }
}

impl Window {
    pub fn budget(self, cluster: &Cluster) -> ConcurrencyLimit {
        ConcurrencyLimit { name: "workers", limit: self.of(cluster.nodes.iter().filter(|node| node.worker).count()) }
    }

    pub(super) fn of(self, workers: usize) -> usize {
        match self {
            Self::Count(count) => count.get(),
            Self::Percent(percent) => (workers * usize::from(percent) / 100).max(1),
        }
    }
}
