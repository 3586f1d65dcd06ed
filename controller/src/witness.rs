//! Decides whether a 404 from the panel means "gone".
//!
//! A wrong URL or a proxy answers 404 to everything, so one is believed only if another call under the same cluster URL
//! then succeeds.

use hypervisor_panel::controller::PROVIDER_ID_PREFIX;
use hypervisor_panel::{ControllerApi, Error};

use crate::context::Context;
use crate::problem::Problem;

/// How many witnesses of each kind are tried.
const TRIES: usize = 2;

/// Asks for the object with this provider ID or Service UID. `None` means that it is certainly gone.
pub async fn look_up<T, F>(
    context: &Context,
    panel: &ControllerApi,
    key: &str,
    ask: impl Fn() -> F,
) -> Result<Option<T>, Problem>
where
    F: Future<Output = Result<T, Error>>,
{
    if let Some(found) = unless_not_found(ask().await)? {
        return Ok(Some(found));
    }
    if !has_witness(context, panel, key).await? {
        context.metrics.unwitnessed.inc();
        return Err(Problem::new(
            "NotFoundUnconfirmed",
            "the panel answered 404, and no lookup of a Node's instance or of another load balancer succeeded to show \
             that it is reachable, so nothing is taken to be gone; check api-url and cluster-id",
        ));
    }
    // The first 404 may have been the last of an outage that ended just before the witness.
    Ok(unless_not_found(ask().await)?)
}

pub fn unless_not_found<T>(reply: Result<T, Error>) -> Result<Option<T>, Error> {
    match reply {
        Err(error) if error.is_not_found() => Ok(None),
        reply => reply.map(Some),
    }
}

async fn has_witness(context: &Context, panel: &ControllerApi, doubted: &str) -> Result<bool, Error> {
    let nodes = context.nodes.all();
    for ready in [true, false] {
        let instances = nodes.iter().filter(|node| node.ready == ready).filter_map(|node| node.provider_id.as_deref());
        for id in sample(instances.filter(|id| id.starts_with(PROVIDER_ID_PREFIX) && *id != doubted)) {
            if unless_not_found(panel.instance(id).await)?.is_some() {
                return Ok(true);
            }
        }
    }
    let services = context.services.all();
    let served = services.iter().filter(|service| service.has_finalizer && !service.ingress.is_empty());
    for uid in sample(served.map(|service| service.id.uid.as_str()).filter(|uid| *uid != doubted)) {
        if unless_not_found(panel.load_balancer(uid).await)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// At random, so that a retry does not ask the same dead witnesses.
fn sample<'a>(keys: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    fastrand::choose_multiple(keys, TRIES)
}
