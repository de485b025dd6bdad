//! kubelift against the serial procedure, on like hosts in one run.

use crate::{Kubelift, Lab, Layout, serial};
use anyhow::Result;
use std::process::Command;
use std::time::Instant;

pub fn deploy(lab: &Lab) -> Result<()> {
    let kubelift = Kubelift::build("release")?;
    let layout = Layout::new(3, 2);
    let _reservation = lab.reserve()?;

    let by_hand = on_fresh_lab(lab, &layout, || serial::deploy(lab, &layout.version))?;
    println!("serial   {by_hand:6.1} s");
    let ours = on_fresh_lab(lab, &layout, || {
        eprint!("{}", kubelift.expect(lab, "deploy -y", 0)?.stderr);
        lab.wait_until_ready()
    })?;
    println!("kubelift {ours:6.1} s");
    println!("ratio {:.2}", ours / by_hand);
    Ok(())
}

/// The seconds that `work` takes. The lab is taken down whatever happens.
fn on_fresh_lab(lab: &Lab, layout: &Layout, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let seconds = lab.up(layout).and_then(|()| {
        Command::new("sync").status()?; // neither side pays for what was written before it
        let start = Instant::now();
        work()?;
        Ok(start.elapsed().as_secs_f64())
    });
    let down = lab.down();
    seconds.and_then(|seconds| down.map(|()| seconds))
}
