//! What the tasks that keep facts current count.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

/// Clones share their counts.
#[derive(Clone, Default)]
pub struct Metrics {
    account_refreshes: Family<[(&'static str, &'static str); 2], Counter>,
    pub(super) stock_controller: Gauge,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let own = Self::default();
        registry.register("account_refreshes", "Readings of the account API", own.account_refreshes.clone());
        registry.register("stock_controller", "Whether the stock controller acts", own.stock_controller.clone());
        own
    }

    pub(super) fn account_refreshed(&self, listing: &'static str, ok: bool) {
        let result = if ok { "ok" } else { "error" };
        self.account_refreshes.get_or_create(&[("listing", listing), ("result", result)]).inc();
    }
}
