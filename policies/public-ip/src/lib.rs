//! The built-in policy public-ip.
