//! `simulate SEED COUNT`: plays COUNT schedules from SEED on, on every core.

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use simulation::Tally;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|argument| argument.parse()).collect();
    let Ok(&[first, count]) = numbers.as_deref() else {
        eprintln!("usage: simulate SEED COUNT, both whole numbers");
        return ExitCode::from(2);
    };
    let (next, end, started) = (AtomicU64::new(first), first.saturating_add(count), Instant::now());
    let play = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < end);
        Tally::play(seeds).inspect_err(|_| next.store(end, Ordering::Relaxed))
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let results: Result<Vec<_>, _> = std::thread::scope(|scope| {
        let players: Vec<_> = (0..threads).map(|_| scope.spawn(play)).collect();
        players.into_iter().map(|player| player.join().unwrap_or_else(|_| Err("a schedule panicked".into()))).collect()
    });
    match results {
        Ok(tallies) => {
            let schedules: u64 = tallies.iter().map(|tally| tally.schedules).sum();
            let steps = tallies.iter().map(|tally| tally.steps).sum::<u64>() / schedules.max(1);
            let rate = u128::from(schedules) * 1000 / started.elapsed().as_millis().max(1);
            println!("{schedules} schedules passed, of {steps} steps on average: {rate} a second on {threads} threads");
            ExitCode::SUCCESS
        }
        Err(history) => {
            println!("{history}");
            ExitCode::FAILURE
        }
    }
}
