//! Ways for the panel to misbehave, and which calls each applies to.

use std::time::Duration;

use serde_json::Value;

use crate::{Call, Route};

/// What happens to a call. The panel does not act on it unless the effect says so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// This status with a JSON error. `Status(404)` on every call is a wrong URL.
    Status(u16),
    /// 422 with this error code.
    Refuse(&'static str),
    /// 429 with `Retry-After`, in seconds.
    Throttle(u64),
    /// A proxy's HTML page with this status.
    Html(u16),
    /// 200 with JSON that ends too soon.
    CutOff,
    /// 200 with `success: false`, which is how the account API reports many errors.
    Unsuccessful,
    /// This status and body, labelled as JSON.
    Reply(u16, String),
    /// The connection is closed with no reply.
    Disconnect,
    /// No reply. [`Panel::heal`](crate::Panel::heal) closes the connection.
    Hang,
    /// Waits for [`Panel::heal`](crate::Panel::heal), then acts and replies, even if the caller has gone.
    Hold,
    /// Waits this long, then acts and replies, even if the caller has gone.
    Delay(Duration),
    /// Acts, then as [`Self::Hang`].
    ApplyThenHang,
    /// Acts, then as [`Self::Disconnect`].
    ApplyThenDisconnect,
    /// As [`Self::Hang`], so the caller times out. The panel acts when the test calls
    /// [`Panel::land`](crate::Panel::land), and [`Panel::heal`](crate::Panel::heal) does not do that.
    HangThenLand,
    /// A gateway's HTML page with this status, such as 504, at once. The panel acts later, as for
    /// [`Self::HangThenLand`].
    StatusThenLand(u16),
    /// Acts, and overwrites the field at this JSON pointer in a successful reply.
    /// `Effect::Alter("/exists", false.into()).on(Route::Instance)` denies every instance.
    Alter(&'static str, Value),
    /// Acts, and replies about another load balancer or instance, as a faulty cache would. The reply is the true one if
    /// the panel has no other, or on a route whose reply describes neither.
    AnotherObject,
}

impl Effect {
    /// Only on this route. See [`Fault::on`].
    pub fn on(self, route: Route) -> Fault {
        Fault::from(self).on(route)
    }

    /// Only on calls that this accepts. See [`Fault::when`].
    pub fn when(self, test: impl Fn(&Call) -> bool + Send + 'static) -> Fault {
        Fault::from(self).when(test)
    }

    /// Only on calls about this Service. See [`Fault::for_service`].
    pub fn for_service(self, name: &str) -> Fault {
        Fault::from(self).for_service(name)
    }
}

type Test = Box<dyn Fn(&Call) -> bool + Send>;

/// An [`Effect`] on every call until the panel is healed, unless it is narrowed.
#[must_use]
pub struct Fault {
    effect: Effect,
    tests: Vec<Test>,
    spared: usize,
    left: usize,
}

impl From<Effect> for Fault {
    fn from(effect: Effect) -> Self {
        Self { effect, tests: Vec::new(), spared: 0, left: usize::MAX }
    }
}

impl Fault {
    /// Only on calls that this accepts too, such as `|call| call.route.is_write()`.
    pub fn when(mut self, test: impl Fn(&Call) -> bool + Send + 'static) -> Self {
        self.tests.push(Box::new(test));
        self
    }

    pub fn on(self, route: Route) -> Self {
        self.when(move |call| call.route == route)
    }

    /// Only on calls whose [`Call::service`] is this.
    pub fn for_service(self, name: &str) -> Self {
        let name = name.to_owned();
        self.when(move |call| call.service.as_ref() == Some(&name))
    }

    /// Lets this many matching calls through first.
    pub fn after(self, spared: usize) -> Self {
        Self { spared, ..self }
    }

    /// Ends by itself after this many calls.
    pub fn times(self, left: usize) -> Self {
        Self { left, ..self }
    }

    pub(crate) fn strike(&mut self, call: &Call) -> Option<Effect> {
        if self.left == 0 || !self.tests.iter().all(|test| test(call)) {
            return None;
        }
        if self.spared > 0 {
            self.spared -= 1;
            return None;
        }
        self.left -= 1;
        Some(self.effect.clone())
    }
}
