//! Write a Service validator that runs in hypervisor-webhook.
