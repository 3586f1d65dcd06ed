//! Between the contract's frozen records and the types that policies use.

use hypervisor_annotations::{Code, Finding, Port, Service, Severity, SpecOptions, Subject, TargetPort};

use super::{lookup, types};
use crate::{EffectiveAnnotation, Operation};

impl From<types::Operation> for Operation {
    fn from(operation: types::Operation) -> Self {
        match operation {
            types::Operation::Create => Self::Create,
            types::Operation::Update => Self::Update,
            types::Operation::Delete => Self::Delete,
        }
    }
}

impl From<types::Service> for Service {
    fn from(service: types::Service) -> Self {
        Self {
            namespace: service.namespace,
            name: service.name,
            labels: service.labels.into_iter().collect(),
            annotations: service.annotations.into_iter().collect(),
            service_type: service.service_type,
            ports: service.ports.into_iter().map(Into::into).collect(),
            load_balancer_class: service.load_balancer_class,
            load_balancer_ip: service.load_balancer_ip,
            load_balancer_source_ranges: service.load_balancer_source_ranges,
            allocate_load_balancer_node_ports: service.allocate_load_balancer_node_ports,
            external_traffic_policy: service.external_traffic_policy,
            addresses: service.addresses,
            has_load_balancer: service.has_load_balancer,
            options: SpecOptions::default(),
        }
    }
}

impl From<lookup::SpecOptions> for SpecOptions {
    fn from(options: lookup::SpecOptions) -> Self {
        Self {
            has_selector: options.has_selector,
            ip_families: options.ip_families,
            ip_family_policy: options.ip_family_policy,
            session_affinity: options.session_affinity,
            external_ips: options.external_ips,
            external_name: options.external_name,
        }
    }
}

impl From<lookup::EffectiveAnnotation> for EffectiveAnnotation {
    fn from(lookup::EffectiveAnnotation { key, origin, written, raw, json }: lookup::EffectiveAnnotation) -> Self {
        Self { key, origin, written, raw, json }
    }
}

impl From<types::Port> for Port {
    fn from(port: types::Port) -> Self {
        let target_port = match port.target_port {
            types::TargetPort::Number(number) => TargetPort::Number(number),
            types::TargetPort::Name(name) => TargetPort::Name(name),
        };
        Self { name: port.name, protocol: port.protocol, port: port.port, target_port, node_port: port.node_port }
    }
}

impl From<Severity> for types::Severity {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::Error,
            Severity::Warning => Self::Warning,
        }
    }
}

impl From<Code> for types::Code {
    fn from(code: Code) -> Self {
        Self { name: code.name.to_owned(), severity: code.severity.into(), summary: code.summary.to_owned() }
    }
}

impl From<Finding> for types::Finding {
    fn from(finding: Finding) -> Self {
        let offset = |offset: usize| u32::try_from(offset).unwrap_or(u32::MAX);
        Self {
            severity: finding.severity.into(),
            code: finding.code.to_owned(),
            subject: match finding.subject {
                Subject::Annotation(key) => types::Subject::Annotation(key),
                Subject::Field(path) => types::Subject::Field(path),
            },
            path: finding.path,
            span: finding.span.map(|span| types::Span { start: offset(span.start), end: offset(span.end) }),
            value: finding.value,
            message: finding.message,
            help: finding.help,
        }
    }
}
