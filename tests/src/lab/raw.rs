//! `kubectl get --raw`, without the cost of a process for each of the many polls of a lab's start.

use ureq::tls::TlsConfig;

/// The body of a successful answer of a lab's API server.
pub(super) fn get(server: &str, token: &str, path: &str) -> Result<String, ureq::Error> {
    #[expect(deprecated, reason = "kube brings ring, and a second provider would make its choice ambiguous")]
    let provider = rustls::crypto::ring::default_provider();
    // The server is our own child on loopback, and has no certificate yet when it is first asked.
    let tls = TlsConfig::builder().disable_verification(true).unversioned_rustls_crypto_provider(provider.into());
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).tls_config(tls.build()).build().into();
    let request = agent.get(format!("{server}{path}")).header("Authorization", format!("Bearer {token}"));
    request
        .header("Accept", "application/json")
        .header("Accept-Encoding", "identity")
        .call()?
        .body_mut()
        .read_to_string()
}
