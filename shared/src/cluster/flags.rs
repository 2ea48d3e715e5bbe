//! The flags that say how to reach a cluster.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use clap::Args;

use crate::deadline::duration;
use crate::words::{shell_word, suite};

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Path of the kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context of the cluster that Argo CD runs in
    #[arg(long, global = true, value_name = "NAME", action = clap::ArgAction::Set)]
    pub context: Vec<String>,
    /// Argo CD's namespace [default: the one that holds argocd-cm]
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The context of the cluster that holds the workloads, if it is another
    #[arg(long, global = true, value_name = "NAME")]
    pub destination_context: Option<String>,
    /// User to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// Group to impersonate; repeatable
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    pub as_group: Vec<String>,
    /// How long one request may go unanswered; 0 leaves it to --timeout
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub request_timeout: Duration,
    /// How long any one wait may take
    #[arg(long, global = true, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub timeout: Duration,
}

/// Those of the command line, for hints that are made far from it.
static OF_THIS_RUN: OnceLock<ClusterFlags> = OnceLock::new();

/// One of the suite's commands, for the cluster that this run is about.
pub fn suggest(arguments: &str) -> String {
    OF_THIS_RUN.get().map_or_else(|| format!("{} {arguments}", suite()), |flags| flags.suggest(arguments))
}

/// The same for a context, which it names even if that is the current one.
pub fn suggest_on(context: &str, arguments: &str) -> String {
    let kubeconfig = OF_THIS_RUN.get().and_then(ClusterFlags::named_kubeconfig);
    format!("{} {arguments}{}{}", suite(), flag("--kubeconfig", kubeconfig), flag("--context", [context]))
}

/// A command that a hint prints must reach the cluster that this run was about.
impl ClusterFlags {
    pub(crate) fn remember_for_hints(self) {
        OF_THIS_RUN.get_or_init(|| self);
    }

    /// One of the suite's own.
    pub fn suggest(&self, arguments: &str) -> String {
        let named = [
            flag("--kubeconfig", self.named_kubeconfig()),
            flag("--context", &self.context),
            flag("--destination-context", &self.destination_context),
            flag("-n", &self.namespace),
        ];
        format!("{} {arguments}{}", suite(), named.concat())
    }

    pub fn suggest_why(&self, app: &str) -> String {
        self.suggest(&format!("audit why {}", shell_word(app)))
    }

    /// The start of a kubectl command. None is for the current context.
    pub fn kubectl(&self, context: Option<&str>) -> String {
        format!("kubectl{}{}", flag("--kubeconfig", self.named_kubeconfig()), flag("--context", context))
    }

    /// argocd goes to the server that it last logged in to, unless `--core` sends it to a context.
    pub fn argocd(&self, arguments: &str) -> String {
        if self.kubeconfig.is_none() && self.context.is_empty() {
            return format!("argocd {arguments}");
        }
        let file = self.named_kubeconfig().map(|file| format!("KUBECONFIG={} ", shell_word(&file)));
        format!("{}argocd {arguments} --core{}", file.unwrap_or_default(), flag("--kube-context", &self.context))
    }

    /// All of them, for another plugin that is run.
    pub fn as_arguments(&self) -> Vec<String> {
        let milliseconds = |duration: Duration| vec![format!("{}ms", duration.as_millis())];
        let values = [
            ("kubeconfig", Vec::from_iter(self.named_kubeconfig())),
            ("context", self.context.clone()),
            ("namespace", Vec::from_iter(self.namespace.clone())),
            ("destination-context", Vec::from_iter(self.destination_context.clone())),
            ("as", Vec::from_iter(self.as_user.clone())),
            ("as-group", self.as_group.clone()),
            ("request-timeout", milliseconds(self.request_timeout)),
            ("timeout", milliseconds(self.timeout)),
        ];
        values.iter().flat_map(|(name, values)| values.iter().map(move |value| format!("--{name}={value}"))).collect()
    }

    fn named_kubeconfig(&self) -> Option<String> {
        self.kubeconfig.as_ref().map(|file| file.display().to_string())
    }
}

fn flag(name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    values.into_iter().map(|value| format!(" {name} {}", shell_word(value.as_ref()))).collect()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Typed {
        #[command(flatten)]
        flags: ClusterFlags,
    }

    #[test]
    fn a_suggested_command_reaches_the_cluster_that_was_named() {
        let commands = |typed: &[&str]| {
            let flags = Typed::parse_from([&["test"], typed].concat()).flags;
            [flags.suggest_why("web").replace(&suite(), "gitops"), flags.kubectl(None), flags.argocd("app sync web")]
        };
        assert_eq!(commands(&[]), ["gitops audit why web", "kubectl", "argocd app sync web"]);
        assert_eq!(
            commands(&["--kubeconfig", "my file", "--context", "staging"]),
            [
                "gitops audit why web --kubeconfig 'my file' --context staging",
                "kubectl --kubeconfig 'my file'",
                "KUBECONFIG='my file' argocd app sync web --core --kube-context staging"
            ]
        );
    }
}
