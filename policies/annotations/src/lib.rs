//! The catalogue of load balancer annotations, and their parsers.
