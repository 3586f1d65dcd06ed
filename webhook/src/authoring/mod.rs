//! `policy`: the commands that make, test and ship a policy.
