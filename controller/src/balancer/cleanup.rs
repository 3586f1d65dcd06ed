//! The pass over a Service that is to have no load balancer any more, or that has vanished.

use tracing::{info, warn};

use super::Pass;
use super::record::Record;
use super::status::{READY, StatusPatch};
use crate::cluster::Service;
use crate::events::Notice;
use crate::problem::Problem;
use crate::queue::Next;
use crate::witness::{look_up, unless_not_found};

impl Pass<'_> {
    pub(super) async fn clean_up(&self, service: &Service) -> Next {
        let may_exist = Record::of(service, self.context.epoch()).may_exist();
        self.owner.memories.update(self.key, |memory| memory.may_exist = may_exist);
        let deleted = if may_exist { self.delete().await } else { Ok(()) };
        let (patch, next) = match deleted {
            Ok(()) => {
                self.owner.memories.forget(self.key);
                (StatusPatch::releasing(service), Next::Never)
            }
            Err(problem) => {
                self.complain("SyncLoadBalancerFailed", &problem);
                self.owner.memories.update(self.key, |memory| memory.ready.0 = Some(false));
                (StatusPatch::new(service).verdict(READY, &Err(problem)), Next::Retry)
            }
        };
        match self.write(patch).await {
            Err(error) if !error.is_not_found() => {
                warn!(%error, "cannot write the Service's status");
                Next::Retry
            }
            _ => next,
        }
    }

    /// The Service is gone with its record, so this process is the last to know of the load balancer.
    pub(super) async fn clean_up_orphan(&self) -> Next {
        let (may_exist, deletion_seen) = self.owner.memories.update(self.key, |memory| {
            memory.ready = (None, None);
            (memory.may_exist, memory.deletion_seen)
        });
        if may_exist && !deletion_seen {
            warn!(
                uid = self.key.uid,
                "the Service vanished and its deletion was not seen, so its load balancer is kept"
            );
            self.context.metrics.orphans.get_or_create(&self.key.labels()).set(1);
            return Next::Never;
        }
        if may_exist && let Err(problem) = self.delete().await {
            warn!(uid = self.key.uid, %problem, "the Service is gone, but its load balancer may not be");
            self.context.metrics.orphans.get_or_create(&self.key.labels()).set(1);
            return Next::Retry;
        }
        self.owner.memories.forget(self.key);
        Next::Never
    }

    async fn delete(&self) -> Result<(), Problem> {
        let (api, uid) = (&self.panel.api, &self.key.uid);
        let find = || look_up(self.context, api, uid, || api.load_balancer(uid));
        let delete = async {
            let Some(found) = find().await? else { return self.await_late_create() };
            self.announce(Notice::normal("DeletingLoadBalancer", "Deleting load balancer"));
            self.context.while_leading().await;
            if unless_not_found(api.delete(&found.id).await)?.is_none() && find().await?.is_some() {
                return Err(Problem::new("PanelUnavailable", "the panel answered 404, and still shows it"));
            }
            info!(id = found.id, "deleted the load balancer");
            self.announce(Notice::normal("DeletedLoadBalancer", "Deleted load balancer"));
            Ok(())
        };
        delete.await.map_err(|problem| problem.during("delete the load balancer"))
    }

    /// The panel may still be working on a create that we gave up on.
    fn await_late_create(&self) -> Result<(), Problem> {
        match self.owner.memories.update(self.key, |memory| memory.unanswered_create) {
            Some(since) if since.elapsed() < self.context.flags.pace.panel_timeout => {
                Err(Problem::new("PanelUnavailable", "a create went unanswered a moment ago, and may yet take effect"))
            }
            _ => Ok(()),
        }
    }
}
