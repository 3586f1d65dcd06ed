//! The errors that an administrator has allowed for some Services, perhaps for a while.

use jiff::{Timestamp, civil::Date, tz::Offset};

use super::{Excuse, Finding, POLICY_FAILED, policy::DELETION_PROTECTED};
use crate::{
    contract::{Operation, Service},
    crd::{Exception, InvalidField, StaleException, Staleness},
    service::Request,
    text::one_line,
};

/// A warning has to fit the reason beside the message.
const MAX_REASON_CHARS: usize = 250;

/// The exceptions of one policy, in the order of its spec, each with the time at which it lapses.
#[derive(Clone, Debug, Default)]
pub struct Exceptions(Vec<(Exception, Option<Timestamp>)>);

impl Exceptions {
    pub fn new(exceptions: &[Exception]) -> Result<Self, InvalidField> {
        let checked = exceptions.iter().enumerate().map(|(index, exception)| match check(exception) {
            Ok(expiry) => Ok((exception.clone(), expiry)),
            Err((field, cause)) => {
                let path = format!("spec.exceptions[{index}].{field}");
                Err(InvalidField::new(&path, format!("{path}: {cause}")))
            }
        });
        checked.collect::<Result<_, _>>().map(Self)
    }

    /// Whether any exception, lapsed or not, is about this Service.
    pub fn concern(&self, service: &Service) -> bool {
        self.0.iter().any(|(exception, _)| covers(exception, service))
    }

    /// Turns each error that an exception lifts at `now` into a warning. Returns the places of those exceptions.
    pub(super) fn apply(&self, findings: &mut [Finding], request: &Request, now: Timestamp) -> Vec<usize> {
        let mut used = Vec::new();
        for finding in findings.iter_mut().filter(|finding| finding.is_error() && can_be_lifted(finding, request)) {
            let lifting = self.0.iter().enumerate().filter(|(_, (exception, expiry))| {
                covers(exception, &request.object.service)
                    && exception.codes.as_ref().is_none_or(|codes| codes.contains(&finding.code))
                    && !has_lapsed(*expiry, now)
            });
            let lifting: Vec<_> = lifting.collect();
            // Of several, the one that lasts longest tells when the error will be back.
            let longest = lifting.iter().max_by_key(|(_, (_, expiry))| expiry.unwrap_or(Timestamp::MAX));
            let Some((_, (exception, expiry))) = longest else { continue };
            let until = expiry.map_or_else(|| "with no expiry".to_owned(), |expiry| format!("until {expiry}"));
            let reason = one_line(exception.reason.trim(), MAX_REASON_CHARS);
            finding.message = format!("{}; excepted {until}: {reason}", finding.message);
            finding.excuse(Excuse::Exception);
            used.extend(lifting.iter().map(|(index, _)| index));
        }
        used
    }

    /// The exceptions that have lapsed at `now`, and the others whose places `is_used` denies.
    pub fn stale(&self, now: Timestamp, is_used: impl Fn(usize) -> bool) -> Vec<StaleException> {
        let stale = self.0.iter().enumerate().filter_map(|(index, (exception, expiry))| {
            let state = match (has_lapsed(*expiry, now), is_used(index)) {
                (true, _) => Staleness::Expired,
                (false, false) => Staleness::Unused,
                (false, true) => return None,
            };
            let (namespace, name) = (exception.namespace.clone(), exception.name.clone());
            Some(StaleException { index: index.try_into().ok()?, namespace, name, state })
        });
        stale.collect()
    }

    pub fn next_expiry(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.iter().filter_map(|(_, expiry)| *expiry).filter(|expiry| *expiry > now).min()
    }
}

/// Returns the expiry. The error holds the field and the cause.
fn check(exception: &Exception) -> Result<Option<Timestamp>, (&'static str, String)> {
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if !is_name(&exception.namespace) {
        return Err(("namespace", "write the name of one namespace; there are no patterns".into()));
    }
    if !exception.name.as_deref().is_none_or(is_name) {
        return Err(("name", "write the name of one Service, or leave it out to cover the namespace".into()));
    }
    if exception.reason.trim().is_empty() {
        return Err(("reason", "say why the exception is granted".into()));
    }
    if exception.codes.as_ref().is_some_and(Vec::is_empty) {
        return Err(("codes", "list at least one code, or leave the field out to lift them all".into()));
    }
    if let Some((_, bare)) = exception.codes.iter().flatten().find_map(|code| code.split_once('/')) {
        return Err(("codes", format!("write a code without its policy's name, as `{}`", one_line(bare, 63))));
    }
    let Some(text) = &exception.expires else { return Ok(None) };
    let cause = || format!("`{}` is no date or time; write 2030-01-31 or 2030-01-31T18:00:00Z", one_line(text, 40));
    parse_expiry(text).map(Some).ok_or_else(|| ("expires", cause()))
}

fn parse_expiry(text: &str) -> Option<Timestamp> {
    // A date's parser would also take a time that lacks its zone, and drop the time.
    if text.len() == "2030-01-31".len() {
        Offset::UTC.to_timestamp(text.parse::<Date>().ok()?.into()).ok()
    } else {
        text.parse().ok()
    }
}

fn has_lapsed(expiry: Option<Timestamp>, now: Timestamp) -> bool {
    expiry.is_some_and(|expiry| expiry <= now)
}

