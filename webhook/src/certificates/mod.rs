//! The certificate that `serve` presents.
