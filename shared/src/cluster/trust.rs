//! Whether Argo CD can log in to a repository and knows its host. Of its Secrets, only the URL is kept.

use serde_json::Value;

use super::{ArgoCd, Query, Resource};
use crate::Result;
use crate::argocd::{normal_url, secret_text};
use crate::object::Object;

#[derive(Debug, Default)]
pub struct Trust {
    credentials: Vec<Credential>,
    /// None where the ConfigMap is not there to read.
    known_hosts: Option<String>,
}

#[derive(Debug)]
struct Credential {
    url: String,
    is_prefix: bool,
    ignores_host_key: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Distrust {
    /// SSH always needs a key.
    NoKey,
    /// That matters only if the repository is private.
    NoPassword,
    UnknownHost(String),
    /// The hosts are hashed, or their ConfigMap is not there.
    UntoldHost(String),
}

impl Trust {
    pub fn of(secrets: &[Value], known_hosts: Option<&Value>) -> Self {
        let credential = |secret: &Value| {
            let is_prefix = secret.label("argocd.argoproj.io/secret-type") == Some("repo-creds");
            let ignores_host_key =
                ["insecure", "insecureIgnoreHostKey"].iter().any(|key| secret_text(secret, key) == "true");
            let logs_in = secret.entries("/data").chain(secret.entries("/stringData")).any(|(key, _)| {
                ["password", "Key", "Token", "Identity"].iter().any(|word| key.contains(word))
                    && !key.contains("HostKey")
            });
            logs_in.then(|| Credential { url: normal_url(&secret_text(secret, "url")), is_prefix, ignores_host_key })
        };
        Self {
            credentials: secrets.iter().filter_map(credential).collect(),
            known_hosts: known_hosts.map(|map| map.text("/data/ssh_known_hosts").to_owned()),
        }
    }

    pub fn doubts(&self, repo_url: &str) -> Vec<Distrust> {
        let url = normal_url(repo_url);
        let credential = self
            .credentials
            .iter()
            .find(|credential| credential.url == url || credential.is_prefix && url.starts_with(&credential.url));
        let Some(host) = ssh_host(repo_url) else {
            return (credential.is_none() && url.starts_with("http"))
                .then_some(Distrust::NoPassword)
                .into_iter()
                .collect();
        };
        let names = |line: &str| {
            line.split_whitespace().find(|word| !word.starts_with('@')).is_some_and(|hosts| {
                hosts
                    .split(',')
                    .any(|known| known == host || known.contains('*') && crate::argocd::glob::matches(known, &host))
            })
        };
        let about_host = match &self.known_hosts {
            _ if credential.is_some_and(|credential| credential.ignores_host_key) => None,
            Some(known) if known.lines().any(names) => None,
            Some(known) if !known.contains("|1|") => Some(Distrust::UnknownHost(host)),
            _ => Some(Distrust::UntoldHost(host)),
        };
        credential.is_none().then_some(Distrust::NoKey).into_iter().chain(about_host).collect()
    }
}

impl Distrust {
    /// What is wrong, and what to do.
    pub fn explain(&self, repo_url: &str) -> (String, String) {
        let register =
            "add a Secret labelled argocd.argoproj.io/secret-type=repository, for instance with a `secret` step"
                .to_owned();
        let scan = |host: &str| format!("add the key of {host} to the ConfigMap argocd-ssh-known-hosts-cm");
        match self {
            Self::NoKey => (format!("Argo CD has no SSH key for {repo_url}"), register),
            Self::NoPassword => (format!("{repo_url} asks for a login, and Argo CD has none for it"), register),
            Self::UnknownHost(host) => (format!("{host} is not among Argo CD's known SSH hosts"), scan(host)),
            Self::UntoldHost(host) => (format!("cannot tell whether Argo CD knows the SSH host {host}"), scan(host)),
        }
    }
}

/// As known_hosts spells it.
fn ssh_host(url: &str) -> Option<String> {
    let authority = match url.trim().split_once("://") {
        Some(("ssh", rest)) => rest.split('/').next()?,
        None if url.contains('@') => url.trim().split_once(':')?.0,
        _ => return None,
    };
    Some(match authority.rsplit('@').next()?.to_lowercase().split_once(':') {
        Some((host, port)) if port != "22" => format!("[{host}]:{port}"),
        Some((host, _)) => host.to_owned(),
        None => authority.rsplit('@').next()?.to_lowercase(),
    })
}

impl ArgoCd {
    pub fn trust(&self) -> Result<Trust> {
        let query =
            Query::in_namespace(&self.namespace).labels("argocd.argoproj.io/secret-type in (repository,repo-creds)");
        let known_hosts =
            self.cluster.get::<Value>(&Resource::CONFIG_MAPS.named(&self.namespace, "argocd-ssh-known-hosts-cm"))?;
        Ok(Trust::of(&self.cluster.list::<Value>(&Resource::SECRETS, &query)?, known_hosts.as_ref()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_and_a_known_host_are_both_needed() {
        let template = json!({"metadata": {"labels": {"argocd.argoproj.io/secret-type": "repo-creds"}}, "stringData": {"url": "git@git.example.com:team", "sshPrivateKey": "k"}});
        let trust = Trust::of(
            &[template],
            Some(&json!({"data": {"ssh_known_hosts": "# ours\ngit.example.com,other ssh-ed25519 AAAA"}})),
        );
        assert_eq!(trust.doubts("ssh://git@git.example.com/team/lab.git"), []);
        assert_eq!(
            trust.doubts("ssh://git@git.example.com:2222/ops/lab"),
            [Distrust::NoKey, Distrust::UnknownHost("[git.example.com]:2222".into())]
        );
        assert_eq!(trust.doubts("https://git.example.com/team/lab.git"), [Distrust::NoPassword]);
        assert_eq!(trust.doubts("file:///srv/lab.git"), []);
    }
}
