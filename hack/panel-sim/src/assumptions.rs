//! What we assume of the real panel where its public clients are silent, as switches.

/// The default is our reading of the panel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each assumption holds or not, whatever the others do")]
pub struct Assumptions {
    /// An update's `annotations` replace the whole set. Otherwise they are merged into it.
    pub annotations_replace: bool,
    /// An update's `node_provider_ids` replace the hosts. Otherwise they are ignored.
    pub hosts_replace: bool,
    /// An update rebuilds frontends and rules, and their splits go with them.
    pub update_wipes_splits: bool,
    /// A repeated `Idempotency-Key` gets the first reply again, and nothing is done.
    pub idempotency_replay: bool,
    /// A create that repeats an earlier body changes nothing.
    pub repeated_create_dropped: bool,
    /// A split whose weights are all 0 is accepted.
    pub all_zero_split_accepted: bool,
    /// No entries, with a match, clear that rule's split. Otherwise they are refused.
    pub rule_split_clears: bool,
    /// Plan, visibility and public address keep their first values. Otherwise updates change them.
    pub fixed_at_creation: bool,
    /// Rules match in the order given. Otherwise the longest value wins.
    pub rules_in_order: bool,
    /// A pinned address goes back to the account when its load balancer is deleted. Otherwise it is lost.
    pub static_ip_returns: bool,
    /// The account API knows load balancers by the controller API's IDs. Otherwise it answers 404.
    pub shared_ids: bool,
    /// The account's list of load balancers gives each one's cluster and Service UID.
    pub list_names_services: bool,
    /// Adding or removing a private address makes the load balancer forget its hosts and splits.
    pub address_change_resets: bool,
    /// A change of hosts reaches the backends of splits. Otherwise a split keeps the hosts that it was sent to until it
    /// is sent again; see [`LoadBalancer::backend_hosts`](crate::LoadBalancer::backend_hosts).
    pub hosts_reach_splits: bool,
    /// Weights above 256 are scaled into HAProxy's range. Otherwise the panel accepts them and passes them through,
    /// and HAProxy stays on its last good configuration for as long as
    /// [`LoadBalancer::has_oversized_weight`](crate::LoadBalancer::has_oversized_weight) holds.
    pub large_weights_scaled: bool,
    /// An internal load balancer shows its first VPC address as `public_ip`. Otherwise that field is null.
    pub internal_address_shown: bool,
}

impl Default for Assumptions {
    fn default() -> Self {
        Self {
            annotations_replace: true,
            hosts_replace: true,
            update_wipes_splits: true,
            idempotency_replay: true,
            repeated_create_dropped: true,
            all_zero_split_accepted: true,
            rule_split_clears: true,
            fixed_at_creation: true,
            rules_in_order: true,
            static_ip_returns: true,
            shared_ids: true,
            list_names_services: true,
            address_change_resets: false,
            hosts_reach_splits: true,
            large_weights_scaled: true,
            internal_address_shown: false,
        }
    }
}

impl Assumptions {
    /// The other way round for every assumption that must make no difference to what users get.
    pub fn contrary() -> Self {
        Self {
            annotations_replace: false,
            hosts_replace: false,
            update_wipes_splits: false,
            idempotency_replay: false,
            address_change_resets: true,
            ..Self::default()
        }
    }
}
