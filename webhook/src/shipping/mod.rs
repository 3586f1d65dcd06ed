//! Policies that are shipped to a running cluster as AnnotationPolicy objects.

pub mod registry;
pub mod resource;
