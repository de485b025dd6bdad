//! One generated cluster for each procedure, killed at a fifth of its moments. `cargo lab simulate` takes them all.

use simulator::{Case, KINDS, explore};

#[test]
fn every_kill_is_recovered_from() {
    let mut random = fastrand::Rng::with_seed(1);
    std::thread::scope(|scope| {
        for kind in KINDS {
            let mut random = random.fork();
            scope.spawn(move || {
                let case = Case::generate(kind, &mut random).unwrap();
                let tally = explore(&case, 5, &mut random).unwrap();
                assert!(tally.kills > 0 && tally.kills == tally.recovered, "{}: {:#?}", case.name, tally.failures);
            });
        }
    });
}