fn covers(exception: &Exception, service: &Service) -> bool {
    exception.namespace == service.namespace && exception.name.as_ref().is_none_or(|name| *name == service.name)
}

/// Deletion protection is the owner's own wish, so no exception lifts it. Nor does one lift the failure of a policy on
/// a request that would remove a load balancer, because the answer that is missing may have been that refusal.
fn can_be_lifted(finding: &Finding, request: &Request) -> bool {
    let removes = request.operation == Operation::Delete || !request.object.service.is_load_balancer();
    match finding.code.as_str() {
        DELETION_PROTECTED => false,
        POLICY_FAILED => !removes,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{host::Fault, service::Object};

    const NOW: &str = "2030-01-31T12:00:00Z";

    fn exceptions(changes: &[Value]) -> Result<Exceptions, InvalidField> {
        let exception = |changes: &Value| {
            let mut fields = json!({"namespace": "shop", "reason": "moving"});
            fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
            serde_json::from_value(fields).unwrap()
        };
        Exceptions::new(&changes.iter().map(exception).collect::<Vec<_>>())
    }

    fn error(code: &str) -> Finding {
        Finding { code: code.into(), message: "wrong".into(), ..Finding::failure("team".into(), &Fault::Memory, None) }
    }

    /// The message of the warning that `finding` becomes on the Service `shop/web`, if it becomes one.
    fn lifted(exceptions: &Exceptions, finding: Finding, operation: Operation) -> Option<String> {
        let service = json!({"metadata": {"name": "web"}, "spec": {"type": "LoadBalancer"}});
        let request = Request { operation, ..Request::create(Object::from_json(service.to_string(), "shop").unwrap()) };
        let mut findings = [finding];
        let used = exceptions.apply(&mut findings, &request, NOW.parse().unwrap());
        let [finding] = findings;
        assert_eq!(used.is_empty(), finding.is_error());
        (!finding.is_error()).then_some(finding.message)
    }

    #[test]
    fn an_exception_lifts_only_what_it_names_and_only_until_it_lapses() {
        for (exception, expected) in [
            (json!({}), Some("wrong; excepted with no expiry: moving")),
            (json!({"name": "web", "codes": ["other", "bad"]}), Some("wrong; excepted with no expiry: moving")),
            (json!({"expires": "2030-02-01"}), Some("wrong; excepted until 2030-02-01T00:00:00Z: moving")),
            (
                json!({"expires": "2030-01-31T13:00:01+01:00"}),
                Some("wrong; excepted until 2030-01-31T12:00:01Z: moving"),
            ),
            (json!({"expires": NOW}), None),
            (json!({"expires": "2030-01-31"}), None),
            (json!({"namespace": "shop-2"}), None),
            (json!({"name": "web-2"}), None),
            (json!({"codes": ["other"]}), None),
        ] {
            let told = lifted(&exceptions(std::slice::from_ref(&exception)).unwrap(), error("bad"), Operation::Create);
            assert_eq!(told.as_deref(), expected, "{exception}");
        }
    }

    #[test]
    fn no_exception_lifts_deletion_protection() {
        let all = exceptions(&[json!({}), json!({"codes": [DELETION_PROTECTED, POLICY_FAILED]})]).unwrap();
        assert_eq!(lifted(&all, error(DELETION_PROTECTED), Operation::Update), None);
        assert_eq!(lifted(&all, error(DELETION_PROTECTED), Operation::Delete), None);
        assert_eq!(lifted(&all, error(POLICY_FAILED), Operation::Delete), None);
        assert!(lifted(&all, error(POLICY_FAILED), Operation::Update).is_some());
    }

    #[test]
    fn of_two_exceptions_the_warning_gives_the_later_expiry() {
        let both = exceptions(&[json!({"expires": "2031-01-01"}), json!({"expires": "2030-06-01"})]).unwrap();
        assert!(lifted(&both, error("bad"), Operation::Create).unwrap().contains("2031-01-01"));
    }

    #[test]
    fn an_exception_is_stale_once_it_has_expired_or_while_it_is_unused() {
        let all = exceptions(&[json!({}), json!({"expires": NOW}), json!({"expires": "2031-01-01"})]).unwrap();
        let now = NOW.parse().unwrap();
        let stale: Vec<_> = all.stale(now, |index| index < 2).iter().map(|stale| (stale.index, stale.state)).collect();
        assert_eq!(stale, [(1, Staleness::Expired), (2, Staleness::Unused)]);
        assert_eq!(all.next_expiry(now), "2031-01-01T00:00:00Z".parse().ok());
    }

    #[test]
    fn an_exception_that_cannot_be_meant_names_its_field() {
        for (field, value) in [
            ("expires", json!("2030-02-30")),
            ("expires", json!("2030-01-31T18:00:00")),
            ("expires", json!("01/02/2030")),
            ("namespace", json!("team-*")),
            ("name", json!("")),
            ("reason", json!(" ")),
            ("codes", json!([])),
            ("codes", json!(["schema/unknown-key"])),
        ] {
            let error = exceptions(&[json!({}), json!({field: value})]).unwrap_err();
            assert_eq!(error.path, format!("spec.exceptions[1].{field}"));
        }
    }
}
