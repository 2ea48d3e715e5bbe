//! The plugins that the launcher knows.

pub struct Procedure {
    pub name: &'static str,
    pub about: &'static str,
    /// What the menu offers: a task, and the arguments that do it.
    pub tasks: &'static [(&'static str, &'static str)],
}

pub const PROCEDURES: &[Procedure] = &[
    Procedure {
        name: "bootstrap",
        about: "Run and verify the steps that come before GitOps",
        tasks: &[("Bootstrap a cluster", "apply"), ("Verify a bootstrap", "verify")],
    },
    Procedure {
        name: "pause-heal",
        about: "Keep Argo CD from reverting a live edit, then resume safely",
        tasks: &[("Pause an app for a hotfix", "pause"), ("Resume a paused app", "resume"), ("List pauses", "status")],
    },
    Procedure {
        name: "upgrade-crds",
        about: "Upgrade CRDs server-side, without losing data",
        tasks: &[("Upgrade an app's CRDs", "")],
    },
    Procedure {
        name: "onboard-node",
        about: "Find nodes that the repository forgot, and add them",
        tasks: &[("Find forgotten nodes", "check"), ("Onboard a node", "add")],
    },
    Procedure {
        name: "onboard-cluster",
        about: "Preview and onboard a cluster that Argo CD deploys to",
        tasks: &[("Check every cluster", "check"), ("Onboard a cluster", "add")],
    },
    Procedure {
        name: "audit",
        about: "Find what is broken, and what a change would delete",
        tasks: &[
            ("Audit repository and cluster", "check"),
            ("Show the tree of apps", "apps"),
            ("Show what a merge would do", "impact"),
        ],
    },
];
