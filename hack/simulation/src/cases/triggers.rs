//! Which changes start a reconcile, and how urgently.

use hypervisor_core::queue::Priority::{self, Background, Edit as Edited, Hosts, Normal, Weights};
use hypervisor_core::route::Route;
use hypervisor_core::{Controller, Service, ServiceChange, Triggers, trim};

use super::*;
use crate::manifest::Kind;

fn named(triggers: Triggers) -> Vec<(String, Priority)> {
    triggers.into_iter().map(|(key, priority)| (key.name, priority)).collect()
}

fn only(name: &str, priority: Priority) -> Vec<(String, Priority)> {
    vec![(name.to_owned(), priority)]
}

fn controller(site: &mut Site) -> &mut Controller {
    &mut site.0.leader.as_mut().unwrap().controller
}

fn stored(site: &Site, name: &str) -> Service {
    trim(Service::clone(&site.0.api.data.services[name].service), &Flags::default().config())
}

fn serving() -> Site {
    let mut site = site();
    site.then([web([split(9, 1), Edit::Tls(true)]), Event::Create("shop", Manifest::load_balancer())]);
    site
}

#[test]
fn only_a_change_of_weights_alone_has_the_priority_of_one() {
    for (events, expected) in [
        (vec![edit(split(1, 1))], only("web", Weights)),
        (vec![edit(split(1, 1)), set("idle-timeout", "99")], only("web", Edited)),
        (vec![edit(split(1, 1)), edit(Edit::NewNodePorts)], only("web", Edited)),
        (vec![edit(split(1, 1)), Event::WipeConditions("web")], only("web", Edited)),
        (vec![set("hostname", "lb.example.com")], only("web", Edited)),
        (vec![set("deletion-protection", "true")], only("web", Edited)),
        (vec![set("service-uid", "another")], only("web", Edited)),
        (vec![Event::StripFinalizer("web")], only("web", Edited)),
        (vec![Event::Delete("web")], only("web", Edited)),
        (vec![set("example.com/owner", "shop")], vec![]),
    ] {
        let mut site = serving();
        let old = stored(&site, "web");
        let new = stored(site.now(events.clone()), "web");
        assert_eq!(
            named(controller(&mut site).service_changed(ServiceChange::Updated { old: &old, new: &new })),
            expected,
            "{events:?}"
        );
    }
}

#[test]
fn a_parent_hears_only_of_what_its_split_depends_on() {
    let mut site = serving();
    let old = stored(&site, "stable");
    for (new, is_heard) in [
        (Service { deleting: true, ..old.clone() }, true),
        (Service { is_protected: true, ..old.clone() }, true),
        (Service { health_check_node_port: Some(31000), ..old.clone() }, true),
        (Service { spec: stored(&site, "canary").spec, ..old.clone() }, true),
        (Service { skipped_annotations: 1, ..old.clone() }, false),
    ] {
        let triggers = named(controller(&mut site).service_changed(ServiceChange::Updated { old: &old, new: &new }));
        assert_eq!(triggers, if is_heard { only("web", Weights) } else { vec![] });
    }
    let mut elsewhere = old.clone();
    elsewhere.id.namespace = "another".into();
    assert_eq!(controller(&mut site).service_changed(ServiceChange::Deleted(&elsewhere)), []);

    // A Service in a namespace that sorts earlier must not hide the parent.
    let mut earlier = stored(&site, "shop");
    earlier.id.namespace = "another".into();
    controller(&mut site).service_changed(ServiceChange::Added(&earlier));
    assert_eq!(named(controller(&mut site).service_changed(ServiceChange::Deleted(&old))), only("web", Weights));
}

#[test]
fn a_new_service_goes_before_those_that_were_there_and_wakes_its_namesake() {
    let mut site = serving();
    let known = stored(&site, "shop");
    let bare = Service { status: Status::default(), ..known.clone() };
    for (status, priority) in [
        (Status::default(), Normal),
        (Status { has_finalizer: true, ..Status::default() }, Background),
        (Status { has_finalizer: false, ..known.status.clone() }, Background),
    ] {
        let triggers =
            controller(&mut site).service_changed(ServiceChange::Added(&Service { status, ..known.clone() }));
        assert_eq!(named(triggers), only("shop", priority));
    }
    let mut restored = bare;
    restored.id.uid = "later".into();
    let triggers = controller(&mut site).service_changed(ServiceChange::Added(&restored));
    assert_eq!(triggers, [(restored.key(), Normal), (known.key(), Normal)]);
}

#[test]
fn a_vanished_service_is_an_orphan_unless_it_had_asked_for_deletion_or_had_no_load_balancer() {
    let never = || Manifest::load_balancer().with(Edit::Set("plan", "std-9g"));
    for (manifest, events, orphans) in [
        (Manifest::load_balancer(), vec![], 1),
        (Manifest::load_balancer(), vec![edit(Edit::Type(Kind::ClusterIp))], 0),
        (never(), vec![], 0),
    ] {
        let mut site = site();
        let last = stored(site.then([Event::Create("web", manifest)]).now(events), "web");
        assert_eq!(named(controller(&mut site).service_changed(ServiceChange::Vanished(&last))), only("web", Edited));
        assert_eq!(site.orphans(), orphans);
    }
}

#[test]
fn nodes_labels_secrets_and_routes_wake_only_those_that_depend_on_them() {
    let mut site = serving();
    site.then([
        Event::Route(Some(vec![("stable", 1)])),
        edit(Edit::FollowRoute),
        Event::Node(1, NodeState::Labelled),
        set("node-selector", "pool"),
    ]);
    let route = Route::clone(&site.0.api.data.route.as_ref().unwrap().route);
    let controller = controller(&mut site);
    assert_eq!(named(controller.labels_changed()), only("web", Hosts));
    assert_eq!((controller.nodes_changed().len(), controller.nodes_changed().len()), (2, 0));
    assert_eq!(named(controller.secret_changed("default", "web-tls")), only("web", Edited));
    assert_eq!(
        (controller.secret_changed("default", "other"), controller.secret_changed("another", "web-tls")),
        (vec![], vec![])
    );

    let unreported = Route { statuses: Vec::new(), ..route.clone() };
    let (mut stale, mut unrelated) = (route.clone(), unreported.clone());
    stale.id.name = "earlier".into();
    unrelated.id.name = "other".into();
    for (old, new, is_heard) in [
        (Some(&route), Some(&route), false),
        (Some(&unreported), Some(&route), false),
        (Some(&route), Some(&unreported), true),
        (Some(&route), Some(&Route { generation: 0, ..route.clone() }), true),
        (Some(&unreported), None, true),
        (None, Some(&stale), true),
        (None, Some(&unrelated), false),
    ] {
        assert_eq!(named(controller.route_changed(old, new)), if is_heard { only("web", Weights) } else { vec![] });
    }
}
