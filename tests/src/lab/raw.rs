//! `kubectl get --raw`, without the cost of a process for each of the many polls of a lab's start.

use ureq::tls::TlsConfig;

use crate::http::crypto_provider;

/// The body of a successful answer of a lab's API server.
pub(super) fn get(server: &str, token: &str, path: &str) -> Result<String, ureq::Error> {
    // The server is our own child on loopback, and has no certificate yet when it is first asked.
    let tls = TlsConfig::builder().disable_verification(true).unversioned_rustls_crypto_provider(crypto_provider());
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).tls_config(tls.build()).build().into();
    let request = agent.get(format!("{server}{path}")).header("Authorization", format!("Bearer {token}"));
    request
        .header("Accept", "application/json")
        .header("Accept-Encoding", "identity")
        .call()?
        .body_mut()
        .read_to_string()
}
