//! How many calls things cost, and when the controller comes back.

use super::*;
use crate::event::{Outage, StatusFault, Tampering, WriteFault};

fn many(count: usize) -> impl Iterator<Item = (&'static str, Event)> {
    (0..count)
        .map(|number| &*format!("web-{number}").leak())
        .map(|name| (name, Event::Create(name, Manifest::load_balancer())))
}

#[test]
fn a_node_change_needs_no_read_and_an_unrelated_annotation_no_call() {
    let mut site = site();
    site.then([web([])]);
    assert_eq!((site.writes().as_str(), site.0.panel_reads), ("create", 0));
    site.then([Event::Node(2, NodeState::Ready), Event::Node(0, NodeState::Gone)]);
    assert_eq!((site.writes().as_str(), site.0.panel_reads), ("hosts", 0));
    site.then([set("example.com/owner", "shop"), Event::Node(1, NodeState::NotReady), Event::Pods("web", false)]);
    assert_eq!((site.writes().as_str(), site.0.panel_reads), ("", 0));
    site.then([set("idle-timeout", "99")]);
    assert_eq!((site.writes().as_str(), site.0.panel_reads), ("update", 1));
}

#[test]
fn a_resync_reads_once_in_a_period_however_often_the_weights_change() {
    let mut site = site();
    site.then([web([split(1, 1)])]).then([]);
    for weight in 2..50 {
        site.now([edit(split(weight, 1))]).wait(20 * SECOND);
    }
    assert!((4..=5).contains(&site.0.panel_reads), "{}", site.0.panel_reads);
}

#[test]
fn a_rollback_does_not_wait_for_slow_edits() {
    let mut site = site();
    let (names, creates): (Vec<_>, Vec<_>) = many(32).unzip();
    site.then([web([split(0, 100)])]).then(creates);
    site.now(vec![Event::NextPanelWrite(WriteFault::Slow(9 * SECOND)); 4]);
    site.then(names.into_iter().map(|name| Event::Edit(name, Edit::Set("idle-timeout", "99"))));
    assert_eq!(site.then([edit(split(100, 0))]).writes(), "split");
}

#[test]
fn everything_is_sent_again_once_in_a_resend_period_and_spread_over_it() {
    let flags = Flags { resend_period: Some(1000 * SECOND), ..Flags::default() };
    let mut site = site_with(Assumptions::default(), flags.clone());
    site.then(many(20).map(|(_, create)| create));
    assert_eq!(site.then([]).wait(95 * SECOND).writes(), "");
    let mut quarters = Vec::new();
    for _ in 0..8 {
        // The period is counted from the record, so restarts neither put it off nor bring it forward.
        quarters.push(site.restart(flags.clone()).wait(248 * SECOND).0.panel.writes.len());
        assert!(site.events().is_empty());
    }
    assert!(
        (39..=40).contains(&quarters.iter().sum::<usize>()) && quarters.iter().all(|count| (1..=12).contains(count)),
        "{quarters:?}"
    );

    site.then([web([split(1, 1), Edit::Set("source-ranges", "192.0.2.0/24")])]);
    site.then([Tampering::Settings, Tampering::Splits].map(|own| Event::Tamper("web", own))).wait(1100 * SECOND);
    assert_eq!((site.key("source-ranges"), site.balancer().splits.len()), (Some("192.0.2.0/24"), 1));
}

#[test]
fn a_long_retry_after_is_told_and_waited_out() {
    let mut site = site();
    site.then([Event::Outage(Outage::Throttled, 600 * SECOND), web([])]);
    says(site.ready(), "False PanelUnavailable: cannot create the load balancer: the panel asked us to wait");
    assert_eq!(site.wait(598 * SECOND).events(), ["EnsuringLoadBalancer", "SyncLoadBalancerFailed"]);
    says(site.wait(2 * SECOND).ready(), "True");
}

#[test]
fn a_failing_service_backs_off_and_its_own_status_does_not_wake_it() {
    let mut site = site();
    site.then([web([Edit::Set("plan", "std-9g")])]).wait(100 * SECOND);
    assert_eq!(site.events().iter().filter(|reason| **reason == "SyncLoadBalancerFailed").count(), 7);
    says(site.then([set("plan", "std-1g")]).ready(), "True");
}

#[test]
fn a_conflict_costs_no_second_write_and_a_slow_api_server_only_time() {
    let mut site = site();
    site.then([web([])]).then([
        Event::WatchLag(5 * SECOND),
        Event::NextPanelWrite(WriteFault::Slow(SECOND)),
        set("idle-timeout", "99"),
    ]);
    site.wait(4500).now([set("example.com/owner", "shop")]).wait(2 * SECOND);
    assert_eq!((site.writes().as_str(), site.record().unsettled_until), ("update", None));

    site.now(vec![Event::NextStatusWrite(StatusFault::Slow(12 * SECOND)); 3]).then([set("idle-timeout", "98")]);
    // The first note has expired by the time that it is stored.
    assert_eq!(site.wait(20 * SECOND).writes(), "");
    assert_eq!(site.wait(30 * SECOND).writes(), "update");
}

#[test]
fn nothing_is_sent_before_it_is_noted() {
    let mut site = site();
    site.then([Event::NextStatusWrite(StatusFault::Fails), web([])]);
    assert_eq!(site.writes(), "");
    assert_eq!(site.wait(SECOND).writes(), "create");
}

#[test]
fn resyncs_drift_apart_within_the_last_quarter_of_the_period() {
    let mut site = site();
    site.then(many(20).map(|(_, create)| create));
    assert_eq!(site.then([]).wait(177 * SECOND).0.panel_reads, 0);
    assert!((3..=17).contains(&site.wait(31 * SECOND).0.panel_reads));
    assert_eq!(site.wait(32 * SECOND).0.panel_reads, 20);
}

#[test]
fn a_reconcile_that_meets_conflict_after_conflict_gives_way_to_a_retry() {
    let mut site = site();
    site.then([web([])]).now([set("idle-timeout", "99")]);
    for _ in 0..1000 {
        site.wait(1).0.api.update("web", |_| {});
    }
    let history = site.0.history.as_ref().unwrap();
    assert_eq!(history.iter().filter(|line| line.contains("Conflict")).count(), 9);
    assert_eq!(site.wait(2 * SECOND).key("idle-timeout"), Some("99"));
}

#[test]
fn a_note_allows_for_a_write_that_starts_late_and_an_unanswered_one_for_twice_the_timeout() {
    let mut site = site();
    let left = |site: &Site| (site.record().unsettled_until.unwrap().0 - site.0.now).div_ceil(SECOND);
    site.then([web([split(1, 1)])]).then([Event::NextPanelWrite(WriteFault::Lost), edit(split(2, 1))]);
    assert_eq!(left(&site), 35);
    assert_eq!(left(site.wait(9500)), 20);
}

#[test]
fn a_load_balancer_that_the_panel_is_deleting_is_watched_closely() {
    for (status, is_polled) in [("deleting", true), ("error", false)] {
        let mut site = site();
        site.then([web([])]).then([Event::Tamper("web", Tampering::Status(status)), set("idle-timeout", "99")]);
        assert_eq!(site.then([]).wait(10 * SECOND).0.panel_reads > 0, is_polled);
    }
}
